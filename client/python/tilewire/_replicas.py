"""The servers behind a client's addresses, and the order in which calls try them."""

from __future__ import annotations

import itertools
import math
import random
import time
from collections.abc import Collection, Sequence
from typing import Any

from grpc import StatusCode

from tilewire import _channels, _fields
from tilewire._channels import Channels
from tilewire.errors import Error, invalid

# A draining server answers health checks while it refuses calls, so one is not made at once.
_REST_AFTER_FAILURE = 0.25
_BUSY_AFTER_REFUSAL = 1.0


class Replica:
    """One address, and what has been learned of it.

    Attributes:
        is_down: True from a failure until the replica has answered again.
        busy_until: Until then, it counts as short of room.
        sharing_socket: Where it registers shared memory. Empty if nowhere.
        sharing_limit: The bytes of shared memory that it accepts.
        ask_about_sharing_at: When the last two are out of date.
    """

    def __init__(self, address: str, *, may_share: bool) -> None:
        self.address = address
        self.is_down = False
        self.busy_until = -math.inf
        self.sharing_socket = ""
        self.sharing_limit: float = math.inf
        self.ask_about_sharing_at = -math.inf if may_share else math.inf
        self._may_share = may_share
        self._check_at = -math.inf
        self._check: Any = None

    def note(self, error: Error) -> None:
        """Learns from a failed attempt. A frozen server shows only as a missed deadline."""
        now = time.monotonic()
        if error.retry_after is not None:
            self.busy_until = now + _BUSY_AFTER_REFUSAL
        if _channels.is_outage(error) or (
            error.code == StatusCode.DEADLINE_EXCEEDED and not error.reason
        ):
            self.is_down, self._check, self._check_at = True, None, now + _REST_AFTER_FAILURE
        if _channels.is_outage(error) and self._may_share:
            self.ask_about_sharing_at = -math.inf  # It may come back with other flags.

    def is_healthy(self, channels: Channels) -> bool:
        """Whether it takes its turn. One that is down gets health checks in the background."""
        if self.is_down and time.monotonic() >= self._check_at:
            if (check := self._check) is None:
                self._check = channels.start_health_check(self.address)
            elif check.done():
                self._check, self._check_at = None, time.monotonic() + _REST_AFTER_FAILURE
                self.is_down = not _channels.is_an_answer(check.code())
        return not self.is_down


class ReplicaSet:
    """A client's replicas, which take turns."""

    def __init__(self, addresses: Sequence[str], channels: Channels, *, may_share: bool) -> None:
        self.all = [Replica(a, may_share=may_share and _channels.is_local(a)) for a in addresses]
        self._channels = channels
        self._turns = itertools.count(random.randrange(len(addresses)))

    def choose(self, tried: Collection[Replica] = ()) -> Replica:
        """The next in turn of those not yet tried, and a healthy one if there is any."""
        if len(self.all) == 1:
            return self.all[0]
        untried = [replica for replica in self.all if replica not in tried]
        healthy = [replica for replica in untried if replica.is_healthy(self._channels)] or untried
        return healthy[next(self._turns) % len(healthy)]


def parse_addresses(address: str | Sequence[str]) -> tuple[str, ...]:
    """The distinct addresses in a list, or in a string with commas."""
    if not isinstance(address, str):
        addresses = list(_fields.entries(address))
    elif address.startswith(("ipv4:", "ipv6:")):  # gRPC's own lists.
        addresses = [address]
    else:
        addresses = [part.strip() for part in address.split(",")]
    if not addresses or not all(isinstance(entry, str) and entry for entry in addresses):
        raise invalid(f"address is {address!r}; expected 'host:port', 'unix:path' or several")
    return tuple(dict.fromkeys(addresses))
