"""Takes a request to a replica that can answer it: balancing, deadlines, retries and re-uploads."""

from __future__ import annotations

import itertools
import math
import random
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias, TypeVar

from grpc import StatusCode

from tilewire import _channels, _fields, _shared_memory, _transfer
from tilewire._effects import Headers, Procedure, Sleep
from tilewire._request import Request
from tilewire._sharing import Sharing, Survey
from tilewire._transfer import Reply, Route
from tilewire.errors import Error, invalid
from tilewire.v1 import service_pb2

T = TypeVar("T")
Metadata: TypeAlias = Mapping[str, str | bytes] | Sequence[tuple[str, str | bytes]]

_FIRST_BACKOFF = 0.05
_LONGEST_BACKOFF = 2.0
_AVOID_FAILED_FOR = 1.0
_BUSY_AFTER_REFUSAL = 1.0
_ASK_ABOUT_SHARING_AFTER = 60.0
_LONGEST_TIMEOUT = 1e8  # Longer ones overflow gRPC's clock, and are as good as none.

# What gRPC itself reports when a connection breaks in mid-call.
_BROKEN_CONNECTION = (StatusCode.CANCELLED, StatusCode.INTERNAL, StatusCode.UNKNOWN)
_METADATA_KEY = re.compile(r"[0-9a-z_.-]+")
_METADATA_VALUE = re.compile(r"[ -~]*")


@dataclass
class _Endpoint:
    """One of the addresses, and what has been learned of it."""

    address: str
    may_share: bool
    avoid_until: float = -math.inf
    busy_until: float = -math.inf
    sharing_socket: str = ""
    sharing_limit: float = math.inf
    ask_about_sharing_at: float = -math.inf


@dataclass(frozen=True)
class Scope:
    """The terms that all the requests of one method call share."""

    deadline: float | None
    metadata: Headers
    only: _Endpoint | None = None

    def remaining(self) -> float | None:
        """Seconds until the deadline."""
        return None if self.deadline is None else max(self.deadline - time.monotonic(), 0)


class Session:
    """The state of a client, apart from its channels. Safe to use from many threads."""

    def __init__(
        self,
        address: str | Sequence[str],
        token: str | None,
        timeout: float | None,
        retries: int,
        *,
        shared_memory: bool,
    ) -> None:
        share = shared_memory and _shared_memory.SUPPORTED
        self.addresses = _parse_addresses(address)
        self._endpoints = [_Endpoint(a, share and _channels.is_local(a)) for a in self.addresses]
        self._turns = itertools.count(random.randrange(len(self._endpoints)))
        self._timeout = timeout
        self._retries = _fields.integer("retries", retries)
        self._credentials = _checked({"authorization": f"Bearer {token.strip()}"} if token else {})
        self.may_share = any(endpoint.may_share for endpoint in self._endpoints)
        self.allocator = _shared_memory.Allocator()
        self._closed = False

    def close(self) -> None:
        """Ends retries, and takes shared memory back from the servers."""
        self._closed = True
        self.allocator.close()

    def scope(self, timeout: float | None, metadata: Metadata | None) -> Scope:
        """Starts the clock of a method call."""
        timeout = self._timeout if timeout is None else timeout
        seconds = math.inf if timeout is None else _fields.real("timeout", timeout)
        if math.isnan(seconds):
            raise invalid("timeout is nan")
        deadline = None if seconds > _LONGEST_TIMEOUT else time.monotonic() + seconds
        return Scope(deadline, self._credentials + (_checked(metadata) if metadata else ()))

    def call(self, request: Request, scope: Scope) -> Procedure[Reply]:
        """Sends a request until it succeeds or a retry cannot help. All are safe to repeat."""
        for target in request.targets.values():
            target.keep_apart_from([upload.array for upload in request.uploads])
        endpoint = scope.only or self._choose()
        failed: list[_Endpoint] = []  # Since the last wait.
        waits, may_share = 0, not request.explain
        while True:
            try:
                return (yield from self._attempt(request, scope, endpoint, may_share=may_share))
            except Error as error:
                if error.reason == "missing_region" and may_share:
                    may_share = False
                elif not (error.missing_handles and request.restore(error.missing_handles)):
                    failed.append(endpoint)
                    if not self._can_retry(error, scope, endpoint):
                        raise
                    if scope.only or len(failed) == len(self._endpoints):
                        yield from self._back_off(error, scope, waits)
                        waits, failed = waits + 1, []
                    endpoint = scope.only or self._choose(failed)

    def everywhere(self, scope: Scope, act: Callable[[Scope], Procedure[T]]) -> Procedure[list[T]]:
        """Acts at every address that answers. If none does, waits for one as any call would."""
        outcomes = []
        for endpoint in self._endpoints if len(self._endpoints) > 1 else ():
            try:
                outcomes.append((yield from act(replace(scope, only=endpoint))))
            except Error as error:
                if not _is_unreachable(error):
                    raise
        return outcomes or [(yield from act(scope))]

    def _choose(self, failed: Sequence[_Endpoint] = ()) -> _Endpoint:
        """Round-robin, over those that have not failed lately if there are any."""
        now = time.monotonic()
        untried = [endpoint for endpoint in self._endpoints if endpoint not in failed]
        candidates = [endpoint for endpoint in untried if endpoint.avoid_until <= now] or untried
        return candidates[next(self._turns) % len(candidates)]

    def _can_retry(self, error: Error, scope: Scope, endpoint: _Endpoint) -> bool:
        if error.retry_after is not None:
            endpoint.busy_until = time.monotonic() + _BUSY_AFTER_REFUSAL
        if self._closed or not _is_unreachable(error):
            return error.retry_after is not None
        endpoint.avoid_until = time.monotonic() + _AVOID_FAILED_FOR
        endpoint.ask_about_sharing_at = -math.inf  # It may come back with other flags.
        return scope.only is None

    def _back_off(self, error: Error, scope: Scope, waits: int) -> Procedure[None]:
        backoff = min(_FIRST_BACKOFF * 2 ** min(waits, 16), _LONGEST_BACKOFF)
        seconds = max(backoff * random.uniform(0.75, 1.25), error.retry_after or 0)
        remaining = scope.remaining()
        if waits >= self._retries or (remaining is not None and seconds >= remaining):
            raise error
        yield Sleep(seconds)

    def _attempt(
        self, request: Request, scope: Scope, endpoint: _Endpoint, *, may_share: bool
    ) -> Procedure[Reply]:
        sharing = None
        if may_share and endpoint.may_share:
            sharing = yield from self._share(request, scope, endpoint)
        busy = time.monotonic() < endpoint.busy_until
        route = Route(endpoint.address, scope.remaining(), scope.metadata, busy)
        reply = yield from _transfer.send(request, route, sharing)
        if sharing and sharing.staging is not None:
            self.allocator.give_back(sharing.staging)
        return reply

    def _share(
        self, request: Request, scope: Scope, endpoint: _Endpoint
    ) -> Procedure[Sharing | None]:
        """Moves what it can to shared memory. Whatever stands in the way, the socket remains."""
        is_news_stale = endpoint.ask_about_sharing_at <= time.monotonic()
        if not (endpoint.sharing_socket or is_news_stale):
            return None
        survey = Survey(request, self.allocator)
        if not survey.is_worthwhile:
            return None
        if is_news_stale:
            yield from _ask_about_sharing(endpoint, scope)
        if not endpoint.sharing_socket or survey.staged_bytes > endpoint.sharing_limit:
            return None
        try:
            return (yield from survey.share(endpoint.sharing_socket))
        except _shared_memory.RefusedError:
            return None
        except (OSError, OverflowError):
            endpoint.sharing_socket = ""  # A forwarded port, perhaps, or another container.
            return None


def _ask_about_sharing(endpoint: _Endpoint, scope: Scope) -> Procedure[None]:
    route = Route(endpoint.address, scope.remaining(), scope.metadata)
    info = (yield from _transfer.send(Request(service_pb2.GetInfoRequest()), route, None)).message
    endpoint.sharing_socket = info.shared_memory_socket
    endpoint.sharing_limit = info.limits.get("shared-memory-limit", math.inf)
    endpoint.ask_about_sharing_at = time.monotonic() + _ASK_ABOUT_SHARING_AFTER


def _is_unreachable(error: Error) -> bool:
    return error.code == StatusCode.UNAVAILABLE or (
        error.code in _BROKEN_CONNECTION and not error.reason
    )


def _parse_addresses(address: str | Sequence[str]) -> tuple[str, ...]:
    if not isinstance(address, str):
        addresses = list(_fields.entries(address))
    elif address.startswith(("ipv4:", "ipv6:")):  # gRPC's own lists.
        addresses = [address]
    else:
        addresses = [part.strip() for part in address.split(",")]
    if not addresses or not all(isinstance(entry, str) and entry for entry in addresses):
        raise invalid(f"address is {address!r}; expected 'host:port', 'unix:path' or several")
    return tuple(dict.fromkeys(addresses))


def _checked(metadata: Metadata) -> Headers:
    """Refuses what gRPC would, but without showing a value, which may be a secret."""
    pairs = metadata.items() if isinstance(metadata, Mapping) else metadata
    lowered = tuple((key.lower(), value) for key, value in pairs)
    for key, value in lowered:
        is_text = isinstance(value, str) and _METADATA_VALUE.fullmatch(value)
        if not _METADATA_KEY.fullmatch(key) or not (is_text or key.endswith("-bin")):
            raise invalid(f"metadata {key!r} needs a plain name and a value of printable ASCII")
    return lowered
