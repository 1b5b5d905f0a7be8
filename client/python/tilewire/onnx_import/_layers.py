"""Products, convolutions, pooling, normalization and the other ops that work across elements."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tilewire._arrays import Array
from tilewire.errors import invalid
from tilewire.onnx_import._rules import (
    Call,
    Tensor,
    fixed,
    from_front,
    product,
    reshaped,
    rule,
)

AUTO_PADS = {"auto_pad": ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")}


def window(call: Call) -> dict[str, Any]:
    """The keywords for the node's strides, dilations and padding."""
    pads, auto_pad = call.get("pads", []), call.get("auto_pad", "NOTSET")
    pairs = list(zip(pads[: len(pads) // 2], pads[len(pads) // 2 :], strict=True))
    return {
        "strides": call.get("strides", 1),
        "dilations": call.get("dilations", 1),
        "pads": (pairs or 0) if auto_pad == "NOTSET" else auto_pad.lower(),
    }


def pool_window(call: Call) -> dict[str, Any]:
    """The same for pooling, whose kernel is an attribute too."""
    kernel = call.node.attributes["kernel_shape"]
    return {"kernel": kernel, "ceil_mode": bool(call.get("ceil_mode")), **window(call)}


def gemm_operands(call: Call, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Both matrices, transposed as the node asks."""
    return a.T if call.get("transA") else a, b.T if call.get("transB") else b


def batch_norm_terms(parameters: list[Array], epsilon: float) -> tuple[Array, Array]:
    """The float64 factor and offset of each channel."""
    scale, bias, mean, variance = (values.astype(np.float64) for values in parameters)
    factor = scale / np.sqrt(variance + epsilon)
    return factor, bias - mean * factor


@rule("MatMul")
def _matmul(call: Call) -> Tensor:
    return call.graph.matmul(call[0], call[1], name=call.name())


@rule("Gemm")
def _gemm(call: Call) -> Tensor:
    a, b = gemm_operands(call, call[0], call[1])
    c, beta = call.optional(2), call.get("beta", 1.0)
    options: dict[str, Any] = {"alpha": call.get("alpha", 1.0)}
    if c is not None and beta == 1 and c.shape == b.shape[1:] != (None,):
        options["bias"] = c
    elif c is not None and beta != 0:
        options.update(add=c, beta=beta)
    return call.graph.matmul(a, b, name=call.name(), **options)


@rule("Conv", only=AUTO_PADS)
def _conv(call: Call) -> Tensor:
    options = {"bias": call.optional(2), "groups": call.get("group", 1), **window(call)}
    return call.graph.conv(call[0], call[1], name=call.name(), **options)


@rule("ConvTranspose", only=AUTO_PADS)
def _conv_transpose(call: Call) -> Tensor:
    options = {"bias": call.optional(2), "groups": call.get("group", 1), **window(call)}
    options["output_padding"] = call.get("output_padding", 0)
    if shape := call.get("output_shape"):
        image, kernel = (np.array(fixed(call[i].shape[2:])) for i in (0, 1))
        reach = (kernel - 1) * options["dilations"] + 1
        uncropped = (image - 1) * options["strides"] + reach + options["output_padding"]
        surplus = uncropped - shape[-len(image) :]
        crop = np.maximum(surplus, 0)
        before = crop // 2 if call.get("auto_pad") == "SAME_UPPER" else crop - crop // 2
        options["pads"] = np.stack([before, crop - before], axis=1).tolist()
        options["output_padding"] = crop - surplus + options["output_padding"]
    return call.graph.conv_transpose(call[0], call[1], name=call.name(), **options)


@rule("MaxPool", only=AUTO_PADS, outputs=1)
def _max_pool(call: Call) -> Tensor:
    return call.graph.max_pool(call[0], name=call.name(), **pool_window(call))


@rule("AveragePool", only=AUTO_PADS)
def _average_pool(call: Call) -> Tensor:
    options = {"count_padding": bool(call.get("count_include_pad")), **pool_window(call)}
    return call.graph.average_pool(call[0], name=call.name(), **options)


@rule("GlobalMaxPool")
def _global_max_pool(call: Call) -> Tensor:
    return call.graph.global_max_pool(call[0], name=call.name())


@rule("GlobalAveragePool")
def _global_average_pool(call: Call) -> Tensor:
    return call.graph.global_average_pool(call[0], name=call.name())


@rule("ReduceMean", "ReduceMax", parameters=[1])
def _reduce(call: Call) -> Tensor:
    x, graph = call[0], call.graph
    given = call.setting("axes", 1)
    if not given and call.get("noop_with_empty_axes"):
        return x
    axes = sorted(from_front(axis, x.ndim) for axis in given or range(x.ndim))
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    image = x
    if kept != [0, 1] or not 1 <= len(axes) <= 3:
        lengths = (product([x.shape[axis] for axis in group]) for group in (kept, [], axes))
        image = reshaped(x.permute(kept + axes), tuple(lengths))
    pool = graph.global_average_pool if call.node.op == "ReduceMean" else graph.global_max_pool
    shape = tuple(1 if axis in axes else length for axis, length in enumerate(x.shape))
    if not call.get("keepdims", 1):
        shape = tuple(shape[axis] for axis in kept)
    return reshaped(pool(image, name=call.name()), shape)


@rule(
    "BatchNormalization",
    parameters=[1, 2, 3, 4],
    only={"training_mode": [0], "spatial": [1]},
    outputs=1,
)
def _batch_norm(call: Call) -> Tensor:
    x = call[0]
    terms = batch_norm_terms([call.constant(i) for i in range(1, 5)], call.get("epsilon", 1e-5))
    factor, offset = (term.astype(x.dtype).reshape(-1, *[1] * (x.ndim - 2)) for term in terms)
    scaled = call.graph.multiply(x, factor, name=call.name())
    return call.graph.add(scaled, offset, name=call.name())


@rule("Softmax")
def _softmax(call: Call) -> Tensor:
    x = call[0]
    axis = from_front(call.get("axis", -1 if call.opset >= 13 else 1), x.ndim)
    if call.opset >= 13 or axis == x.ndim - 1:
        return call.graph.softmax(x, axis, name=call.name())
    rows = reshaped(x, (*x.shape[:axis], product(x.shape[axis:])))
    return reshaped(call.graph.softmax(rows, name=call.name()), x.shape)


@rule("LayerNormalization")
def _layer_norm(call: Call) -> list[Tensor]:
    x, epsilon = call[0], call.get("epsilon", 1e-5)
    axis = from_front(call.get("axis", -1), x.ndim)
    y = call.graph.layer_norm(
        x, call[1], call.optional(2), axis=axis, epsilon=epsilon, name=call.name()
    )
    if not (call.wants(1) or call.wants(2)):
        return [y]
    rows = reshaped(x, (product(x.shape[:axis]), 1, product(x.shape[axis:])))
    if x.dtype != np.float32:
        rows = call.graph.cast(rows, np.float32, name=call.name())
    mean = call.graph.global_average_pool(rows, name=call.name())
    centred = call.graph.subtract(rows, mean, name=call.name())
    shape = (*x.shape[:axis], *[1] * (x.ndim - axis))
    return [y, reshaped(mean, shape), reshaped(_inverse_deviation(call, centred, epsilon), shape)]


def _inverse_deviation(call: Call, centred: Tensor, epsilon: float) -> Tensor:
    """1 / sqrt(variance + epsilon) of each row.

    No op takes a root, but a layer norm divides by one. Each row gets two more elements, +probe and
    -probe, whose squares add up to epsilon's share. What the norm makes of them gives the divisor.
    """
    if epsilon <= 0:
        raise invalid(f"epsilon is {epsilon}, but the output InvStdDev needs a positive one")
    (count,) = fixed(centred.shape[2:])
    probe, one_more = math.sqrt(count * epsilon / 2), [(0, 0), (0, 0), (0, 1)]
    probed = centred.pad(one_more, probe).pad(one_more, -probe)
    normal = call.graph.layer_norm(probed, epsilon=0, name=call.name())
    spread = call.graph.subtract(normal[..., -2:-1], normal[..., -1:], name=call.name())
    factor = math.sqrt(count / (count + 2)) / (2 * probe)
    return call.graph.map(spread, alpha=factor, name=call.name())


@rule("TopK", parameters=[1])
def _top_k(call: Call) -> tuple[Tensor, Tensor]:
    k, smallest = np.asarray(call.setting("k", 1)).item(), not call.get("largest", 1)
    return call.graph.top_k(call[0], k, call.get("axis", -1), smallest=smallest, name=call.name())
