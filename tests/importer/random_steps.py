"""The ways in which a random graph grows. Each takes the graph and its last value."""

import numpy as np
from onnx import helper
from random_graphs import TOLERANCES, require

from tilewire.onnx_import._ops.elementwise import FUNCTIONS
from tilewire.onnx_import._ops.reductions import REDUCTIONS

LOWEST, HIGHEST = -(2**63), 2**63 - 1
ACTIVATIONS = ["Relu", "LeakyRelu", "HardSigmoid", "Gelu", "Elu", "Selu", "Celu", "Softsign"]
ACTIVATIONS += ["Mish", "Shrink", "ThresholdedRelu", "Swish"]
# They have a step or a pole, at which an earlier op's last bit would matter.
STEEP = {"Ceil", "Floor", "Round", "Sign", "Shrink", "ThresholdedRelu", "Reciprocal", "Sqrt", "Tan"}
STEEP |= {"Log", "Log1p", "Asin", "Acos", "Acosh", "Atanh", "ReduceLogSum", "ReduceProd"}
OPERATORS = ["Add", "Sub", "Mul", "Div", "Mod", "Sum", "Mean", "Max", "Min", "PRelu"]
STEPS = []


def step(function):
    STEPS.append(function)
    return function


def floats(x):
    require(x.dtype.kind == "f")
    return x


def broadcastable(g, x):
    lengths = [n if x.is_fixed(i) and g.chance(0.7) else 1 for i, n in enumerate(x.shape)]
    return lengths[g.pick(*range(x.ndim + 1)) :]


@step
def function(g, x):
    op = g.pick(*FUNCTIONS, *ACTIVATIONS, "Reciprocal", "Identity", "Dropout")
    require(x.exact or op not in STEEP)
    options = {"alpha": g.pick(None, 0.3), "beta": g.pick(None, 0.4), "bias": g.pick(None, 0.25)}
    return g.add(op, x, approximate=g.pick(None, "tanh"), **options)


@step
def clip(g, x):
    require(x.dtype != np.int64)
    low, high = (g.pick(None, g.random((), x.dtype)) for _ in range(2))
    if g.opset >= 11:
        return g.add("Clip", x, low, high)
    return g.add(
        "Clip",
        x,
        min=None if low is None else float(low),
        max=None if high is None else float(high),
    )


@step
def arithmetic(g, x):
    op, other = g.pick(*OPERATORS), g.random(broadcastable(g, x), x.dtype)
    if op in ("Div", "Mod"):
        require(x.exact or op == "Div")
        return g.add(op, x, np.where(other == 0, 2, other).astype(x.dtype), fmod=g.pick(0, 1))
    if op == "PRelu":
        return g.add(op, x, other)
    earlier = g.pick(*g.values)
    is_alike = all(a.shape == b.shape for a, b in zip(x.arrays, earlier.arrays, strict=True))
    operands = [x, earlier if is_alike and g.chance() else other, *[other] * (op == "Sum")]
    return g.add(op, *operands[:: g.pick(1, -1)])


@step
def cast(g, x):
    unsigned = ["uint8", "uint16"] * (x.dtype.kind != "f")  # Negative floats have no such value.
    dtype = np.dtype(g.pick(*TOLERANCES, "bool", "int8", "int16", "int32", "int64", *unsigned))
    require(x.exact)
    if g.chance(0.3):
        return g.add("CastLike", x, np.zeros(1, dtype))
    return g.add("Cast", x, to=helper.np_dtype_to_tensor_dtype(dtype))


@step
def product(g, x):
    require(floats(x).ndim and x.is_fixed(-1))
    depth, columns = x.shape[-1], g.pick(1, 3, 4)
    if x.ndim != 2:
        return g.add(
            "MatMul", x, g.random(g.pick([depth], [depth, columns], [1, depth, 2]), x.dtype)
        )
    flip_a, flip_b = int(x.is_fixed(0) and g.chance()), g.pick(0, 1)
    b = g.random([x.shape[1 - flip_a], columns][:: 1 - 2 * flip_b], x.dtype)
    c = g.pick(None, *(g.random(shape, x.dtype) for shape in ([], [1], [columns], [1, columns])))
    scales = {"alpha": g.pick(None, 0.5), "beta": g.pick(None, 0.0, 2.0)}
    y = g.add("Gemm", x, b, c, transA=flip_a, transB=flip_b, **scales)
    return batch_norm(g, y) if g.chance(0.3) else y


def window(g, x):
    require(3 <= x.ndim <= 5)
    rank = x.ndim - 2
    kernel = [g.pick(*range(1, min(n, 3) + 1)) for n in x.shape[2:]]
    options = {"kernel_shape": kernel, "strides": g.pick(None, g.integers(1, 3, rank))}
    if g.chance(0.3):
        return options | {"auto_pad": g.pick("VALID", "SAME_UPPER", "SAME_LOWER")}
    dilations = [
        g.pick(1, 2) if 2 * k <= n else 1 for k, n in zip(kernel, x.shape[2:], strict=True)
    ]
    return options | {"pads": [g.pick(*range(k)) for k in kernel * 2], "dilations": dilations}


def filters(g, x, dtype, *, transposed=False):
    """Weights for x, the number of their outputs, and the attributes."""
    options = window(g, x)
    require(x.is_fixed(1))
    groups, each = g.pick(1, x.shape[1]), g.pick(1, 2)
    channels = [x.shape[1], each] if transposed else [groups * each, x.shape[1] // groups]
    weights = g.random(channels + options["kernel_shape"], dtype)
    return weights, groups * each, options | {"group": groups}


@step
def convolution(g, x):
    op = g.pick("Conv", "ConvTranspose")
    weights, outputs, options = filters(g, floats(x), x.dtype, transposed=op != "Conv")
    strides = options["strides"] or [1] * (x.ndim - 2)
    if "auto_pad" not in options:
        options["output_padding"] = [g.pick(*range(stride)) for stride in strides]
    elif op != "Conv":  # Otherwise ONNX Runtime's result is shorter than the specification's.
        require(all(np.greater_equal(options["kernel_shape"], strides)))
    if op != "Conv" and x.is_fixed(*range(2, x.ndim)) and g.chance(0.2):
        options["output_shape"] = [n * s for n, s in zip(x.shape[2:], strides, strict=True)]
        options["pads"] = None
    y = g.add(op, x, weights, g.pick(None, g.random([outputs], x.dtype)), **options)
    return batch_norm(g, y) if g.chance(0.3) else y


@step
def pool(g, x):
    op, options = g.pick("MaxPool", "AveragePool", "LpPool"), window(g, x)
    require(op != "LpPool" or g.scale < 50)  # The reference sums the squares in the operand's type.
    if "SAME" in options.get("auto_pad", ""):  # ONNX Runtime shifts windows that leave gaps.
        require(all(np.greater_equal(options["kernel_shape"], options["strides"] or 1)))
    if g.chance(0.2):
        return g.add(f"Global{op}", x)
    return g.add(
        op, x, ceil_mode=g.pick(0, int(op != "LpPool")), count_include_pad=g.pick(0, 1), **options
    )


@step
def reduction(g, x):
    op, axes = g.pick(*REDUCTIONS), g.pick(None, g.axes(x.ndim), g.axes(x.ndim))
    require(x.exact or op not in STEEP)
    require(x.dtype.kind == "f" or "Log" not in op)
    if x.dtype.kind != "f" and op in ("ReduceL2", "ReduceProd", "ReduceSumSquare"):
        x = g.add("Sign", x)  # ONNX Runtime saturates where integers overflow.
    options = {"keepdims": g.pick(None, 0), "noop_with_empty_axes": g.pick(None, 1)}
    return g.add(op, x, lists=(13 if op == "ReduceSum" else 18, {"axes": axes}), **options)


@step
def batch_norm(g, x):
    require(floats(x).ndim > 1 and x.is_fixed(1))
    scale, bias, mean, spread = (g.random([x.shape[1]], x.dtype) for _ in range(4))
    return g.add(
        "BatchNormalization", x, scale, bias, mean, abs(spread) + 1, epsilon=g.pick(None, 0.1)
    )


@step
def normalization(g, x):
    axis = g.axis(floats(x).ndim)
    if g.chance():
        return g.add(
            g.pick("Softmax", "LogSoftmax", *["Hardmax"] * x.exact), x, axis=g.pick(axis, None)
        )
    require(x.is_fixed(*range(axis % x.ndim, x.ndim)))
    scale, bias = (g.random(x.shape[axis:], x.dtype) for _ in range(2))
    options = {"outputs": 3, "output": g.pick(0, 0, 1, 2) * (x.dtype == np.float32), "epsilon": 0.5}
    return g.add("LayerNormalization", x, scale, g.pick(None, bias), axis=axis, **options)


@step
def top_k(g, x):
    axis, output = g.axis(x.ndim), int(x.exact and g.chance())
    k = g.pick(*range(x.shape[axis])) + 1
    lists = (10, {"k": [k] if g.opset >= 10 else k})
    return g.add("TopK", x, lists=lists, axis=axis, largest=g.pick(0, 1), outputs=2, output=output)


@step
def regroup(g, x):
    match g.pick("Flatten", "Squeeze", "Unsqueeze", "Transpose", "Reshape"):
        case "Flatten":
            return g.add("Flatten", x, axis=g.pick(g.axis(x.ndim), x.ndim))
        case "Squeeze":
            ones = [axis for axis, n in enumerate(x.shape) if n == 1 and x.is_fixed(axis)]
            require(ones)
            axes = None if x.is_fixed(*range(x.ndim)) else g.spelled(ones, x.ndim)
            return g.add("Squeeze", x, lists=(13, {"axes": axes}))
        case "Unsqueeze":
            require(x.ndim < 5)
            axes = g.spelled(g.rng.permutation(x.ndim + 2)[:2].tolist(), x.ndim + 2)
            return g.add("Unsqueeze", x, lists=(13, {"axes": axes}))
        case "Transpose":
            return g.add(
                "Transpose", x, perm=g.pick(None, g.rng.permutation(x.ndim).tolist() or None)
            )
    return g.add("Reshape", x, g.pick([-1], [0, -1], [0, 0, -1], [-1, 2], [0, 1, -1], [-1, 0]))


def length(g, x, axis):
    """One length of x as a vector, in one of the ways that exporters write it."""
    if g.opset >= 15 and g.chance(0.3):
        return g.add("Shape", x, start=axis, end=axis + 1)
    if g.chance():
        return g.add("Slice", g.add("Shape", x), lists=(10, {"starts": [axis], "ends": [axis + 1]}))
    return g.add("Unsqueeze", g.add("Gather", g.add("Shape", x), axis), lists=(13, {"axes": [0]}))


@step
def computed_shape(g, x):
    require(x.ndim >= 2)
    first, second = length(g, x, 0), length(g, x, 1)
    match g.pick("view", "merge", "swap", "expand", "halve", "scale"):
        case "view":
            return g.add("Reshape", x, g.add("Concat", first, [-1], axis=0))
        case "merge":
            return g.add("Reshape", x, g.add("Concat", g.add("Mul", first, second), [-1], axis=0))
        case "swap":
            return g.add("Reshape", x, g.add("Concat", second, [-1], first, axis=0))
        case "expand":
            return g.add("Expand", x, g.add("Concat", second, [1] * x.ndim, axis=0))
        case "halve":
            half = g.add("Div", g.add(g.pick("Add", "Sub"), second, [3]), [2])
            return g.add("Slice", x, *g.pick(([0], half), (half, [HIGHEST])), [1])
    count = g.add("Cast", g.add("Size", x), to=helper.np_dtype_to_tensor_dtype(floats(x).dtype))
    return g.add("Div", x, count)


@step
def repeat(g, x):
    if g.chance():
        return g.add("Tile", x, np.int64(g.integers(1, 2, x.ndim)))
    ones = [g.pick(1, 3) if n == 1 and x.is_fixed(i) else 1 for i, n in enumerate(x.shape)]
    return g.add("Expand", x, np.int64([2, *ones][g.pick(0, 1, 2) :]))


@step
def slice_(g, x):
    axes = g.axes(x.ndim)[:2]
    starts, ends = (
        [g.pick(*range(-8, 8), LOWEST, LOWEST, HIGHEST, HIGHEST) for _ in axes] for _ in range(2)
    )
    steps = [g.pick(1, 2, -1, -1, -2) for _ in axes] if g.opset >= 10 else None
    require(not steps or all(s > 0 or end != HIGHEST for s, end in zip(steps, ends, strict=True)))
    lists = {"starts": starts, "ends": ends, "axes": axes, "steps": steps}
    return g.add("Slice", x, lists=(10, lists))


@step
def split(g, x):
    axis = g.axis(x.ndim)
    options = {"axis": axis, "outputs": 2, "output": g.pick(0, 1)}
    if g.chance():
        return g.add("Split", x, num_outputs=2, **options)
    return g.add("Split", x, lists=(13, {"split": [1, x.shape[axis] - 1]}), **options)


@step
def gather(g, x):
    axis = g.axis(x.ndim)
    count = x.shape[axis]
    indices = g.rng.integers(-count * (g.opset >= 11), count, g.pick((), (1,), (5,), (2, 2)))
    return g.add("Gather", x, np.asarray(indices, g.pick("int32", "int64")), axis=axis)


@step
def concat(g, x):
    return g.add("Concat", x, g.pick(*g.values), *[x] * g.pick(0, 1), axis=g.axis(x.ndim))


@step
def pad(g, x):
    mode = g.pick("constant", "edge", "reflect", *["wrap"] * (g.opset >= 19))
    axes = g.axes(x.ndim) if g.opset >= 18 else None
    pads = [g.pick(0, 0, 0, 1, 2, -1) for _ in range(2 * len(axes or x.shape))]
    require(pads)
    if g.opset < 11:
        return g.add("Pad", x, pads=pads, mode=mode, value=g.pick(None, 0.3))
    return g.add("Pad", x, pads, g.pick(None, g.random((), x.dtype)), axes, mode=mode)


@step
def blocks(g, x):
    require(x.ndim == 4)
    op, repeats = g.pick(("DepthToSpace", [1, 4, 1, 1]), ("SpaceToDepth", [1, 1, 2, 2]))
    return g.add(op, g.add("Tile", x, repeats), blocksize=2, mode=g.pick(None, "CRD"))


def quantization(g, dtype, shape=()):
    """Scales and zero points. With powers of two, floats and integers round alike."""
    return np.float32(2.0 ** g.rng.integers(-3, 0, shape)), g.random(shape, dtype) // 4


@step
def quantize(g, x):
    require(floats(x).exact and x.dtype != np.float64)
    if g.chance(0.15):
        return g.add("DynamicQuantizeLinear", x, outputs=3, output=1)
    axis = g.axis(x.ndim)
    shape = [x.shape[axis]] if g.opset >= 13 and x.is_fixed(axis) and g.chance() else ()
    scale, zero_point = quantization(g, g.pick("int8", "uint8"), shape)
    parameters = scale.astype(x.dtype), g.pick(None, zero_point, zero_point)
    y = g.add("QuantizeLinear", x, *parameters, axis=axis)
    return g.add("DequantizeLinear", y, *parameters, axis=axis) if g.chance(0.7) else y


@step
def qdq_group(g, x):
    require(x.dtype == np.float32 and x.exact)
    dtype = g.pick("int8", "uint8")
    before = quantization(g, dtype)
    after = g.pick(before, quantization(g, dtype))
    x = g.add("DequantizeLinear", g.add("QuantizeLinear", x, *before), *before)
    if g.chance():
        y = g.pick(regroup, slice_, blocks, pool, repeat)(g, x)
    elif g.chance():
        other = g.add("DequantizeLinear", g.random(broadcastable(g, x), dtype), *after)
        y = g.add(g.pick("Add", "Mul"), x, other)
    else:
        weights, outputs, options = filters(g, x, "int8")
        parameters = quantization(g, "int8", [outputs] if g.opset >= 13 else ())
        y = g.add(
            "Conv", x, g.add("DequantizeLinear", weights // 16, *parameters, axis=0), **options
        )
    y = g.pick(lambda g, y: y, lambda g, y: g.add("Relu", y), clip)(g, y)
    require(y.exact)
    return g.add("DequantizeLinear", g.add("QuantizeLinear", y, *after), *after)


@step
def integer_layer(g, x):
    require(x.dtype == np.uint8 and x.ndim and x.is_fixed(-1))
    own, result = quantization(g, "uint8"), (np.float32(8), np.uint8(128))
    if g.chance():
        ops, options = ("MatMulInteger", "QLinearMatMul"), {}
        weights, outputs = g.random([x.shape[-1], 3], "uint8"), 3
    else:
        ops = ("ConvInteger", "QLinearConv")
        weights, outputs, options = filters(g, x, "uint8")
    scale, zero_point = quantization(g, "uint8", g.pick((), [outputs]))
    if g.chance():
        return g.add(ops[0], x, weights, own[1], zero_point, **options)
    return g.add(ops[1], x, *own, weights, scale, zero_point, *result, **options)


# The layers fit few values, so they are tried more often.
STEPS += [convolution, pool, qdq_group, integer_layer] * 2
