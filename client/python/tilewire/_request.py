"""What a call sends: its message, the arrays that must travel, and its results' places."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tilewire import views
from tilewire._arrays import Array
from tilewire._results import Download
from tilewire._shapes import Spec
from tilewire.errors import Error, invalid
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
    """A message and its tensors, which may take several attempts to deliver.

    Attributes:
        message: The request, without the storage of `uploads` and `downloads`.
        uploads: The operands that are in the caller's memory.
        downloads: The results, by name. A single op's is called "result".
        explain: Asks for the plan instead of the result.
        must_stream: A server has refused it as one message.
    """

    def __init__(self, message: Any) -> None:
        self.message = message
        self.uploads: list[Upload] = []
        self.downloads: dict[str, Download] = {}
        self.explain = False
        self.must_stream = False
        self._lost_region = False
        self._residents: list[tuple[Tensor, Resident]] = []
        self._restored_before = False

    @property
    def may_share(self) -> bool:
        """Whether its tensors may go through shared memory."""
        return not (self.explain or self._lost_region)

    def largest_tensor(self) -> int:
        """The bytes of the largest operand or result that is known."""
        results = [download.size or 0 for download in self.downloads.values()]
        return max([0, *results, *[upload.array.nbytes for upload in self.uploads]])

    def bind(self, tensor: Tensor, name: str, operand: Operand) -> Spec:
        """Makes a tensor of the message stand for an operand."""
        view = views.as_view(name, operand)
        if (array := views.describe(tensor, view)) is not None:
            self.uploads.append(Upload(tensor, array))
        elif isinstance(view._source, Resident):
            self.refer(tensor, view._source)
        return view._spec

    def bind_inputs(self, inputs: Mapping[str, Operand]) -> dict[str, Spec]:
        """Gives a run its inputs."""
        if not isinstance(inputs, Mapping) or not all(isinstance(name, str) for name in inputs):
            raise invalid("inputs must map the names of the inputs to tensors")
        return {
            name: self.bind(self.message.inputs[name], f"input {name!r}", operand)
            for name, operand in inputs.items()
        }

    def refer(self, tensor: Tensor, resident: Resident) -> None:
        """Notes what a handle in the message stands for, in case the replica lacks it."""
        self._residents.append((tensor, resident))

    def check_outs(self) -> None:
        """Refuses `out` arrays that overlap each other, and notes those that overlap an operand."""
        outs = {name: d.out for name, d in self.downloads.items() if d.out is not None}
        for (name, out), (other_name, other) in itertools.combinations(outs.items(), 2):
            if np.shares_memory(out, other):
                raise invalid(f"out: the arrays for {name!r} and {other_name!r} overlap")
        for name in outs:
            self.downloads[name].keep_apart_from([upload.array for upload in self.uploads])

    def repair(self, error: Error) -> bool:
        """Changes the request so that the replica which refused it may accept it, if it can."""
        if error.reason == "missing_region" and not self._lost_region:
            self._lost_region = True
            return True
        if error.reason == "message_limit" and not self.must_stream:
            self.must_stream = True
            return True
        return bool(error.missing_handles) and self.restore(error.missing_handles)

    def restore(self, missing: Collection[str]) -> bool:
        """Sends snapshots in place of missing handles. False if that changes nothing.

        A server names only so many handles at once, and behind one DNS name the next attempt may
        reach a replica that lacks others. So the second time every snapshot goes.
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
