"""Where gRPC meets the client: addresses, channel settings, credentials and failures."""

from __future__ import annotations

import ipaddress
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import grpc

from tilewire._definition import FilePath
from tilewire.errors import Error, invalid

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


class Dialer:
    """Opens channels with one set of credentials."""

    def __init__(self, tls: Tls | bool | None) -> None:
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

    def open(self, api: Any, address: str) -> Any:
        """A channel of `api`, which is `grpc` or `grpc.aio`."""
        options = [*self._options.items(), ("grpc.enable_http_proxy", int(not is_local(address)))]
        if self._credentials is None:
            return api.insecure_channel(address, options)
        return api.secure_channel(address, self._credentials, options)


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
