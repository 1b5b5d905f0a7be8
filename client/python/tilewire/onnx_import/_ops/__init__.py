"""The rule of every supported op, by family. Importing a family adds its rules to `RULES`."""

from tilewire.onnx_import._ops import (
    attention,
    elementwise,
    fused,
    fused_attention,
    generators,
    indexing,
    inlined,
    layers,
    logic,
    movement,
    normalization,
    packed,
    quantize,
    quantized,
    reductions,
    resize,
    shapes,
)

__all__ = [
    "attention",
    "elementwise",
    "fused",
    "fused_attention",
    "generators",
    "indexing",
    "inlined",
    "layers",
    "logic",
    "movement",
    "normalization",
    "packed",
    "quantize",
    "quantized",
    "reductions",
    "resize",
    "shapes",
]

inlined.add_defined_ops()
