"""Random small ONNX graphs of the supported ops, with the results that two oracles give them.

A graph grows one node at a time. ONNX Runtime and the onnx reference both compute each new node,
for two sizes of the input. Where they differ, `follows_runtime` must expect that.
"""

from dataclasses import dataclass

import numpy as np
import onnx
from networks import ort_session
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

OPSETS = (7, 9, 10, 11, 12, 13, 14, 17, 18, 19, 21, 23, 24, 25)
TOLERANCES = {"float16": 4e-3, "float32": 2e-5, "float64": 1e-6}  # Of the largest magnitude.


class UnsuitableError(Exception):
    """The step does not fit the value or the opset that it was drawn for."""


def require(condition):
    if not condition:
        raise UnsuitableError


@dataclass
class Value:
    """A tensor of the graph, with what it holds in each of the two calls."""

    name: str
    arrays: tuple
    exact: bool = True  # Nothing has rounded on the way, so ties and steps fall alike everywhere.

    def __getattr__(self, name):
        return getattr(self.arrays[0], name)

    def is_fixed(self, *axes):
        return all(self.arrays[0].shape[axis] == self.arrays[1].shape[axis] for axis in axes)


def agree(a, b, scale):
    """Whether two results are equal, but for the rounding of floats as large as `scale`."""
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return False
    if a.dtype.kind != "f":
        return np.array_equal(a, b)
    return np.allclose(a, b, rtol=0, atol=TOLERANCES[a.dtype.name] * scale)


def follows_runtime(op, attributes, opset):
    """Whether the reference is known to differ for such a node. docs/onnx.md lists the same."""
    match op:
        case "BatchNormalization":
            return opset < 14
        case "Softmax" | "LogSoftmax" | "Hardmax" | "Unsqueeze":
            return opset < 13
        case "Slice":
            return opset >= 10
        case "ConvTranspose":
            return attributes["group"] > 1 or "output_shape" in attributes
        case "QLinearConv" | "ReduceSumSquare":
            return True
        case "MaxPool" | "AveragePool":
            is_padded = attributes.get("auto_pad") or any(attributes["pads"])
            return bool(attributes.get("ceil_mode") or is_padded)
    return False


class RandomGraph:
    def __init__(self, seed, steps):
        self.rng = np.random.default_rng(seed)
        self.opset = self.pick(*OPSETS)
        self.nodes, self.initializers, self.disputes = [], [], []
        self.scale = 1.0  # The largest magnitude of a float so far.
        dtype = self.pick(
            *["float32"] * 5, "float16", "float16", "float64", "int32", "int64", "uint8"
        )
        shape = self.integers(1, 6, self.pick(1, 2, 2, 3, 3, 4, 4, 4, 5))
        is_open = [self.chance(0.2 if axis else 0.7) for axis in range(len(shape))]
        other = [n + self.pick(1, 2) * grows for n, grows in zip(shape, is_open, strict=True)]
        if self.chance(0.15):  # Then the whole graph is folded.
            self.input, self.feeds = None, [{}]
            first = self.constant(self.random(shape, dtype))
        else:
            first = Value("x", (self.random(shape, dtype), self.random(other, dtype)))
            lengths = [
                self.pick(f"n{i}", f"n{i}", None) if is_open[i] else n for i, n in enumerate(shape)
            ]
            self.input = declare("x", first.dtype, lengths)
            self.feeds = [{"x": x} for x in first.arrays]
        self.values = [first]
        wanted = self.pick(2, 3, 4, 5, 6)
        for _ in range(40):
            if len(self.values) < wanted:
                self.try_step(self.pick(*steps))

    def try_step(self, step):
        count = len(self.nodes)
        try:
            self.values.append(step(self, self.values[-1]))
        except UnsuitableError:
            del self.nodes[count:]

    def model(self):
        y = self.values[-1]
        inputs = [self.input] if self.input else []
        return self._model(self.nodes, inputs, [declare(y.name, y.dtype)], self.initializers)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, share=0.5):
        return self.rng.random() < share

    def integers(self, low, high, count):
        """A list of numbers from low to high, both included."""
        return self.rng.integers(low, high + 1, count).tolist()

    def axis(self, rank):
        require(rank)
        return self.spelled([self.pick(*range(rank))], rank)[0]

    def axes(self, rank):
        require(rank)
        return self.spelled(
            self.rng.permutation(rank)[: self.pick(*range(rank)) + 1].tolist(), rank
        )

    def spelled(self, axes, rank):
        """From opset 11 on, an axis may count from the end."""
        return [axis - rank * (self.opset >= 11 and self.chance()) for axis in axes]

    def random(self, shape, dtype):
        if np.dtype(dtype).kind == "f":
            return np.asarray(self.rng.integers(-8, 9, shape) / 4, dtype)
        return np.asarray(self.rng.integers(-100, 100, shape)).astype(dtype)

    def constant(self, value):
        array, name = np.asarray(value), f"c{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(array, name))
        return Value(name, (array, array))

    def add(self, op, *operands, outputs=1, output=0, lists=None, **attributes):
        """Appends a node. `lists` is (opset, {name: list}): operands from that opset on."""
        if lists and self.opset >= lists[0]:
            operands += tuple(x if x is None else np.int64(x) for x in lists[1].values())
        elif lists:
            attributes.update(lists[1])
        operands = [x if x is None or isinstance(x, Value) else self.constant(x) for x in operands]
        while operands[-1] is None:
            operands.pop()
        require(onnx.defs.has(op, self.opset))
        declared = onnx.defs.get_schema(op, self.opset).attributes
        attributes = {k: v for k, v in attributes.items() if k in declared and v is not None}
        names = [f"{op}_{len(self.nodes)}_{i}" for i in range(outputs)]
        node = helper.make_node(op, [x.name if x else "" for x in operands], names, **attributes)
        given = {x.name: x for x in operands if x}
        arrays = self._compute(node, given, output, follows_runtime(op, attributes, self.opset))
        self.nodes.append(node)
        exact = all(x.exact for x in given.values()) and all(
            np.array_equal(y * 16.0, np.rint(y * 16.0))
            and (y.dtype.kind != "f" or abs(y).max() < 128)
            for y in arrays
        )
        return Value(names[output], arrays, exact)

    def _compute(self, node, given, output, skips_reference):
        inputs = [declare(name, x.dtype, [None] * x.ndim) for name, x in given.items()]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
        model = self._model([node], inputs, outputs, [])
        feeds = [{name: x.arrays[call] for name, x in given.items()} for call in (0, 1)]
        arrays = results_of(lambda: ort_session(model, settings=EXACT_SUMS), feeds, output)
        require(arrays and all(0 < y.size < 3000 and np.isfinite(y).all() for y in arrays))
        require(all(abs(y).max() < 1000 for y in arrays if y.dtype.kind == "f"))
        floats = [y for y in (*arrays, *feeds[0].values()) if y.dtype.kind == "f"]
        self.scale = max([self.scale, *(float(abs(y).max(initial=0)) for y in floats)])
        second = (
            None
            if skips_reference
            else results_of(lambda: ReferenceEvaluator(model), feeds, output)
        )
        if second and not all(agree(a, b, self.scale) for a, b in zip(arrays, second, strict=True)):
            shapes = [x.shape for x in given.values()]
            self.disputes.append(f"{onnx.printer.to_text(node).strip()} on {shapes}")
        return arrays

    def _model(self, nodes, inputs, outputs, initializers):
        graph = helper.make_graph(nodes, "random", inputs, outputs, initializers)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


EXACT_SUMS = {"session.x64quantprecision": "1"}


def declare(name, dtype, shape=None):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)


def results_of(make_session, feeds, output):
    """One output for each feed, or None if the oracle cannot compute the node."""
    try:
        session = make_session()
        with np.errstate(all="ignore"):
            return tuple(np.asarray(session.run(None, feed)[output]) for feed in feeds)
    except Exception:
        return None
