"""The files of tokens and certificates: how they may be saved, and how SIGHUP reloads them."""

import json
import os
import shutil
import signal

import grpc
import numpy as np
import pytest
import raw
from harness import PATIENCE, make_certificates, output_of, wait_until
from raw import Code, bearer

import tilewire as tw
from tilewire.v1 import service_pb2

INFO = service_pb2.GetInfoRequest()


def outcome(stub, token="none"):
    return stub.GetInfo.future(INFO, timeout=PATIENCE, **bearer(token)).code()


def reload(server, lines=1):
    """Sends SIGHUP, and returns the lines that the server logs about it."""

    def reports():
        logged = map(json.loads, server.log().split("\n")[:-1])
        return [line for line in logged if "reload" in line["message"]]

    before = len(reports())
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: len(reports()) == before + lines, "it reloads")
    return reports()[before:]


def tls_flags(folder):
    return "--tls-cert", folder / "server.pem", "--tls-key", folder / "server.key"


def connect_with(server, authority, identity=None):
    files = [authority / "ca.pem"]
    files += [identity / "client.key", identity / "client.pem"] if identity else []
    return raw.connect(server, grpc.ssl_channel_credentials(*(f.read_bytes() for f in files)))


@pytest.fixture
def tokens(tmp_path):
    (tmp_path / "tokens").write_text("alice first\nbob second\n")
    return tmp_path / "tokens"


@pytest.fixture
def live(certificates, tmp_path):
    """A copy of the certificates, for the test to change."""
    return shutil.copytree(certificates, tmp_path / "live")


@pytest.mark.parametrize("first_line", ["bare", "# A comment", "alice first", ""])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_a_token_file_may_have_a_byte_order_mark_and_any_line_ends(
    start_server, tokens, first_line, line_end
):
    lines = [first_line, "bare", "alice first", "alice second"]
    tokens.write_bytes(line_end.join(lines).encode("utf-8-sig"))
    stub = raw.connect(start_server("--token-file", tokens))
    handle = raw.put(stub, np.float32([1]), **bearer("first"))
    assert raw.handles(stub, **bearer("second")) == {handle}
    assert raw.handles(stub, **bearer("bare")) == set()


def test_sighup_replaces_the_tokens_and_tensors_stay_with_their_tenants(start_server, tokens):
    server = start_server("--token-file", tokens)
    stub = raw.connect(server)
    alices = raw.put(stub, np.float32([1]), **bearer("first"))
    bobs = raw.put(stub, np.float32([2]), **bearer("second"))
    under_way = raw.Stream(stub, **bearer("first"), get_info={})
    raw.await_metric(server, "calls_in_flight", 1)

    tokens.write_text("carol third\ndave fourth\nbob fifth\n")
    assert [line["message"] for line in reload(server)] == ["reloaded"]
    assert outcome(stub, "first") == outcome(stub, "second") == Code.UNAUTHENTICATED
    assert raw.handles(stub, **bearer("third")) == raw.handles(stub, **bearer("fourth")) == set()
    assert raw.handles(stub, **bearer("fifth")) == {bobs}
    assert under_way.finish()[0].get_info.version

    tokens.write_text("alice sixth\n")
    reload(server)
    assert raw.handles(stub, **bearer("sixth")) == {alices}


def test_a_bad_token_file_leaves_the_old_tokens_in_force(start_server, tokens):
    server = start_server("--token-file", tokens)
    stub = raw.connect(server)
    for spoil, says in [
        (lambda: tokens.write_text("carol hidden\none word more\n"), "line 2"),
        (lambda: tokens.write_text(""), "no token"),
        (lambda: tokens.write_text("carol hidden", "utf-16"), "UTF-16"),
        (tokens.unlink, "No such file"),
        (lambda: os.mkfifo(tokens), "not a regular file"),
    ]:
        spoil()
        (line,) = reload(server)
        assert line["level"] == "error"
        assert says in line["error"]
        assert (outcome(stub, "first"), outcome(stub, "hidden")) == (Code.OK, Code.UNAUTHENTICATED)
    assert "hidden" not in server.log()


def test_sighup_replaces_the_certificate_and_the_clients_authority(
    start_server, certificates, live
):
    server = start_server(*tls_flags(live), "--tls-client-ca", live / "ca.pem")
    connected = connect_with(server, certificates, certificates)
    assert outcome(connected) == Code.OK

    make_certificates(live)
    assert [line["message"] for line in reload(server)] == ["reloaded"]
    assert outcome(connect_with(server, live, live)) == Code.OK
    for authority, identity in [(certificates, live), (live, certificates), (live, None)]:
        assert outcome(connect_with(server, authority, identity)) == Code.UNAVAILABLE
    assert outcome(connected) == Code.OK


def test_a_bad_certificate_leaves_the_old_one_in_force_and_tokens_still_reload(
    start_server, certificates, live, tokens
):
    server = start_server(*tls_flags(live), "--token-file", tokens)
    tokens.write_text("renewed\n")
    good = (live / "server.pem").read_text()
    for text, says in [
        ((live / "client.pem").read_text(), "is not the key"),
        (good + good[:200], "certificate 2"),
        ("", "no PEM certificate"),
    ]:
        (live / "server.pem").write_text(text)
        of_tokens, of_certificates = reload(server, lines=2)
        assert of_tokens["message"] == "reloaded"
        assert says in of_certificates["error"]
        assert outcome(connect_with(server, certificates), "renewed") == Code.OK


def test_sighup_neither_stops_a_server_without_credentials_nor_hurries_a_drain(start_server):
    server = start_server("--shutdown-delay", "1h")
    assert reload(server)[0]["message"] == "nothing to reload"
    server.process.send_signal(signal.SIGTERM)
    wait_until(lambda: "draining" in server.log(), "it drains")
    for _ in range(10):
        server.process.send_signal(signal.SIGHUP)
        raw.assert_serves(raw.connect(server))
    assert server.stop() == 0


@pytest.mark.parametrize(
    ("key", "works"),
    [
        ("rsa:2048", True),
        ("ec -pkeyopt ec_paramgen_curve:P-384", True),
        ("ec -pkeyopt ec_paramgen_curve:P-521", False),
        ("ed25519", False),
    ],
)
def test_the_log_warns_of_just_the_keys_that_python_cannot_use(start_server, tmp_path, key, works):
    request = "openssl req -x509 -nodes -subj /CN=server -addext subjectAltName=IP:127.0.0.1"
    output_of(*f"{request} -keyout server.key -out server.pem -newkey {key}".split(), cwd=tmp_path)
    server = start_server(*tls_flags(tmp_path))
    assert ("Python clients cannot connect" not in server.log()) == works
    with tw.Client(server.address, tls=tw.Tls(tmp_path / "server.pem"), retries=0) as client:
        if works:
            assert client.info().version
        else:
            with pytest.raises(tw.Error, match="UNAVAILABLE"):
                client.info()
