"""What a call needs done for it.

All of the client's logic is in procedures: generators that yield these effects and are sent their
outcomes. `Client` performs them by blocking and `AsyncClient` by awaiting, and only that differs.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Coroutine, Generator, Iterator
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeAlias, TypeVar

F = TypeVar("F", bound=Callable[..., Any])
P = ParamSpec("P")
T = TypeVar("T")
Headers: TypeAlias = tuple[tuple[str, str | bytes], ...]

# Work on fewer bytes than this is quicker than handing it to a thread.
SMALLEST_OFFLOADED = 1 << 20


class Unary(NamedTuple):
    """Makes a unary RPC. The outcome is the serialized reply."""

    address: str
    path: str
    request: bytes
    timeout: float | None
    metadata: Headers


class Stream(NamedTuple):
    """Calls Execute, and hands each serialized reply to `receive`.

    With `ask_first`, all requests but the first wait until the server has admitted the call.
    """

    address: str
    requests: Iterator[bytes]
    receive: Callable[[bytes], None]
    timeout: float | None
    metadata: Headers
    ask_first: bool


class Sleep(NamedTuple):
    """Waits."""

    seconds: float


class Work(NamedTuple):
    """Runs a function that would hold up an event loop. The outcome is its value."""

    function: Callable[[], Any]


Effect: TypeAlias = Unary | Stream | Sleep | Work
Procedure: TypeAlias = Generator[Effect, Any, T]


def blocking(
    method: Callable[Concatenate[Any, P], Procedure[T]],
) -> Callable[Concatenate[Any, P], T]:
    """A procedure as a method that returns its result."""

    def run(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        result: T = self._drive(method(self, *args, **kwargs))
        return result

    return _named_after(method, run)


def awaitable(
    method: Callable[Concatenate[Any, P], Procedure[T]],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """A procedure as a coroutine method."""

    async def run(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        result: T = await self._drive(method(self, *args, **kwargs))
        return result

    return _named_after(method, run)


def _named_after(procedure: Callable[..., Any], method: F) -> F:
    """Gives a method the name, docs and signature of the procedure that it drives."""
    signature = inspect.signature(procedure)
    result = signature.return_annotation.removeprefix("Procedure[").removesuffix("]")
    functools.update_wrapper(method, procedure)
    vars(method)["__signature__"] = signature.replace(return_annotation=result)
    return method


def offload(function: Callable[[], T]) -> Procedure[T]:
    """Runs a function that may block, in a thread if the client is asynchronous."""
    outcome: T = yield Work(function)
    return outcome


def offload_if_large(size: int, function: Callable[[], T]) -> Procedure[T]:
    """Runs a function that goes through `size` bytes."""
    return function() if size < SMALLEST_OFFLOADED else (yield from offload(function))
