"""Turns the function that describes an op's call into the procedure that makes it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Concatenate, NamedTuple, ParamSpec, Protocol

from tilewire import _shapes
from tilewire._effects import Procedure
from tilewire._request import Request
from tilewire._results import Download, Layout, Out
from tilewire._session import Session
from tilewire._shapes import Spec
from tilewire._transfer import Reply

P = ParamSpec("P")


class HasSession(Protocol):
    """What a method needs of its client."""

    _session: Session

    @property
    def _explaining(self) -> bool: ...


class Call(NamedTuple):
    """What an op makes of its arguments: the type of its message, and how to fill that in."""

    message: Any
    describe: Callable[[Request], Spec]
    out: Out | None
    layout: Layout | None

    def request(self, *, explain: bool) -> Request:
        """Checks the arguments, and writes them into a message."""
        request = Request(self.message())
        dtype, shape = self.describe(request)
        request.downloads["result"] = Download(
            request.message.result, dtype, _shapes.known(shape), self.out, self.layout
        )
        request.explain = explain
        return request


@dataclass(frozen=True)
class Sent:
    """Decorates an op, and sees to its keywords `timeout`, `metadata` and `return_info`.

    The op itself runs only if no earlier call had arguments like these. `present`, if given, makes
    the result of the reply.
    """

    present: Callable[[Reply], Any] | None = None

    def __call__(
        self, op: Callable[Concatenate[HasSession, P], Call]
    ) -> Callable[Concatenate[HasSession, P], Procedure[Any]]:
        """Returns the procedure."""
        name, present = op.__name__, self.present

        def procedure(client: HasSession, /, *args: Any, **options: Any) -> Procedure[Any]:
            session, explain = client._session, client._explaining
            context = session.begin(options.pop("timeout", None), options.pop("metadata", None))
            return_info = options.pop("return_info", False)
            reply = yield from session.call(
                (name, explain, len(args), *args, *options, *options.values()),
                lambda: op(client, *args, **options).request(explain=explain),
                context,
                wants_message=bool(return_info or present),
            )
            if explain:
                return reply.message
            result = present(reply) if present else reply.results["result"]
            return (result, reply.info()) if return_info else result

        signature = inspect.signature(op).replace(return_annotation="Procedure[Any]")
        functools.update_wrapper(procedure, op)
        vars(procedure)["__signature__"] = signature
        return procedure
