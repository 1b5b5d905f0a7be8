"""Where gRPC meets the client: addresses, channel settings, credentials and failures."""

from __future__ import annotations

import ipaddress
import os
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import grpc

from tilewire._definition import FilePath
from tilewire._effects import Stream, Unary
from tilewire.errors import Error, invalid

_SERVICE = "/tilewire.v1.ComputeService"

_OPTIONS: dict[str, int | str] = {
    "grpc.max_receive_message_length": -1,
    "grpc.max_metadata_size": 1 << 20,  # A trailer may list every weight of a program.
    "grpc.lb_policy_name": "round_robin",  # Over the addresses of a DNS name.
    "grpc.service_config_disable_resolution": 1,
    "grpc.dns_min_time_between_resolutions_ms": 1000,
    # A restarted server is found within the retries of one call.
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1000,
    "grpc.use_local_subchannel_pool": 1,
}


@dataclass(frozen=True)
class Tls:
    """TLS settings. Each of the first three is the path of a PEM file, or its bytes.

    Attributes:
        ca: The authorities to trust, instead of gRPC's default ones.
        cert: The client's certificate chain, for mutual TLS.
        key: Its private key.
        server_name: The name to expect in the server's certificate, if not the address's.
    """

    ca: FilePath | bytes | None = None
    cert: FilePath | bytes | None = None
    key: FilePath | bytes | None = field(default=None, repr=False)
    server_name: str | None = None


def _read_pem(name: str, source: FilePath | bytes | None) -> bytes | None:
    if source is None or isinstance(source, bytes):
        return source
    if "-----BEGIN" in os.fspath(source):
        raise invalid(f"tls.{name} is PEM text; give it as bytes, or give a path")
    try:
        return Path(source).read_bytes()
    except OSError as error:
        raise invalid(f"tls.{name}: cannot read {os.fspath(source)}: {error.strerror}") from None


class Channels:
    """One channel for each address, opened on first use."""

    def __init__(self, tls: Tls | bool | None) -> None:
        self._lock = threading.Lock()
        self._open: dict[str, grpc.Channel] | None = {}  # None once closed.
        self._methods: dict[tuple[str, str], grpc.UnaryUnaryMultiCallable[bytes, bytes]] = {}
        self._options = dict(_OPTIONS)
        self._credentials = None
        if not tls:
            return
        tls = Tls() if tls is True else tls
        if (tls.cert is None) != (tls.key is None):
            raise invalid("tls.cert and tls.key must be given together")
        self._credentials = grpc.ssl_channel_credentials(
            _read_pem("ca", tls.ca), _read_pem("key", tls.key), _read_pem("cert", tls.cert)
        )
        if tls.server_name is not None:
            self._options["grpc.ssl_target_name_override"] = tls.server_name

    def method(self, unary: Unary) -> grpc.UnaryUnaryMultiCallable[bytes, bytes]:
        """The RPC that a unary call is for."""
        channel, key = self._channel(unary.address), (unary.address, unary.method)
        if key not in self._methods:
            self._methods[key] = channel.unary_unary(f"{_SERVICE}/{unary.method}")
        return self._methods[key]

    def start(self, stream: Stream) -> Any:
        """Starts an Execute call, which sends from a thread of its own. Follow with `drain`."""
        execute: Any = self._channel(stream.address).stream_stream(f"{_SERVICE}/Execute")
        if not stream.ask_first:
            return execute(stream.requests, stream.timeout, stream.metadata)
        started: Future[Any] = Future()
        call = execute(_once_invited(stream.requests, started), stream.timeout, stream.metadata)
        started.set_result(call)
        return call

    def close(self) -> None:
        """Cancels the calls in flight, and refuses later ones."""
        with self._lock:
            channels, self._open = self._open or {}, None
        for channel in channels.values():
            channel.close()

    def _channel(self, address: str) -> grpc.Channel:
        with self._lock:
            if self._open is None:
                raise Error(grpc.StatusCode.FAILED_PRECONDITION, "the client is closed")
            if address not in self._open:
                self._open[address] = self._dial(address)
            return self._open[address]

    def _dial(self, address: str) -> grpc.Channel:
        options = [*self._options.items(), ("grpc.enable_http_proxy", int(not is_local(address)))]
        if self._credentials is None:
            return grpc.insecure_channel(address, options)
        return grpc.secure_channel(address, self._credentials, options)


def _once_invited(requests: Iterator[bytes], call: Future[Any]) -> Iterator[bytes]:
    """The header, and the rest if the server then admits the call."""
    yield next(requests)
    if "tilewire-admitted" in dict(call.result().initial_metadata() or ()):
        yield from requests


def drain(call: Any, stream: Stream) -> None:
    """Reads an Execute call to its end."""
    try:
        for reply in call:
            stream.receive(reply)
    finally:
        call.cancel()


def is_local(address: str) -> bool:
    """Whether the address is a Unix socket or on loopback."""
    host = address.removeprefix("dns:///").rpartition(":")[0].strip("[]")
    if address.startswith(("unix:", "unix-abstract:")) or host == "localhost":
        return True
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def to_error(failure: Any) -> Error:
    """Reads the status and the trailers of a `grpc.RpcError`."""
    trailers = dict(tuple(failure.trailing_metadata() or ()))
    pushback = trailers.get("grpc-retry-pushback-ms", "")
    return Error(
        failure.code(),
        failure.details() or "",
        reason=trailers.get("tilewire-reason", ""),
        request_id=trailers.get("x-request-id", ""),
        missing_handles=tuple(
            filter(None, trailers.get("tilewire-missing-handles", "").split(","))
        ),
        retry_after=int(pushback) / 1000 if pushback.isdigit() else None,
    )
