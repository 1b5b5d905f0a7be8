"""More ways in which a random graph grows: logic, indices, resizing, norms and attention."""

import numpy as np
from onnx import TensorProto
from random_graphs import require
from random_steps import broadcastable, floats

from tilewire.onnx_import._ops.logic import COMPARISONS


def condition(g, x):
    require(x.exact)
    return g.add(g.pick(*COMPARISONS), x, g.random(broadcastable(g, x), x.dtype))


def choice(g, x):
    mask = condition(g, x)
    if g.chance():
        mask = g.add(g.pick("And", "Or", "Xor"), g.add("Not", mask), condition(g, x))
    if g.chance(0.2):
        return mask
    return g.add("Where", mask, *[x, g.random(broadcastable(g, x), x.dtype)][:: g.pick(1, -1)])


def bits(g, x):
    require(x.dtype.kind in "iu")
    other = g.random(broadcastable(g, x), x.dtype)
    if g.chance(0.3):
        return g.add("BitShift", x, other % 8, direction=g.pick("LEFT", "RIGHT"))
    return g.add(g.pick("BitwiseAnd", "BitwiseOr", "BitwiseXor"), g.add("BitwiseNot", x), other)


def power(g, x):
    require(x.exact and all(abs(y.astype(float)).max() < 1000 for y in x.arrays))  # No overflow.
    exponent = g.pick(0, 1, 2, 3, *[0.5, -1.5] * (x.dtype.kind == "f"))
    dtype = g.pick(x.dtype, x.dtype, "float32", "int64")
    return g.add("Pow", g.pick(x, g.add("Abs", x)), np.array(exponent).astype(dtype))


def best(g, x, axis, keepdims):
    """Indices into an axis that only the data give."""
    require(x.exact)
    options = {"axis": axis, "keepdims": keepdims, "select_last_index": g.pick(None, 1)}
    return g.add(g.pick("ArgMax", "ArgMin"), x, **options)


def lookup(g, x):
    axis = g.axis(x.ndim)
    indices = best(g, x, axis, 1)
    if g.opset >= 11 and g.chance():
        indices = g.add("Sub", np.int64(-1), indices)
    match g.pick("Gather", "GatherElements", "ScatterElements", "OneHot", "table"):
        case "Gather":
            return g.add("Gather", x, indices, axis=axis)
        case "GatherElements":
            return g.add("GatherElements", x, indices, axis=axis)
        case "ScatterElements":
            updates = g.add("Neg", g.add("GatherElements", x, indices, axis=axis))
            reduction = g.pick(None, "add", "mul", *["max", "min"] * (g.opset >= 18))
            return g.add("ScatterElements", x, indices, updates, axis=axis, reduction=reduction)
        case "OneHot":
            return g.add("OneHot", indices, np.int64(3), np.float32([1, 2]), axis=g.pick(0, -1))
    return g.add("Gather", g.random([max(y.shape[axis] for y in x.arrays), 2], "float32"), indices)


def by_tuples(g, x):
    require(x.ndim)
    depth = g.pick(*range(x.ndim)) + 1
    places = np.int64([[g.pick(*range(-n, n)) for n in x.shape[:depth]] for _ in range(3)])
    rows = g.add("GatherND", x, places)
    if g.chance():
        return rows
    if g.opset >= 16:
        return g.add("ScatterND", x, places, rows, reduction="add")
    return g.add("ScatterND", x, places, g.add("Neg", rows))


def running(g, x):
    if x.ndim > 1 and g.chance():
        return g.add("Trilu", x, g.pick(None, *np.int64([-7, -1, 1])), upper=g.pick(0, 1))
    options = {"exclusive": g.pick(0, 1), "reverse": g.pick(0, 1)}
    return g.add("CumSum", x, np.int64(g.axis(x.ndim)), **options)


def ramp(g, x):
    require(x.dtype == np.float32 and x.ndim)
    count = g.add("Gather", g.add("Shape", x), x.ndim - 1)
    ends = g.pick((np.int64(0), count, np.int64(1)), (count, np.int64(0), np.int64(-1)))
    return g.add("Add", x, g.add("Cast", g.add("Range", *ends), to=TensorProto.FLOAT))


def einsum(g, x):
    require(floats(x).ndim > 1 and x.is_fixed(-1))
    equation = g.pick("...ij,jk->...ki", "...j,jk", "...ij, jk -> ...i")
    return g.add("Einsum", x, g.random([x.shape[-1], 2], x.dtype), equation=equation)


def resize(g, x):
    require(x.ndim == 4 and x.dtype == np.float32)
    scales = np.float32([1, 1, g.pick(0.5, 1, 1.5, 2), g.pick(0.75, 2, 3)])
    if g.opset < 11:
        op = "Resize" if g.opset == 10 else "Upsample"
        mode = g.pick("nearest", "linear")
        if g.opset < 9:
            return g.add(op, x, mode=mode, scales=scales.tolist())
        return g.add(op, x, scales, mode=mode)
    options = {
        "mode": g.pick("nearest", "linear", "cubic"),
        "coordinate_transformation_mode": g.pick(
            None, "asymmetric", "align_corners", "pytorch_half_pixel"
        ),
        "nearest_mode": g.pick(None, "round_prefer_ceil", "floor", "ceil"),
    }
    if options["mode"] == "cubic":
        options.update(cubic_coeff_a=g.pick(None, -0.5), exclude_outside=g.pick(0, 1))
    empty = None if g.opset >= 13 else np.float32([])
    if g.chance():
        return g.add("Resize", x, empty, scales, **options)
    leading = g.add("Slice", g.add("Shape", x), [0], [2])
    sizes = g.add("Concat", leading, g.integers(1, 8, 2), axis=0)
    return g.add("Resize", x, empty, empty, sizes, **options)


def sample(g, x):
    require(x.ndim == 4 and x.dtype == np.float32 and x.is_fixed(0))
    grid = np.float32(g.rng.uniform(-2, 2, (x.shape[0], 2, 3, 2)))
    padding = g.pick(None, "border", "reflection")
    options = {"mode": g.pick(None, "nearest"), "align_corners": g.pick(0, 1)}
    return g.add("GridSample", x, grid, padding_mode=padding, **options)


def norm(g, x):
    require(floats(x).ndim > 2 and x.is_fixed(1, -1))
    scale, bias = (g.random([x.shape[1]], x.dtype) for _ in range(2))
    match g.pick("instance", "group", "rms", "lp", "local"):
        case "instance":
            return g.add("InstanceNormalization", x, scale, bias, epsilon=0.5)
        case "group":
            require(g.opset >= 21)
            groups = g.pick(1, x.shape[1], 2 - x.shape[1] % 2)
            return g.add("GroupNormalization", x, scale, bias, num_groups=groups, epsilon=0.5)
        case "rms":
            return g.add("RMSNormalization", x, g.random(x.shape[-1:], x.dtype), epsilon=0.5)
        case "lp":
            require(x.exact)
            return g.add("LpNormalization", x, axis=g.axis(x.ndim), p=g.pick(1, 2))
    return g.add("LRN", x, size=g.pick(1, 3, 5), alpha=0.5, bias=g.pick(None, 2.0))


def attention(g, x):
    require(floats(x).ndim == 4 and x.is_fixed(1, 3) and x.exact and g.opset >= 23)
    q = g.add("Tile", x, [1, g.pick(1, 2), 1, 1])
    if x.shape[3] % 2 == 0 and x.is_fixed(0, 2) and g.chance():
        cos, sin = (g.random([7, x.shape[3] // 2], x.dtype) for _ in range(2))
        places = g.rng.integers(0, 7, (x.shape[0], x.shape[2]))
        return g.add("RotaryEmbedding", q, cos, sin, places, interleaved=g.pick(0, 1))
    mask = None
    if x.is_fixed(2) and g.chance():
        bias = g.random([x.shape[2]] * 2, x.dtype)
        mask = g.pick(bias, (bias > 0) | np.eye(len(bias), dtype=bool))
    options = {"is_causal": g.pick(0, 1), "scale": g.pick(None, 0.25), "softcap": g.pick(None, 2.0)}
    return g.add("Attention", q, x, x, mask, **options)


STEPS = [choice, bits, power, lookup, lookup, by_tuples, running, ramp, einsum, norm, norm]
STEPS += [resize, sample, attention] * 2  # They fit few values.
