"""The shapes of gathers, resize, einsum and attention. None says that operands do not fit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from tilewire._lengths import Length
from tilewire._shapes import Extent, Shape, broadcast, with_length

_LARGEST_SCALE = 1 << 48
_SIMPLE_DENOMINATOR = 1000


def gather(x: Shape | None, indices: Shape | None, axis: int) -> Shape | None:
    """The axes of the indices take the place of one axis of x."""
    if x is None or indices is None or not -len(x) <= axis < len(x):
        return None
    axis %= len(x)
    return (*x[:axis], *indices, *x[axis + 1 :])


def gather_nd(x: Shape | None, indices: Shape | None, batch_axes: int) -> Shape | None:
    """Each list of coordinates gives the axes of x that come after those it addresses."""
    if x is None or not indices or not isinstance(depth := indices[-1], int):
        return None
    if not 0 <= batch_axes < len(indices) or batch_axes + depth > len(x):
        return None
    return (*indices[:-1], *x[batch_axes + depth :])


def resize(x: Shape | None, axes: Sequence[int], sizes: Sequence[Extent]) -> Shape | None:
    """Each of the axes takes its size."""
    if len(sizes) != len(axes):
        return None
    for axis, size in zip(axes, sizes, strict=True):
        x = with_length(x, axis, size)
    return x


def scaled_sizes(
    x: Shape | None, axes: Sequence[int], scales: Sequence[float]
) -> tuple[list[Extent], bool]:
    """The sizes that scales give, none if they do not fit, and whether the server must be told.

    The server rounds length * scale to float32, which a formula cannot. So a named length is
    multiplied by the fraction that its scale stands for, such as 7 / 10, and the server is told.
    """
    if x is None or len(scales) != len(axes) or not all(-len(x) <= axis < len(x) for axis in axes):
        return [], False
    if not all(0 < scale < _LARGEST_SCALE for scale in scales):
        return [], False
    can_tell = all(x[axis] is not None for axis in axes)
    sizes: list[Extent] = []
    must_tell = False
    for axis, scale in zip(axes, np.array(scales, np.float32), strict=True):
        length, exact = x[axis], Fraction(float(scale))
        may_round = exact.denominator > _SIMPLE_DENOMINATOR
        if isinstance(length, int):
            sizes.append(length if scale == 1 else int(np.float32(length) * scale))
        elif length is None or (may_round and not can_tell):
            sizes.append(None)
        else:
            simple = exact.limit_denominator(_SIMPLE_DENOMINATOR)
            meant = simple if np.float32(float(simple)) == scale else exact
            sizes.append(length * meant.numerator // meant.denominator)
            must_tell |= may_round
    return sizes, must_tell


def einsum(equation: str, operands: Sequence[Shape | None]) -> Shape | None:
    """Axes of one letter broadcast, and so do those that an ellipsis stands for."""
    inputs, arrow, output = equation.replace(" ", "").replace("...", ".").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(operands):
        return None
    axes: dict[str, Shape | None] = {".": ()}
    for term, shape in zip(terms, operands, strict=True):
        if shape is None or (labelled := _label(term, shape)) is None:
            return None
        for label, lengths in labelled:
            axes[label] = broadcast(axes.get(label, ()), lengths)
    if not arrow:
        output = "." + "".join(
            sorted(c for c, n in Counter(inputs).items() if n == 1 and c.isalpha())
        )
    if None in axes.values() or not axes.keys() >= set(output):
        return None
    return tuple(length for label in output for length in axes[label] or ())


def _label(term: str, shape: Shape) -> list[tuple[str, Shape]] | None:
    """The axes that each letter of an operand's term stands for. A dot is the ellipsis."""
    before, dot, after = term.partition(".")
    end = len(shape) - len(after)
    if end < len(before) or (end > len(before) and not dot):
        return None
    letters = zip(before + after, shape[: len(before)] + shape[end:], strict=True)
    return [(".", shape[len(before) : end]), *((letter, (n,)) for letter, n in letters)]


def attention(q: Shape | None, k: Shape | None, v: Shape | None) -> Shape | None:
    """The leading axes broadcast, except that there may be several query heads for a key head."""
    if q is None or k is None or v is None or min(len(q), len(k), len(v)) < 2:
        return None
    if (shared := broadcast(k[:-2], v[:-2])) is None:
        return None
    if len(q) > 2 and shared:
        batch = broadcast(q[:-3], shared[:-1])
        leading = None if batch is None else (*batch, _heads(q[-3], shared[-1]))
    else:
        leading = broadcast(q[:-2], shared)
    return None if leading is None else (*leading, q[-2], v[-1])


def _heads(of_queries: Extent, of_keys: Extent) -> Extent:
    if of_queries == 1:
        return of_keys
    if isinstance(of_queries, int) or of_keys == 1:
        return of_queries
    return None if of_queries is None or of_keys is None else Length.max(of_queries, of_keys)
