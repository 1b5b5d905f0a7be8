"""A call before it is sent: its message, the arrays that must travel, and its results' places."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from tilewire import views
from tilewire._arrays import Array
from tilewire._results import Target
from tilewire._shapes import Spec
from tilewire.resident import Resident
from tilewire.v1 import service_pb2
from tilewire.v1.tensor_pb2 import Tensor
from tilewire.views import Operand

# The field that carries each kind of request in Execute and in Explain.
_PARTS = {
    field.message_type.name: field.name
    for field in service_pb2.ExecuteRequest.DESCRIPTOR.fields
    if field.message_type
}


class Upload(NamedTuple):
    """A tensor of the message, and the elements that it stands for."""

    tensor: Tensor
    array: Array

    def set_layout(self, strides: Sequence[int], offset: int) -> None:
        """Says how the elements lie in the bytes that this attempt sends."""
        self.tensor.layout.strides[:] = strides
        self.tensor.layout.offset = offset


class Request:
    """One call, which may take several attempts.

    Attributes:
        message: The request, without the storage of `uploads` and `targets`.
        uploads: The operands that are in the caller's memory.
        targets: The results, by name. A single op's is called "result".
        explain: Asks for the plan instead of the result.
    """

    def __init__(self, message: Any) -> None:
        self.message = message
        self.uploads: list[Upload] = []
        self.targets: dict[str, Target] = {}
        self.explain = False
        self._residents: list[tuple[Tensor, Resident]] = []
        self._restored_before = False

    def bind(self, tensor: Tensor, name: str, operand: Operand) -> Spec:
        """Makes a tensor of the message stand for an operand."""
        view = views.as_view(name, operand)
        if (array := views.describe(tensor, view)) is not None:
            self.uploads.append(Upload(tensor, array))
        elif isinstance(view._source, Resident):
            self.refer(tensor, view._source)
        return view._spec

    def refer(self, tensor: Tensor, resident: Resident) -> None:
        """Notes what a handle in the message stands for, in case the replica lacks it."""
        self._residents.append((tensor, resident))

    def restore(self, missing: Collection[str]) -> bool:
        """Sends snapshots in place of missing handles. False if that changes nothing.

        Behind one DNS name the next attempt may reach another replica that lacks other tensors, so
        the second time every snapshot goes.
        """
        snapshots = {r.handle: r._snapshot for _, r in self._residents if r._snapshot is not None}
        if any(r.handle in missing and r.handle not in snapshots for _, r in self._residents):
            return False
        wanted = snapshots.keys() if self._restored_before else snapshots.keys() & set(missing)
        for tensor, resident in self._residents:
            if resident.handle in wanted:
                tensor.ClearField("handle")
                resident._describe_content(tensor)
                tensor.keep = not self.explain
                self.uploads.append(Upload(tensor, snapshots[resident.handle]))
        self._residents = [(t, r) for t, r in self._residents if r.handle not in wanted]
        self._restored_before |= bool(wanted)
        return bool(wanted)

    def outgoing(self) -> Any:
        """The message to send."""
        if not self.explain:
            return self.message
        return service_pb2.ExplainRequest(**{part_of(self.message): self.message})


def part_of(message: Any) -> str:
    """The name of the field that carries this request in a stream's header."""
    return str(_PARTS[message.DESCRIPTOR.name])


def method_of(message: Any) -> str:
    """The unary RPC that takes this request."""
    return str(message.DESCRIPTOR.name).removesuffix("Request")
