"""Fixtures that every Python test may use."""

import tempfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from harness import BIN, Server, make_certificates, output_of

import tilewire as tw


@pytest.fixture
def start_server(tmp_path_factory):
    """`start_server(*flags, env=None)` gives a Server of the test's own."""
    servers = []

    def start(*flags, env=None):
        servers.append(Server(tmp_path_factory.mktemp("server"), *flags, env=env))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()


@pytest.fixture(scope="session")
def _shared_server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("server"))
    yield server
    assert server.stop() == 0, server.log()


@pytest.fixture
def server(_shared_server):
    """A server with default flags, shared by all tests. A test that brings it down fails."""
    yield _shared_server
    if not _shared_server.running:
        log, status = _shared_server.log(), _shared_server.process.returncode
        _shared_server.start()
        pytest.fail(f"the server exited with {status}:\n{log[-2000:]}")


@pytest.fixture
def client(server):
    """A client of the shared server that never retries, so that every failure shows."""
    with tw.Client(server.address, timeout=120, retries=0) as connected:
        yield connected


@pytest.fixture
def rng(request):
    """Random numbers, seeded by the test's name."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture
def socket_folder():
    """A folder whose path is short enough for Unix sockets."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """A folder with ca.pem, server.pem, server.key, client.pem and client.key."""
    return make_certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="session")
def installation(tmp_path_factory):
    """The prefix of an installation that was moved afterwards, as the content of a package is."""
    folder = tmp_path_factory.mktemp("cmake")
    output_of("cmake", "--install", BIN.parent, "--prefix", folder / "staged")
    return (folder / "staged").rename(folder / "prefix")
