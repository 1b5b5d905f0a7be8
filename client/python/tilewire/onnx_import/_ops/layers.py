"""Products, convolutions and pooling.

The server computes windows over constants too, since ONNX's reference misplaces their padding.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from tilewire._lengths import Length
from tilewire._shapes import Shape
from tilewire.errors import invalid
from tilewire.onnx_import._data import Tensor, fixed, formulas
from tilewire.onnx_import._ops.elementwise import as_type, like, widened
from tilewire.onnx_import._rules import Call, rule

WINDOWED: dict[str, Any] = {
    "only": {"auto_pad": ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")},
    "folded_by": "server",
    "note": "1 to 3 spatial axes",
}


def _by_axis(call: Call, attribute: str, default: int, *, each: int = 1) -> list[int]:
    """An attribute with entries for each spatial axis of operand 0."""
    count = each * (call[0].ndim - 2)
    values: list[int] = call.get(attribute) or [default] * count
    if len(values) != count or min(values, default=default) < default:
        raise invalid(f"{attribute} is {values}, but needs {count} entries of at least {default}")
    return values


def _window(call: Call) -> dict[str, Any]:
    pads, auto_pad = _by_axis(call, "pads", 0, each=2), call.get("auto_pad", "NOTSET")
    if auto_pad != "NOTSET" and any(pads):
        raise invalid(f"it has both auto_pad={auto_pad} and pads={pads}")
    pairs = list(zip(pads[: len(pads) // 2], pads[len(pads) // 2 :], strict=True))
    return {
        "strides": _by_axis(call, "strides", 1),
        "dilations": _by_axis(call, "dilations", 1),
        "pads": pairs if auto_pad == "NOTSET" else auto_pad.lower(),
    }


def conv_window(call: Call, w: Tensor) -> dict[str, Any]:
    """The keywords for a convolution's groups, strides, dilations and padding."""
    kernel = call.get("kernel_shape")
    if kernel and all(isinstance(n, int) for n in w.shape[2:]) and tuple(kernel) != w.shape[2:]:
        raise invalid(f"kernel_shape is {kernel}, but the weights have shape {w.shape}")
    return {"groups": call.get("group", 1), **_window(call)}


def pool_window(call: Call) -> dict[str, Any]:
    """The keywords for a pooling's kernel, strides, dilations and padding."""
    if not call.get("kernel_shape"):
        raise invalid("the attribute kernel_shape is missing")
    kernel = _by_axis(call, "kernel_shape", 1)
    return {"kernel": kernel, "ceil_mode": bool(call.get("ceil_mode")), **_window(call)}


def explicit_pads(window: Mapping[str, Any], image: Shape, kernel: Shape) -> list[tuple[Any, Any]]:
    """The amounts before and after each spatial axis, for the keywords of a window."""
    if not isinstance(mode := window["pads"], str):
        return list(mode)
    if mode == "valid":
        return [(0, 0)] * len(image)
    pads = []
    for n, size, stride, dilation in zip(
        formulas(image), fixed(kernel), window["strides"], window["dilations"], strict=True
    ):
        total = Length.max((n - 1) // stride * stride + (size - 1) * dilation + 1 - n, 0)
        pair = (total // 2, total - total // 2)
        pads.append(pair if mode == "same_upper" else pair[::-1])
    return pads


def gemm_operands(call: Call, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Both operands, transposed as the node asks. From opset 29 on, a may have any rank."""
    if b.ndim != 2 or (a.ndim != 2 and call.opset < 29):
        raise invalid(f"it takes matrices, not the shapes {a.shape} and {b.shape}")
    if call.get("transA") and a.ndim > 1:
        a = a.permute(*range(a.ndim - 2), a.ndim - 1, a.ndim - 2)
    return a, b.T if call.get("transB") else b


@rule("MatMul", note="floats")
def _matmul(call: Call) -> Tensor:
    return call.ops.matmul(call[0], call[1])


@rule("Einsum", note="floats")
def _einsum(call: Call) -> Tensor:
    return call.ops.einsum(call.get("equation"), *(call[i] for i in range(call.operand_count)))


@rule("Gemm", ignores=["broadcast"], note="floats")
def _gemm(call: Call) -> Tensor:
    a, b = gemm_operands(call, call[0], call[1])
    c, beta = call.optional(2), call.get("beta", 1.0)
    options: dict[str, Any] = {"alpha": call.get("alpha", 1.0)}
    if c is not None and beta == 1 and c.shape == b.shape[1:] != (None,):
        options["bias"] = c
    elif c is not None and beta != 0:
        options.update(add=c, beta=beta)
    return call.ops.matmul(a, b, **options)


@rule("Conv", **WINDOWED)
def _conv(call: Call) -> Tensor:
    options = {"bias": call.optional(2), **conv_window(call, call[1])}
    return call.ops.conv(call[0], call[1], **options)


@rule("ConvTranspose", **WINDOWED)
def _conv_transpose(call: Call) -> Tensor:
    options = {"bias": call.optional(2), **conv_window(call, call[1])}
    options["output_padding"] = _by_axis(call, "output_padding", 0)
    if shape := call.get("output_shape"):
        image, kernel = (np.array(fixed(call[i].shape[2:])) for i in (0, 1))
        if len(shape) not in (len(image), len(image) + 2):
            raise invalid(f"output_shape is {shape}, but needs {len(image)} entries")
        reach = (kernel - 1) * options["dilations"] + 1
        uncropped = (image - 1) * options["strides"] + reach + options["output_padding"]
        surplus = uncropped - shape[-len(image) :]
        crop = np.maximum(surplus, 0)
        before = crop // 2 if call.get("auto_pad") == "SAME_UPPER" else crop - crop // 2
        options["pads"] = np.stack([before, crop - before], axis=1).tolist()
        options["output_padding"] = crop - surplus + options["output_padding"]
    return call.ops.conv_transpose(call[0], call[1], **options)


@rule("MaxPool", ignores=["storage_order"], outputs=1, **WINDOWED)  # That order is the indices'.
def _max_pool(call: Call) -> Tensor:
    return call.ops.max_pool(call[0], **pool_window(call))


@rule("AveragePool", **WINDOWED)
def _average_pool(call: Call) -> Tensor:
    options = {"count_padding": bool(call.get("count_include_pad")), **pool_window(call)}
    return call.ops.average_pool(call[0], **options)


# With ceil_mode a window may be cut short, and its mean then tells nothing of its sum.
@rule(
    "LpPool",
    "GlobalLpPool",
    since=2,
    only={**WINDOWED["only"], "ceil_mode": [0]},
    folded_by="server",
)
def _lp_pool(call: Call) -> Tensor:
    x, p, ops = widened(call, call[0]), call.get("p", 2), call.ops
    if p < 1:
        raise invalid(f"p is {p}")
    powers = ops.power(ops.abs(x), like(x, p))
    if call.op == "GlobalLpPool":
        sums = ops.reduce_sum(powers, range(2, x.ndim), keep_axes=True)
    else:
        window = pool_window(call)
        means = ops.average_pool(powers, count_padding=True, **window)
        sums = ops.multiply(means, like(x, np.prod(window["kernel"])))
    return as_type(call, ops.power(sums, like(x, 1 / p)), call[0].dtype)


@rule("GlobalMaxPool")
def _global_max_pool(call: Call) -> Tensor:
    return call.ops.global_max_pool(call[0])


@rule("GlobalAveragePool")
def _global_average_pool(call: Call) -> Tensor:
    return call.ops.global_average_pool(call[0])
