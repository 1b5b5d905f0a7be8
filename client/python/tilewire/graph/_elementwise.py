"""A graph's activations and basic arithmetic, which can fuse with the op before them."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

import numpy.typing as npt

from tilewire import _dtypes, _fields, _ops, _shapes
from tilewire._pipeline import Pipeline, PipelineOptions
from tilewire._shapes import Spec
from tilewire._value import Value
from tilewire.graph._base import Ops, typed_like, write_quantizations
from tilewire.quantization import Quantization
from tilewire.v1 import ops_pb2
from tilewire.views import Operand, Viewable

if TYPE_CHECKING:
    from typing_extensions import Unpack

BinaryQuantization: TypeAlias = tuple[Quantization, Quantization, Quantization]  # a, b, result.

_OPERATORS = _fields.enum_names(ops_pb2.BinaryOperator, "BINARY_OPERATOR_")


class Elementwise(Ops):
    """The ops that work element by element."""

    def map(
        self, x: Operand, *, name: str | None = None, **options: Unpack[PipelineOptions]
    ) -> Value:
        """Output stages on their own. Integers enter them as int32."""
        with self._builder.node(options.get("activation") or "map", name) as node:
            spec = _ops.run_pipeline(node.map, self._bind, x, Pipeline(**options))
            return self._builder.result(node, spec)

    def leaky_relu(self, x: Operand, slope: float = 0.01, *, name: str | None = None) -> Value:
        """The slope times x below 0, and x elsewhere."""
        return self.map(x, activation="leaky_relu", slope=slope, name=name)

    def relu(self, x: Operand, *, name: str | None = None) -> Value:
        """max(x, 0)."""
        return self.map(x, activation="relu", name=name)

    def relu6(self, x: Operand, *, name: str | None = None) -> Value:
        """min(max(x, 0), 6)."""
        return self.map(x, activation="relu6", name=name)

    def sigmoid(self, x: Operand, *, name: str | None = None) -> Value:
        """1 / (1 + exp(-x))."""
        return self.map(x, activation="sigmoid", name=name)

    def tanh(self, x: Operand, *, name: str | None = None) -> Value:
        """The hyperbolic tangent."""
        return self.map(x, activation="tanh", name=name)

    def gelu(self, x: Operand, *, name: str | None = None) -> Value:
        """GELU in its erf form."""
        return self.map(x, activation="gelu", name=name)

    def gelu_tanh(self, x: Operand, *, name: str | None = None) -> Value:
        """The tanh approximation of GELU."""
        return self.map(x, activation="gelu_tanh", name=name)

    def silu(self, x: Operand, *, name: str | None = None) -> Value:
        """SiLU: x * sigmoid(x)."""
        return self.map(x, activation="silu", name=name)

    def hard_swish(self, x: Operand, *, name: str | None = None) -> Value:
        """Hard swish: x * relu6(x + 3) / 6."""
        return self.map(x, activation="hard_swish", name=name)

    def clamp(
        self,
        x: Operand,
        low: float | None = None,
        high: float | None = None,
        *,
        name: str | None = None,
    ) -> Value:
        """min(max(x, low), high), in the type of x."""
        dtype = x.dtype if isinstance(x, Viewable) and x._spec.dtype in _dtypes.EIGHT_BIT else None
        return self.map(x, clamp=(low, high), out_dtype=dtype, name=name)

    def cast(self, x: Operand, dtype: npt.DTypeLike, *, name: str | None = None) -> Value:
        """Floats as other floats; integers as floats, or saturated to other integers."""
        return self.map(x, out_dtype=dtype, name=name)

    def add(
        self,
        a: Operand,
        b: Operand,
        *,
        quantization: BinaryQuantization | None = None,
        name: str | None = None,
    ) -> Value:
        """The broadcast sum. 8-bit operands need the `quantization` of a, b and the result."""
        return self._binary("add", name, a, b, quantization)

    def subtract(
        self,
        a: Operand,
        b: Operand,
        *,
        quantization: BinaryQuantization | None = None,
        name: str | None = None,
    ) -> Value:
        """The broadcast difference."""
        return self._binary("subtract", name, a, b, quantization)

    def multiply(
        self,
        a: Operand,
        b: Operand,
        *,
        quantization: BinaryQuantization | None = None,
        name: str | None = None,
    ) -> Value:
        """The broadcast product, element by element."""
        return self._binary("multiply", name, a, b, quantization)

    def divide(
        self,
        a: Operand,
        b: Operand,
        *,
        quantization: BinaryQuantization | None = None,
        name: str | None = None,
    ) -> Value:
        """The broadcast quotient."""
        return self._binary("divide", name, a, b, quantization)

    def _binary(
        self,
        kind: str,
        name: str | None,
        a: Operand,
        b: Operand,
        quantization: BinaryQuantization | None,
    ) -> Value:
        with self._builder.node(kind, name) as node:
            op = node.binary
            op.op = _OPERATORS[kind]
            left = self._bind(op.a, "a", typed_like(b, a) if isinstance(b, Viewable) else a)
            right = self._bind(op.b, "b", typed_like(a, b) if isinstance(a, Viewable) else b)
            dtype = _dtypes.promote(left.dtype, right.dtype)
            if quantization is not None:
                fields = (op.a_quantization, op.b_quantization, op.result_quantization)
                write_quantizations(fields, quantization)
                dtype = left.dtype
            spec = Spec(dtype, _shapes.broadcast(left.shape, right.shape))
            return self._builder.result(node, spec)
