"""GELU, SiLU and hard swish, which then join the product before them."""

from __future__ import annotations

import math

from tilewire.onnx_import._data import Tensor
from tilewire.onnx_import._spellings.patterns import Number, Op, Operand, Pattern, Product
from tilewire.onnx_import._spellings.table import Match, is_real, spelling

_X = Operand("x", is_real)
_CUBIC = 0.044715
_SLOPE = math.sqrt(2 / math.pi)


def _gated(curve: Pattern) -> Pattern:
    """x * (1 + curve) / 2."""
    halved = Op("Add", Product(curve, times=0.5), Number(0.5))
    return Product(_X, Op("Add", curve, Number(1)), times=0.5) | Product(_X, halved)


@spelling(_gated(Op("Erf", Product(_X, times=math.sqrt(0.5)))))
def _gelu(match: Match) -> Tensor:
    return match.ops.gelu(match["x"])


_POLYNOMIAL = (
    Product(Op("Add", _X, Product(_X, _X, _X, times=_CUBIC)), times=_SLOPE)
    | Product(_X, Op("Add", Number(1), Product(_X, _X, times=_CUBIC)), times=_SLOPE)
    | Product(_X, Op("Add", Product(times=_SLOPE), Product(_X, _X, times=_SLOPE * _CUBIC)))
)


@spelling(_gated(Op("Tanh", _POLYNOMIAL)))
def _gelu_tanh(match: Match) -> Tensor:
    return match.ops.gelu_tanh(match["x"])


@spelling(
    Product(_X, Op("Sigmoid", _X))
    | Product(_X, over=[Op("Add", Number(1), Op("Exp", Op("Neg", _X)))])
)
def _silu(match: Match) -> Tensor:
    return match.ops.silu(match["x"])


_SHIFTED = Op("Add", _X, Number(3))
_RELU6 = Op("Clip", _SHIFTED, Number(0), Number(6)) | Op("Clip", _SHIFTED, min=0, max=6)


@spelling(
    Product(_X, Op("HardSigmoid", _X, alpha=1 / 6, beta=0.5)) | Product(_X, _RELU6, times=1 / 6)
)
def _hard_swish(match: Match) -> Tensor:
    return match.ops.hard_swish(match["x"])
