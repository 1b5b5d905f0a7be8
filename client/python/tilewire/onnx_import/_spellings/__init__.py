"""Recognizes what exporters spell out in several nodes. Importing a family adds its spellings."""

from tilewire.onnx_import._spellings import (
    activations,
    attention,
    masks,
    norms,
    rotary,
    softmax,
    views,
)
from tilewire.onnx_import._spellings.table import recognize

__all__ = ["activations", "attention", "masks", "norms", "recognize", "rotary", "softmax", "views"]
