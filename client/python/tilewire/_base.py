"""What the blocking client and the asyncio client have in common, besides their procedures."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from tilewire import _dtypes, _fields
from tilewire._arrays import Array
from tilewire._channels import Tls
from tilewire._replicas import parse_addresses
from tilewire._session import Session, Settings
from tilewire.errors import invalid


class BaseClient:
    """A session, and the methods that make no call."""

    _explaining = False

    def __init__(
        self,
        address: str | Sequence[str] = "127.0.0.1:50051",
        token: str | None = None,
        timeout: float | None = None,
        *,
        tls: Tls | bool | None = None,
        retries: int = 8,
        shared_memory: bool = True,
    ) -> None:
        """Connects on first use.

        Args:
            address: "host:port", "unix:path", or several, as a list or joined by commas. Calls take
                turns among them, and among the addresses of a DNS name.
            token: A bearer token.
            timeout: Seconds for each call, retries included. None waits as long as it takes.
            tls: True for TLS with gRPC's default authorities, or a `Tls`.
            retries: How often a call waits and tries again once every address is down or busy.
            shared_memory: Uses shared memory with a server on this host that offers it.
        """
        self._session = Session(
            Settings(parse_addresses(address), token, timeout, tls, retries, shared_memory)
        )

    @property
    def addresses(self) -> tuple[str, ...]:
        """The servers."""
        return self._session.settings.address

    def empty(self, shape: int | Sequence[int], dtype: npt.DTypeLike = "float32") -> Array:
        """An uninitialized array that calls never copy, where they go through shared memory.

        Use it, or any view of it, as an operand or as `out`. Without shared memory it is an
        ordinary array.
        """
        lengths = _fields.integers("shape", shape)
        if min(lengths, default=0) < 0:
            raise invalid(f"shape is {lengths}, which has a negative length")
        element = _dtypes.to_numpy(_dtypes.parse("dtype", dtype))
        size = math.prod(lengths) * element.itemsize
        if size and (allocator := self._session.allocator()):
            with contextlib.suppress(OSError, OverflowError):
                return allocator.allocate(size).view(element).reshape(lengths)
        return np.empty(lengths, element)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({','.join(self.addresses)!r})"
