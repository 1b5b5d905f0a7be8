"""Takes a call to a replica that can answer it: deadlines, retries and uploading again.

A call is what a user makes, and has one deadline. An attempt is one RPC to one replica.
"""

from __future__ import annotations

import math
import os
import random
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from grpc import StatusCode

from tilewire import _channels, _fields, _shared_memory, _sharing, _transfer
from tilewire._arrays import Array
from tilewire._channels import Channels, Tls
from tilewire._effects import Headers, Procedure, Sleep, Unary
from tilewire._repeats import Repeats
from tilewire._replicas import Replica, ReplicaSet
from tilewire._request import Request
from tilewire._shared_memory import Allocator
from tilewire._sharing import Sharing, SharingPlan
from tilewire._transfer import Reply, Route
from tilewire.errors import Error, invalid
from tilewire.v1 import service_pb2

T = TypeVar("T")
Metadata: TypeAlias = Mapping[str, str | bytes] | Sequence[tuple[str, str | bytes]]

_FIRST_BACKOFF = 0.02
_LONGEST_BACKOFF = 2.0
_MOST_RESETS = 1  # One may be a proxy's lost server. Two are its limit on the size of a request.
_WAIT_FOR_DOWN_REPLICA = 0.5
_ASK_ABOUT_SHARING_AFTER = 30.0
_LONGEST_TIMEOUT = 1e8  # Longer ones overflow gRPC's clock, and are as good as none.

_METADATA_KEY = re.compile(r"[0-9a-z_.-]+")
_PRINTABLE = re.compile(r"[ -~]*")
_TRACE_PARENT = re.compile(r"[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-", re.IGNORECASE)


class Settings(NamedTuple):
    """The arguments of a client, from which another process can make its own."""

    address: tuple[str, ...]
    token: str | None
    timeout: float | None
    tls: Tls | bool | None
    retries: int
    shared_memory: bool


class CallContext(NamedTuple):
    """What all the attempts of one call share. `only` keeps them to one replica."""

    deadline: float | None
    metadata: Headers
    only: Replica | None = None

    def remaining(self) -> float | None:
        """Seconds until the deadline."""
        return None if self.deadline is None else max(self.deadline - time.monotonic(), 0)

    def within(self, seconds: float) -> float:
        """`seconds`, or less if the deadline comes sooner."""
        remaining = self.remaining()
        return seconds if remaining is None else min(seconds, remaining)


class Session:
    """The state of a client. Safe to use from many threads, and from a forked process."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._retries = _fields.integer("retries", settings.retries)
        self._plain_context = CallContext(None, _bearer(settings.token))
        self._may_share = settings.shared_memory and _shared_memory.SUPPORTED
        self._closed = False
        self._repeats = Repeats()
        self.channels = Channels(settings.address, settings.tls)
        self._start()

    def _start(self) -> None:
        self._replicas = ReplicaSet(self.settings.address, self.channels, may_share=self._may_share)
        self._allocator = Allocator()
        self._process = os.getpid()

    def _restart_if_forked(self) -> None:
        """Leaves the parent its connections and regions, through which its answers arrive."""
        if self._process != os.getpid():
            self.channels.abandon()
            self._start()

    def close(self) -> None:
        """Cancels the calls in flight, and takes shared memory back from the servers."""
        self._restart_if_forked()
        self._closed = True
        self._allocator.close()
        self.channels.close()

    def allocator(self) -> Allocator | None:
        """The source of shared memory, if any replica could map it."""
        self._restart_if_forked()
        is_useful = self._may_share and any(map(_channels.is_local, self.settings.address))
        return self._allocator if is_useful else None

    def begin(self, timeout: float | None, metadata: Metadata | None) -> CallContext:
        """Starts the clock of a call."""
        self._restart_if_forked()
        timeout = self.settings.timeout if timeout is None else timeout
        if timeout is None and not metadata:
            return self._plain_context
        headers = self._plain_context.metadata + (_checked(metadata) if metadata else ())
        seconds = math.inf if timeout is None else _fields.real("timeout", timeout)
        if math.isnan(seconds):
            raise invalid("timeout is nan")
        if seconds > _LONGEST_TIMEOUT:
            return CallContext(None, headers)
        return CallContext(time.monotonic() + seconds, _with_request_id(headers))

    def call(
        self,
        arguments: Iterable[Any],
        build: Callable[[], Request],
        context: CallContext,
        *,
        wants_message: bool = True,
    ) -> Procedure[Reply]:
        """Sends the request that `build` makes of `arguments`, or an earlier one like it."""
        arrays: list[Array] = []
        repeat, replica = self._repeats.find(arguments, build, arrays), self._replicas.choose()
        if not (repeat and self._takes_unary(replica, repeat.largest_tensor)):
            return (yield from self.send(build(), context, replica))
        address, encoded = replica.address, repeat.encode(arrays)
        try:
            answer = yield Unary(
                address, repeat.path, encoded, context.remaining(), context.metadata
            )
            reply = repeat.read(answer, address, wants_message=wants_message)
        except Error as error:
            failure = error
        else:
            replica.is_down = False
            return reply
        return (yield from self.send(build(), context, replica, failure))

    def _takes_unary(self, replica: Replica, largest_tensor: int) -> bool:
        """Whether an attempt would surely neither ask first nor use shared memory."""
        now = time.monotonic()
        may_share = self._allocator.has_arrays or largest_tensor >= _sharing.SMALLEST_STAGED
        could_share = replica.sharing_socket or replica.ask_about_sharing_at <= now
        return now >= replica.busy_until and not (may_share and could_share)

    def send(
        self,
        request: Request,
        context: CallContext,
        replica: Replica | None = None,
        failure: Error | None = None,
    ) -> Procedure[Reply]:
        """Sends a request until it succeeds or a retry cannot help. All are safe to repeat.

        It starts with `replica`, where a first attempt may already have met `failure`.
        """
        request.check_outs()
        replica = replica or context.only or self._replicas.choose()
        failures: dict[Replica, Error] = {}  # Since the last wait.
        waits = resets = 0
        while True:
            try:
                if failure is not None:
                    raise failure
                return (yield from self._attempt(request, context, replica))
            except Error as error:
                failure = None
                if request.repair(error):
                    continue
                replica.note(error)
                if error.code == StatusCode.DEADLINE_EXCEEDED and not error.request_id:
                    error.request_id = str(dict(context.metadata).get(_channels.REQUEST_ID, ""))
                resets += _channels.is_reset(error)
                if self._closed or resets > _MOST_RESETS or not _another_may_answer(error):
                    raise
                failures[replica] = error
            if context.only or len(failures) == len(self._replicas.all):
                yield Sleep(self._backoff(max(failures.values(), key=_weight), context, waits))
                waits, failures = waits + 1, {}
            replica = context.only or self._replicas.choose(failures)

    def on_all(
        self, context: CallContext, act: Callable[[CallContext], Procedure[T]]
    ) -> Procedure[list[T]]:
        """Acts at every replica that can. If none can, waits or fails as any call would."""
        replicas = self._replicas.all if len(self._replicas.all) > 1 else []
        outcomes: list[T] = []
        for replica in sorted(replicas, key=lambda replica: replica.is_down):
            if outcomes and replica.is_down and not (yield from _answers(replica, context)):
                continue
            try:
                outcomes.append((yield from act(context._replace(only=replica))))
            except Error as error:
                if not (_channels.is_outage(error) or error.missing_handles):
                    raise
        return outcomes or [(yield from act(context))]

    def _backoff(self, error: Error, context: CallContext, waits: int) -> float:
        """The seconds to wait before trying every replica again. Raises `error` if that is vain."""
        backoff = min(_FIRST_BACKOFF * 2 ** min(waits, 16), _LONGEST_BACKOFF)
        seconds = max(backoff * random.uniform(0.75, 1.25), error.retry_after or 0)
        may_pass = error.retry_after is not None or (
            _channels.is_outage(error) and not context.only
        )
        if not may_pass or waits >= self._retries or context.within(seconds) < seconds:
            raise error
        return seconds

    def _attempt(
        self, request: Request, context: CallContext, replica: Replica
    ) -> Procedure[Reply]:
        sharing = None
        if request.may_share and (
            self._allocator.has_arrays or request.largest_tensor() >= _sharing.SMALLEST_STAGED
        ):
            sharing = yield from self._share(request, context, replica)
        busy = time.monotonic() < replica.busy_until
        route = Route(replica.address, context.remaining(), context.metadata, busy)
        reply = yield from _transfer.send(request, route, sharing)
        replica.is_down = False
        if sharing and sharing.staging is not None:
            self._allocator.give_back(sharing.staging)
        return reply

    def _share(
        self, request: Request, context: CallContext, replica: Replica
    ) -> Procedure[Sharing | None]:
        """Moves what it can to shared memory. Whatever stands in the way, the socket remains."""
        must_ask = replica.ask_about_sharing_at <= time.monotonic()
        if not (replica.sharing_socket or must_ask):
            return None
        plan = SharingPlan(request, self._allocator)
        if not plan.is_worthwhile:
            return None
        if must_ask:
            yield from _ask_about_sharing(replica, context)
        if not replica.sharing_socket or plan.staged_bytes > replica.sharing_limit:
            return None
        give_up_at = time.monotonic() + context.within(_shared_memory.REGISTRATION_TIMEOUT)
        try:
            return (yield from plan.apply(replica.sharing_socket, give_up_at))
        except _shared_memory.RefusedError:
            return None
        except (OSError, OverflowError):
            if context.remaining() != 0:
                replica.sharing_socket = ""  # A forwarded port, perhaps, or another container.
            return None


def _another_may_answer(error: Error) -> bool:
    return (
        error.retry_after is not None or bool(error.missing_handles) or _channels.is_outage(error)
    )


def _weight(error: Error) -> tuple[bool, bool]:
    """Which replica's failure decides: a busy one may yet answer, and an outage says least."""
    return error.retry_after is not None, bool(error.missing_handles)


def _answers(replica: Replica, context: CallContext) -> Procedure[bool]:
    """Whether a replica that was down is back. A frozen one must not use up the whole call."""
    timeout = context.within(_WAIT_FOR_DOWN_REPLICA)
    try:
        yield Unary(replica.address, _channels.HEALTH_CHECK, b"", timeout, ())
    except Error as error:
        return _channels.is_an_answer(error.code)
    return True


def _ask_about_sharing(replica: Replica, context: CallContext) -> Procedure[None]:
    route = Route(replica.address, context.remaining(), context.metadata)
    info = (yield from _transfer.send(Request(service_pb2.GetInfoRequest()), route, None)).message
    replica.sharing_socket = info.shared_memory_socket
    replica.sharing_limit = info.limits.get("shared-memory-limit", math.inf)
    replica.ask_about_sharing_at = time.monotonic() + _ASK_ABOUT_SHARING_AFTER


def _bearer(token: str | None) -> Headers:
    """The header for a token, which may come from a file with a byte-order mark and a newline."""
    if not token:
        return ()
    token = token.removeprefix("\ufeff").strip()
    if not _PRINTABLE.fullmatch(token):
        raise invalid("the token is not printable ASCII")
    return (("authorization", f"Bearer {token}"),)


def _with_request_id(headers: Headers) -> Headers:
    """Names the call as a server would, since no reply tells its id once the deadline passes."""
    given = dict(headers)
    if _channels.REQUEST_ID in given:
        return headers
    trace = _TRACE_PARENT.match(str(given.get("traceparent", "")))
    return (*headers, (_channels.REQUEST_ID, trace[1] if trace else os.urandom(16).hex()))


def _checked(metadata: Metadata) -> Headers:
    """Refuses what gRPC would, but without showing a value, which may be a secret."""
    pairs = metadata.items() if isinstance(metadata, Mapping) else metadata
    lowered = tuple((key.lower(), value) for key, value in pairs)
    for key, value in lowered:
        is_text = isinstance(value, str) and _PRINTABLE.fullmatch(value)
        if not _METADATA_KEY.fullmatch(key) or not (is_text or key.endswith("-bin")):
            raise invalid(f"metadata {key!r} needs a plain name and a value of printable ASCII")
    return lowered
