"""Turns ONNX models into programs. `Client.load_onnx` is the way in."""

try:
    import onnx as _onnx  # noqa: F401
except ImportError as error:
    raise ImportError("ONNX models need the onnx package: pip install onnx") from error

from tilewire.onnx_import._program import OnnxProgram, convert, load
from tilewire.onnx_import._reading import ModelSource

__all__ = ["ModelSource", "OnnxProgram", "convert", "load"]
