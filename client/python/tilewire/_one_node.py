"""The ops that have no RPC of their own, which a client sends as programs of one node."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tilewire import _ops, _shapes
from tilewire._effects import Procedure
from tilewire._fields import Integers
from tilewire._op_call import HasSession
from tilewire._ops import Math, Pads, Window
from tilewire._pipeline import Pipeline, PipelineOptions
from tilewire._request import Request
from tilewire._results import Download, Layout, Out
from tilewire._session import Metadata
from tilewire._shapes import Spec
from tilewire.v1 import service_pb2
from tilewire.v1.tensor_pb2 import Tensor
from tilewire.views import Operand

if TYPE_CHECKING:
    from typing_extensions import Unpack


def conv_transpose(
    self: HasSession,
    x: Operand,
    w: Operand,
    *,
    strides: Integers = 1,
    pads: Pads = 0,
    dilations: Integers = 1,
    output_padding: Integers = 0,
    groups: int = 1,
    channels_last: bool = False,
    math: Math = "strict",
    out_layout: Layout | None = None,
    out: Out | None = None,
    timeout: float | None = None,
    metadata: Metadata | None = None,
    return_info: bool = False,
    **options: Unpack[PipelineOptions],
) -> Procedure[Any]:
    """A transposed convolution, as PyTorch's. The other keywords are those of `conv`.

    Args:
        x: [batch, channels, *spatial], or [batch, *spatial, channels] with `channels_last`.
        w: [in, out / groups, *kernel].
        pads: What is cropped from the result.
        output_padding: Lengthens each spatial axis of the result at its end.
    """
    request = Request(service_pb2.RunRequest())
    run = request.message

    def bind(tensor: Tensor, name: str, operand: Operand) -> Spec:
        tensor.name = name if name not in run.inputs else f"{name}_{len(run.inputs)}"
        spec = request.bind(run.inputs[tensor.name], name, operand)
        run.program.inputs.add(
            name=tensor.name, dtype=spec.dtype, shape=[-1] * len(spec.shape or ())
        )
        return spec

    node = run.program.nodes.add(name="conv_transpose")
    dtype, shape = _ops.conv_transpose(
        node.conv_transpose,
        bind,
        (x, w),
        Pipeline(**options),
        math,
        window=Window(strides, pads, dilations),
        output_padding=output_padding,
        groups=groups,
        channels_last=channels_last,
    )
    run.program.outputs.add(name="result").value.name = node.name
    request.downloads["result"] = Download(
        run.results["result"], dtype, _shapes.known(shape), out, out_layout
    )
    reply = yield from self._session.send(request, self._session.begin(timeout, metadata))
    return (reply.results["result"], reply.info()) if return_info else reply.results["result"]
