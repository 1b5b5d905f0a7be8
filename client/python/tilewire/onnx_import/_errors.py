"""How an import stops: with an error that names the part at fault, or for want of lengths."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tilewire.errors import Error, invalid


class NeedsShapesError(Exception):
    """The graph cannot be built until the lengths of its inputs are known."""


@contextmanager
def blaming(part: str) -> Iterator[None]:
    """Reports whatever goes wrong as a fault of that part of the model.

    NumPy and the onnx package answer a malformed model with exceptions of every kind.
    """
    try:
        yield
    except NeedsShapesError:
        raise
    except Error as error:
        raise invalid(f"{part}: {error.message}") from None
    except Exception as error:
        raise invalid(f"{part}: {type(error).__name__}: {error}") from error
