"""ONNX Runtime's tools, each of which makes a model's file from another."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

from model_zoo.catalog import Arrays, Network
from model_zoo.environments import run_module

_CALIBRATION_CALLS = 8


class _Samples(quantization.CalibrationDataReader):
    def __init__(self, network: Network) -> None:
        rng = np.random.default_rng(0)
        self._calls = (network.sample(rng) for _ in range(_CALIBRATION_CALLS))

    def get_next(self) -> Arrays | None:
        return next(self._calls, None)


def _without_shapes(source: Path) -> onnx.ModelProto:
    """The quantizer transposes weights, and then trips over the shapes that dynamo noted."""
    model = onnx.load(source)
    del model.graph.value_info[:]
    return model


def _static_int8(network: Network, source: Path, target: Path) -> None:
    """QDQ, with uint8 activations and int8 weights that have a scale for each channel."""
    quantization.quantize_static(
        _without_shapes(source),
        target,
        _Samples(network),
        activation_type=quantization.QuantType.QUInt8,
        per_channel=True,
    )


def _dynamic_int8(_: Network, source: Path, target: Path) -> None:
    options = {"DefaultTensorType": onnx.TensorProto.FLOAT}  # That of the fused ops' results.
    quantization.quantize_dynamic(_without_shapes(source), target, extra_options=options)


def _float16(_: Network, source: Path, target: Path) -> None:
    """The inputs and outputs keep their types."""
    from onnxruntime.transformers.onnx_model import OnnxModel

    model = OnnxModel(onnx.load(source))
    model.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=True)
    model.save_model_to_file(str(target))


def _optimized(network: Network, source: Path, target: Path) -> None:
    """With the fused ops of the transformer optimizer."""
    family = "gpt2" if "gpt2" in network.source else "bert"
    files = "--input", source, "--output", target
    run_module("pytorch", "onnxruntime.transformers.optimizer", *files, "--model_type", family)


TOOLS: dict[str, Callable[[Network, Path, Path], None]] = {
    "static-int8": _static_int8,
    "dynamic-int8": _dynamic_int8,
    "float16": _float16,
    "optimized": _optimized,
}
