"""Where gRPC meets the client: addresses, channel settings, credentials and failures."""

from __future__ import annotations

import ipaddress
import os
import re
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import grpc

from tilewire._definition import FilePath
from tilewire._effects import Stream, Unary
from tilewire.errors import Error, invalid

SERVICE = "/tilewire.v1.ComputeService"
HEALTH_CHECK = "/grpc.health.v1.Health/Check"
REQUEST_ID = "x-request-id"

_HEALTH_CHECK_TIMEOUT = 5.0

# gRPC ends no RPC and closes no channel while it is writing to a socket, which stays full if the
# server is frozen. So the client stops waiting this many seconds after gRPC should have finished.
_GRACE = 0.2
# A blocking RPC is quicker than a future, and one with fewer bytes than this fills no socket.
_SMALLEST_STUCK_REQUEST = 64 << 10

# What gRPC itself reports when a connection breaks during a call.
_BROKEN_CONNECTION = (grpc.StatusCode.CANCELLED, grpc.StatusCode.INTERNAL, grpc.StatusCode.UNKNOWN)
# gRPC gives the status of a reply that is plain HTTP, as a proxy's is, only in its message.
_HTTP_STATUS = re.compile(r"http2 header with status: (\d+)")
# So it does for a stream that its peer resets with INTERNAL_ERROR.
_RESET = re.compile(r"RST_STREAM with error code 2\b")

# Pings during a call find a server that is frozen or has vanished. These are the milliseconds
# between them and the wait for an answer, which is short where the call has another place to go.
_PINGS_AMONG_REPLICAS = (2_000, 4_000)
_PINGS_TO_ONE_SERVER = (30_000, 20_000)

_OPTIONS: dict[str, int | str] = {
    "grpc.max_receive_message_length": -1,
    "grpc.max_metadata_size": 1 << 20,  # A trailer may list every weight of a program.
    "grpc.lb_policy_name": "round_robin",  # Over the addresses of a DNS name.
    "grpc.service_config_disable_resolution": 1,
    "grpc.dns_min_time_between_resolutions_ms": 1000,
    # A restarted server is found within the retries of one call.
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1000,
    "grpc.min_reconnect_backoff_ms": 5000,  # Despite its name, the time allowed for connecting.
    "grpc.enable_channelz": 0,
    "grpc.use_local_subchannel_pool": 1,
    "grpc.http2.max_pings_without_data": 0,
}

# A forked process keeps its parent's channels here, since closing one could disturb the parent.
_abandoned: list[object] = []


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

    def __init__(self, addresses: Sequence[str], tls: Tls | bool | None) -> None:
        self._lock = threading.Lock()
        self._open: dict[str, grpc.Channel] | None = {}  # None once closed.
        self._methods: dict[tuple[str, str], grpc.UnaryUnaryMultiCallable[bytes, bytes]] = {}
        is_alone = len(addresses) == 1 and _is_one_server(addresses[0])
        interval, patience = _PINGS_TO_ONE_SERVER if is_alone else _PINGS_AMONG_REPLICAS
        self._options = {
            **_OPTIONS,
            "grpc.keepalive_time_ms": interval,
            "grpc.keepalive_timeout_ms": patience,
            "grpc.http2.ping_timeout_ms": patience,
        }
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
        """The RPC that a unary effect is for."""
        key = unary.address, unary.path
        if self._open is None or key not in self._methods:
            self._methods[key] = self._channel(unary.address).unary_unary(unary.path)
        return self._methods[key]

    def exchange(self, unary: Unary) -> bytes:
        """Makes a unary RPC, and blocks until it has ended."""
        method = self.method(unary)
        if unary.timeout is None or len(unary.request) < _SMALLEST_STUCK_REQUEST:
            return method(unary.request, unary.timeout, unary.metadata)
        rpc = method.future(unary.request, unary.timeout, unary.metadata)
        try:
            return rpc.result(longest_wait(unary))
        except grpc.FutureTimeoutError:
            raise stuck() from None
        finally:
            rpc.cancel()

    def start_health_check(self, address: str) -> Any:
        """The future of a health check."""
        check = Unary(address, HEALTH_CHECK, b"", _HEALTH_CHECK_TIMEOUT, ())
        return self.method(check).future(check.request, check.timeout)

    def start(self, stream: Stream) -> Any:
        """Starts an Execute RPC, which sends from a thread of its own. Follow with `drain`."""
        execute: Any = self._channel(stream.address).stream_stream(f"{SERVICE}/Execute")
        if not stream.ask_first:
            return execute(stream.requests, stream.timeout, stream.metadata)
        started: Future[Any] = Future()
        rpc = execute(_once_invited(stream.requests, started), stream.timeout, stream.metadata)
        started.set_result(rpc)
        return rpc

    def close(self) -> None:
        """Cancels the calls in flight, and refuses later ones."""
        with self._lock:
            channels, self._open = self._open or {}, None
        for channel in channels.values():
            closing = threading.Thread(target=channel.close, daemon=True)
            try:
                closing.start()
            except RuntimeError:  # An exiting interpreter starts no thread.
                channel.close()
            else:
                closing.join(_GRACE)

    def abandon(self) -> None:
        """Makes a forked process open channels of its own."""
        _abandoned.append((self._open, self._methods))
        self._lock = threading.Lock()
        self._open, self._methods = None if self._open is None else {}, {}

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


def longest_wait(unary: Unary) -> float | None:
    """The seconds after which an RPC that has not ended is `stuck`."""
    return None if unary.timeout is None else unary.timeout + _GRACE


def stuck() -> Error:
    """The error for an RPC that outlasts its deadline."""
    return Error(grpc.StatusCode.DEADLINE_EXCEEDED, "the server has not read the request in time")


def _once_invited(requests: Iterator[bytes], rpc: Future[Any]) -> Iterator[bytes]:
    """The header, and the rest if the server then admits the call."""
    yield next(requests)
    if "tilewire-admitted" in dict(rpc.result().initial_metadata() or ()):
        yield from requests


def drain(rpc: Any, stream: Stream) -> None:
    """Reads an Execute RPC to its end."""
    try:
        for reply in rpc:
            stream.receive(reply)
    finally:
        rpc.cancel()


def _ip_of(address: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """The IP address of HOST:PORT, if it needs no look-up. A Unix socket counts as loopback."""
    host = address.removeprefix("dns:///").rpartition(":")[0].strip("[]")
    if address.startswith(("unix:", "unix-abstract:")) or host == "localhost":
        host = "127.0.0.1"
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _is_one_server(address: str) -> bool:
    return _ip_of(address) is not None


def is_local(address: str) -> bool:
    """Whether the address is a Unix socket or on loopback."""
    return (ip := _ip_of(address)) is not None and ip.is_loopback


def is_outage(error: Error) -> bool:
    """Whether the replica is out of reach, as opposed to a server or a proxy refusing the call."""
    return error.code == grpc.StatusCode.UNAVAILABLE or (
        error.code in _BROKEN_CONNECTION
        and not (error.reason or _HTTP_STATUS.search(error.message))
    )


def is_reset(error: Error) -> bool:
    """Whether a proxy cut the stream off, having lost its server or found the stream too long."""
    return bool(_RESET.search(error.message)) and not error.reason


def is_an_answer(code: grpc.StatusCode) -> bool:
    """Whether a health check that ended so shows that someone is listening."""
    return code not in (
        grpc.StatusCode.UNAVAILABLE,
        grpc.StatusCode.DEADLINE_EXCEEDED,
        *_BROKEN_CONNECTION,
    )


def to_error(failure: Any) -> Error:
    """Reads the status and the trailers of a `grpc.RpcError`."""
    trailers = dict(tuple(failure.trailing_metadata() or ()))
    pushback = trailers.get("grpc-retry-pushback-ms", "")
    message = failure.details() or ""
    if (http := _HTTP_STATUS.search(message)) and http[1] == "413":
        message = f"a proxy refused the request as too large; raise its limit ({message})"
    elif _RESET.search(message):
        message = f"the stream was reset, perhaps by a proxy that finds it too large ({message})"
    return Error(
        failure.code(),
        message,
        reason=trailers.get("tilewire-reason", ""),
        request_id=trailers.get(REQUEST_ID, ""),
        missing_handles=tuple(
            filter(None, trailers.get("tilewire-missing-handles", "").split(","))
        ),
        retry_after=int(pushback) / 1000 if pushback.isdigit() else None,
    )
