"""The rule of every supported op, by family. Importing a family adds its rules to `RULES`."""

from tilewire.onnx_import._ops import (
    elementwise,
    layers,
    movement,
    normalization,
    quantized,
    reductions,
    shapes,
)

__all__ = [
    "elementwise",
    "layers",
    "movement",
    "normalization",
    "quantized",
    "reductions",
    "shapes",
]
