"""TLS, mutual TLS and tokens, from the Python client."""

import asyncio

import numpy as np
import pytest

import tilewire as tw


def works(address, **options):
    with tw.Client(address, timeout=60, retries=0, **options) as client:
        streamed = client.matmul(np.ones((1100, 1)), np.ones((1, 1100)))
        return (streamed == 1).all() and client.matmul([2.0], [3.0]) == 6


@pytest.fixture
def tls_flags(certificates):
    return "--tls-cert", certificates / "server.pem", "--tls-key", certificates / "server.key"


def test_tls(start_server, certificates, tls_flags):
    address, ca = start_server(*tls_flags).address, certificates / "ca.pem"
    assert works(address, tls=tw.Tls(ca))
    assert works(address, tls=tw.Tls(ca.read_bytes(), server_name="localhost"))
    for tls in (None, True, tw.Tls(ca, server_name="another.invalid")):
        with pytest.raises(tw.Error, match="UNAVAILABLE"):
            works(address, tls=tls)


def test_mutual_tls(start_server, certificates, tls_flags):
    ca = certificates / "ca.pem"
    address = start_server(*tls_flags, "--tls-client-ca", ca).address
    tls = tw.Tls(ca, certificates / "client.pem", certificates / "client.key")
    assert works(address, tls=tls)
    with pytest.raises(tw.Error, match="UNAVAILABLE"):
        works(address, tls=tw.Tls(ca))

    async def awaited():
        async with tw.AsyncClient(address, tls=tls) as client:
            return await client.matmul([2.0], [3.0])

    assert asyncio.run(awaited()) == 6


def test_bad_settings_are_named_without_showing_secrets(tmp_path):
    with pytest.raises(tw.Error, match="tls.ca: cannot read .*absent.pem"):
        tw.Client(tls=tw.Tls(tmp_path / "absent.pem"))
    with pytest.raises(tw.Error, match="together"):
        tw.Client(tls=tw.Tls(cert=b"..."))
    for options in ({"token": "hush\nhush"}, {"tls": tw.Tls(cert=b"", key="-----BEGIN hush")}):
        with pytest.raises(tw.Error) as failure:
            tw.Client(**options)
        assert "hush" not in str(failure.value)


def test_tokens_and_tenants(start_server, tmp_path):
    (tmp_path / "tokens").write_text("red red-token-0123456789\nblue blue-token-0123456789\n")
    address = start_server("--token-file", tmp_path / "tokens").address
    assert works(address, token="red-token-0123456789\n")
    for token in (None, "green-token-0123456789"):
        with pytest.raises(tw.Error, match="UNAUTHENTICATED"):
            works(address, token=token)

    with (
        tw.Client(address, "red-token-0123456789") as red,
        tw.Client(address, "blue-token-0123456789") as blue,
    ):
        handle = red.put(np.ones(3)).handle
        assert blue.list_tensors() == []
        assert not blue.delete(handle)
        with pytest.raises(tw.Error, match="NOT_FOUND"):
            blue.get(handle)
        assert red.get(handle).tolist() == [1, 1, 1]
