"""The nodes that exporters write for layers of transformers, and a check of what they become."""

import math
from collections import Counter

import numpy as np
from networks import Net, ort_session, random_filters
from onnx import TensorProto, helper, numpy_helper

from tilewire import onnx_import

F = np.float32
LOWEST = np.finfo(F).min
END = np.iinfo(np.int64).max


def ops_of(model):
    """How often each op occurs in the one program that serves all calls of the model."""
    graph, outputs = onnx_import.convert(model)
    nodes = graph._builder.finish(outputs, "strict").program.nodes
    return Counter(node.named.name or node.WhichOneof("op") for node in nodes)


def assert_agrees(client, model, *calls, tolerance=2e-5):
    """Compares each call with ONNX Runtime's unfused graph, and returns `ops_of` the model."""
    program, oracle = client.load_onnx(model), ort_session(model, optimize=False)
    for inputs in calls:
        results = program.run(inputs).values()
        for actual, expected in zip(results, oracle.run(None, inputs), strict=True):
            largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
            np.testing.assert_allclose(actual, expected, 0, tolerance * largest, strict=True)
    return ops_of(model)


class Speller(Net):
    """Layers with random weights, as "dynamo", "torchscript" or an early "optimum" writes them."""

    def __init__(self, rng, exporter="dynamo", dtype=F):
        super().__init__()
        self.rng, self.exporter, self.real = rng, exporter, dtype

    def weights(self, *shape):
        return random_filters(self.rng, *shape).astype(self.real)

    def vector(self, *shape):
        return self.rng.uniform(0.5, 1.5, shape).astype(self.real)

    def length(self, x, axis):
        """As a list of one."""
        if self.exporter == "dynamo":
            return self("Shape", x, start=axis, end=axis + 1)
        return self("Unsqueeze", self("Gather", self("Shape", x), axis), [0])

    def shape(self, *lengths):
        return self("Concat", *([n] if isinstance(n, int) else n for n in lengths), axis=0)

    def reshape(self, x, *lengths):
        return self("Reshape", x, self.shape(*lengths))

    def expand(self, x, *lengths):
        """PyTorch's -1 keeps an axis, for which ONNX has 1."""
        shape = self.shape(*lengths)
        ones = self("ConstantOfShape", self("Shape", shape), value=tensor([1]))
        is_kept = self("Equal", shape, self("Mul", ones, -1))
        return self("Expand", x, self("Where", is_kept, ones, shape))

    def counting(self, length, axis):
        """arange(length) along one of four axes."""
        numbers = self("Range", 0, self("Squeeze", length), 1)
        return self("Unsqueeze", numbers, [i for i in range(4) if i != axis])

    def linear(self, x, inputs, outputs):
        product = self("MatMul", x, self.weights(outputs, inputs).T)
        return self("Add", product, self.vector(outputs) - 1)

    def flat_linear(self, x, inputs, outputs):
        """GPT-2's, which takes matrices."""
        rows = self("Reshape", x, [-1, inputs])
        y = self("Gemm", rows, self.weights(outputs, inputs).T, self.vector(outputs) - 1)
        return self.reshape(y, self.length(x, 0), self.length(x, 1), outputs)

    def gelu(self, x, root=2**0.5):
        curve = self("Erf", self("Div", x, self.real(root)))
        return self("Mul", self("Mul", x, self("Add", curve, self.real(1))), self.real(0.5))

    def gelu_tanh(self, x, cubic=0.044715, exponent=3):
        cube = self("Mul", self("Pow", x, self.real(exponent)), self.real(cubic))
        curve = self("Tanh", self("Mul", self("Add", x, cube), self.real(math.sqrt(2 / math.pi))))
        return self("Mul", self("Mul", x, self.real(0.5)), self("Add", curve, self.real(1)))

    def silu(self, x):
        return self("Mul", x, self("Sigmoid", x))

    def root_mean_square(self, x, axes=(-1,), exponent=2):
        mean = self("ReduceMean", self("Pow", x, self.real(exponent)), axes=axes)
        return self("Sqrt", self("Add", mean, self.real(1e-4)))

    def layer_norm(self, x, *shape, axes=(-1,), variance_axes=None):
        centred = self("Sub", x, self("ReduceMean", x, axes=axes))
        y = self("Div", centred, self.root_mean_square(centred, variance_axes or axes))
        return self("Add", self("Mul", y, self.vector(*shape)), self.vector(*shape) - 1)

    def rms_norm(self, x, width):
        root = self.root_mean_square(x)
        is_dynamo = self.exporter == "dynamo"
        inverse = self("Reciprocal", root) if is_dynamo else self("Div", self.real(1), root)
        return self("Mul", self.vector(width), self("Mul", x, inverse))

    def group_norm(self, x, channels, groups, scale=1):
        grouped = self("Reshape", x, [0, groups, -1])
        terms = np.full(groups, scale, self.real), np.zeros(groups, self.real)
        y = self("Reshape", self("InstanceNormalization", grouped, *terms), self("Shape", x))
        return self("Add", self("Mul", y, self.vector(channels, 1, 1)), self.vector(channels, 1, 1))

    def heads(self, x, depth):
        split = self.reshape(x, self.length(x, 0), self.length(x, 1), -1, depth)
        return self("Transpose", split, perm=[0, 2, 1, 3])

    def merged(self, x):
        y = self("Transpose", x, perm=[0, 2, 1, 3])
        return self.reshape(y, self.length(y, 0), self.length(y, 1), -1)

    def repeated(self, x, times, axis=2):
        """Each head several times. With axis=1 the whole run of heads repeats instead."""
        batch, _, length, depth = (self.length(x, i) for i in range(4))
        counts = [times if i == axis else -1 for i in (1, 2)]
        copies = self.expand(self("Unsqueeze", x, [axis]), batch, *counts, length, depth)
        return self.reshape(copies, batch, -1, length, depth)

    def transposed(self, k):
        if self.exporter != "dynamo":
            return self("Transpose", k, perm=[0, 1, 3, 2])
        batch, heads, length, depth = (self.length(k, i) for i in range(4))
        swapped = self("Transpose", self.reshape(k, -1, length, depth), perm=[0, 2, 1])
        return self.reshape(swapped, batch, heads, depth, length)

    def visible(self, mask, *, causal=False):
        """[batch, 1, length, length], by the index arithmetic of the transformers package."""
        batch, length = self.length(mask, 0), self.length(mask, 1)
        rows, queries, keys = (self.counting(*x) for x in ((batch, 0), (length, 2), (length, 3)))
        flags = self("Cast", mask, to=TensorProto.BOOL)
        if self.exporter == "dynamo":
            grid = self("Shape", self("Max", rows, keys))
            pairs = (self("Unsqueeze", self("Expand", x, grid), [-1]) for x in (rows, keys))
            copy = self("GatherND", flags, self("Concat", *pairs, axis=-1))
        else:
            indices = self("Add", keys, self("Mul", rows, length))
            taken = self("Gather", self("Flatten", flags, axis=2), indices)
            copy = self("Reshape", self("Reshape", taken, [-1]), self("Shape", indices))
        order = self("LessOrEqual", keys, queries) if causal else self("GreaterOrEqual", queries, 0)
        both = self("And", self("And", np.True_, order), copy)
        return self.expand(both, batch, -1, length, length)

    def mask_bias(self, mask, *, causal=False, kept=None):
        lowest = np.finfo(self.real).min
        if self.exporter == "optimum" and not causal:
            code = helper.np_dtype_to_tensor_dtype(np.dtype(self.real))
            flags = self("Cast", self("Unsqueeze", mask, [1, 2]), to=code)
            bias = self("Mul", self("Sub", self.real(1), flags), lowest)
            return bias if kept is None else self("Add", kept, bias)
        fill = self.real(-np.inf if self.exporter == "torchscript" else lowest)
        kept = self.real(0) if kept is None else kept
        return self("Where", self.visible(mask, causal=causal), kept, fill)

    def attention(self, q, k, v, depth, bias=None):
        if self.exporter == "optimum":
            scores = self("Div", self("MatMul", q, self.transposed(k)), self.real(depth**0.5))
        else:
            scaled = (self("Mul", x, self.real(depth**-0.25)) for x in (q, self.transposed(k)))
            scores = self("MatMul", *scaled)
        weights = self("Softmax", scores if bias is None else self("Add", scores, bias))
        if self.exporter != "optimum":
            weights = self("Where", self("IsNaN", weights), self.real(0), weights)
        return self("MatMul", weights, v)

    def rotary(self, x, cos, sin, depth):
        bounds = ((0, depth // 2), (depth // 2, END))
        first, second = (self("Slice", x, [start], [end], [3], [1]) for start, end in bounds)
        turned = self("Concat", self("Neg", second), first, axis=-1)
        return self("Add", self("Mul", x, cos), self("Mul", turned, sin))


def tensor(values):
    return numpy_helper.from_array(np.array(values))
