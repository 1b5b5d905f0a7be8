"""The rule of every supported op, by family. Importing a family adds its rules to `RULES`."""

from tilewire.onnx_import._ops import (
    elementwise,
    generators,
    indexing,
    layers,
    logic,
    movement,
    normalization,
    quantized,
    reductions,
    resize,
    shapes,
)

__all__ = [
    "elementwise",
    "generators",
    "indexing",
    "layers",
    "logic",
    "movement",
    "normalization",
    "quantized",
    "reductions",
    "resize",
    "shapes",
]
