"""Works out the ops that a model applies to its open lengths, as formulas of their names.

Each element is a number, a `Length` or a `Ratio`. A truth value is a length that is 0 or 1. What
has no formula, such as a root, is left to the server.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from tilewire._arrays import Array
from tilewire._lengths import Length
from tilewire.onnx_import._data import Ratio, has_open_lengths, lengths_array, type_of
from tilewire.onnx_import._model import Node, numpy_type

Whole: TypeAlias = int | Length

_MOST_ELEMENTS = 64  # More than any shape has.
_FINEST_STEP = 256  # A float32 holds the multiples of 1/256 exactly, up to 65,536.


class _NoFormulaError(Exception):
    pass


def formulas_for(node: Node, operands: Sequence[Any], dtype: np.dtype[Any] | None) -> Array | None:
    """The result of a node that reads open lengths and constants, if it has formulas."""
    if not any(map(has_open_lengths, operands)) or "axis" in node.attributes:
        return None
    if node.op == "Clip":
        return None if node.attributes else _clipped(node, operands, dtype)
    if not all(isinstance(x, np.ndarray) and x.size <= _MOST_ELEMENTS for x in operands):
        return None
    if node.op == "Cast":
        dtype = numpy_type(node.attributes["to"])
    elif node.op in (*_TESTS, "And", "Or", "Xor"):
        dtype = np.dtype(bool)
    if dtype is None or dtype.name not in ("bool", "int32", "int64", "float32", "float64"):
        return None
    if any(n is None for x in operands for n in x.flat):
        return None
    try:
        return lengths_array(_elements(node, operands, dtype), dtype)
    except _NoFormulaError:
        return None


def _clipped(node: Node, operands: Sequence[Any], dtype: np.dtype[Any] | None) -> Array | None:
    x: Array | None = operands[0]
    for op, bound in zip(("Max", "Min"), operands[1:], strict=False):
        if bound is not None:
            x = formulas_for(replace(node, op=op), [x, bound], dtype)
    return x if isinstance(x, np.ndarray) else None


def _elements(node: Node, operands: Sequence[Array], dtype: np.dtype[Any]) -> Any:
    if node.op in _REDUCTIONS and operands[0].ndim == 1 and len(operands) == 1:
        if type_of(operands[0]).kind != "i" or node.attributes.get("noop_with_empty_axes"):
            raise _NoFormulaError
        total = functools.reduce(_REDUCTIONS[node.op], operands[0])
        return [total] if node.attributes.get("keepdims", 1) else total
    if node.op in ("Cast", "CastLike"):
        function, operands = _CASTS[dtype.kind], operands[:1]
    elif node.op == "Mod" and node.attributes.get("fmod"):
        function = None
    else:
        is_float = any(type_of(x).kind == "f" for x in operands)
        function = (_ON_FLOATS if is_float else _ON_INTEGERS).get(node.op)
    if function and node.op in ("Max", "Min"):  # They take any number of operands.
        return functools.reduce(np.frompyfunc(function, 2, 1), map(_objects, operands))
    if function is None:
        raise _NoFormulaError
    return np.frompyfunc(function, len(operands), 1)(*map(_objects, operands))


def _objects(x: Array) -> Array:
    return np.asarray(x, object)


def _magnitude(n: Whole) -> Whole:
    return Length.max(n, -n)


def _is_positive(n: Whole) -> Whole:
    return 1 if Length.max(n, 1) == n else Length.min(Length.max(n, 0), 1)


def _is_not_zero(n: Whole) -> Whole:
    return _is_positive(n) + _is_positive(-n)


def _truncated(a: Whole, b: Whole) -> Whole:
    """ONNX's integer division rounds towards zero, and a formula's rounds down."""
    if b == 0 or _magnitude(b) not in (b, -b):
        raise _NoFormulaError
    if _magnitude(b) != b:
        a, b = -a, -b
    return Length.max(a, 0) // b - Length.max(-a, 0) // b


def _chosen(is_first: Whole, a: Whole, b: Whole) -> Whole:
    """The maximum changes nothing, but shows what the result is at least."""
    return Length.max(is_first * (a - b) + b, Length.min(a, b))


def _power(base: Whole, exponent: Whole) -> Whole:
    if isinstance(exponent, Length) or exponent not in range(4):
        raise _NoFormulaError
    return functools.reduce(operator.mul, [base] * exponent, 1)


_TESTS: dict[str, Callable[..., Whole]] = {
    "Equal": lambda a, b: 1 - _is_not_zero(a - b),
    "Greater": lambda a, b: _is_positive(a - b),
    "GreaterOrEqual": lambda a, b: _is_positive(a - b + 1),
    "Less": lambda a, b: _is_positive(b - a),
    "LessOrEqual": lambda a, b: _is_positive(b - a + 1),
}
_ON_INTEGERS: dict[str, Callable[..., Whole]] = {
    **_TESTS,
    "Abs": _magnitude,
    "Add": operator.add,
    "And": Length.min,
    "Div": _truncated,
    "Max": Length.max,
    "Min": Length.min,
    "Mod": operator.mod,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Not": lambda a: 1 - a,
    "Or": Length.max,
    "Pow": _power,
    "Sign": lambda a: _is_positive(a) - _is_positive(-a),
    "Sub": operator.sub,
    "Where": _chosen,
    "Xor": lambda a, b: _magnitude(a - b),
}
_REDUCTIONS = {
    f"Reduce{kind}": _ON_INTEGERS[op]
    for kind, op in {"Max": "Max", "Min": "Min", "Prod": "Mul", "Sum": "Add"}.items()
}


def _parts(x: Whole | float | Ratio) -> tuple[Whole, int]:
    """The numerator and the denominator."""
    if isinstance(x, Ratio):
        return x.numerator, x.denominator
    if isinstance(x, float) and not math.isfinite(x):
        raise _NoFormulaError
    return x.as_integer_ratio() if isinstance(x, float) else (x, 1)


def _ratio(numerator: Whole, denominator: Whole) -> Whole | float | Ratio:
    if isinstance(denominator, Length) or denominator <= 0:
        raise _NoFormulaError
    if isinstance(numerator, int):
        return numerator / denominator
    while denominator % 2 == 0 and numerator // 2 * 2 == numerator:
        numerator, denominator = numerator // 2, denominator // 2
    return numerator if denominator == 1 else Ratio(numerator, denominator)


def _exactly(function: Callable[..., tuple[Whole, Whole]]) -> Callable[..., Any]:
    """A function of the parts of floats, for those operands that no rounding has touched."""

    def on_floats(*operands: Any) -> Any:
        parts = [_parts(x) for x in operands]
        if any(_FINEST_STEP % denominator for _, denominator in parts):
            raise _NoFormulaError
        return _ratio(*function(*(n for pair in parts for n in pair)))

    return on_floats


# A rounded quotient of integers lies between the same two integers as the exact one.
_ON_FLOATS: dict[str, Callable[..., Any]] = {
    "Add": _exactly(lambda a, m, b, n: (a * n + b * m, m * n)),
    "Ceil": lambda x: -(-_parts(x)[0] // _parts(x)[1]),
    "Div": _exactly(lambda a, m, b, n: (a * n, b * m)),
    "Floor": lambda x: operator.floordiv(*_parts(x)),
    "Max": _exactly(lambda a, m, b, n: (Length.max(a * n, b * m), m * n)),
    "Min": _exactly(lambda a, m, b, n: (Length.min(a * n, b * m), m * n)),
    "Mul": _exactly(lambda a, m, b, n: (a * b, m * n)),
    "Neg": _exactly(lambda a, m: (-a, m)),
    "Sub": _exactly(lambda a, m, b, n: (a * n - b * m, m * n)),
}
_CASTS: dict[str, Callable[..., Any] | None] = {
    "b": lambda x: _is_not_zero(_parts(x)[0]),
    "f": _exactly(lambda a, m: (a, m)),
    "i": lambda x: _truncated(*_parts(x)),
}
