"""Builds one-op int8 .tflite models from the schema that LiteRT ships, and runs them."""

from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

KERNELS = {
    "reference": OpResolverType.BUILTIN_REF,
    "optimized": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    "xnnpack": OpResolverType.BUILTIN,
}


@dataclass
class Layer:
    """A convolution with SAME padding, scales for each channel and a fused ReLU6."""

    x: np.ndarray  # [batch, height, width, channels]
    w: np.ndarray  # [out, height, width, in], or [1, height, width, out] if depthwise
    bias: np.ndarray
    x_scale: float
    x_zero_point: int
    w_scales: np.ndarray
    y_scale: float
    y_zero_point: int
    stride: int
    depthwise: bool


def _make(kind, **fields):
    table = kind()
    for name, value in fields.items():
        assert hasattr(table, name), name
        setattr(table, name, value)
    return table


def _tensor(shape, dtype, buffer, scales, zero_point=0, axis=0):
    scales = np.atleast_1d(scales).astype(np.float32)
    quantization = _make(
        schema.QuantizationParametersT,
        scale=scales,
        zeroPoint=np.full(len(scales), zero_point, np.int64),
        quantizedDimension=axis,
    )
    return _make(
        schema.TensorT, shape=list(shape), type=dtype, buffer=buffer, quantization=quantization
    )


def _operator(layer):
    window = {
        "padding": schema.Padding.SAME,
        "strideH": layer.stride,
        "strideW": layer.stride,
        "fusedActivationFunction": schema.ActivationFunctionType.RELU6,
    }
    if layer.depthwise:
        multiplier = len(layer.bias) // layer.x.shape[-1]
        code, kind = (
            schema.BuiltinOperator.DEPTHWISE_CONV_2D,
            schema.BuiltinOptions.DepthwiseConv2DOptions,
        )
        options = _make(schema.DepthwiseConv2DOptionsT, depthMultiplier=multiplier, **window)
    else:
        code, kind = schema.BuiltinOperator.CONV_2D, schema.BuiltinOptions.Conv2DOptions
        options = _make(schema.Conv2DOptionsT, **window)
    return (
        _make(schema.OperatorCodeT, builtinCode=code, deprecatedBuiltinCode=code, version=3),
        _make(
            schema.OperatorT,
            inputs=[0, 1, 2],
            outputs=[3],
            builtinOptionsType=kind,
            builtinOptions=options,
        ),
    )


def _model(layer):
    int8, int32 = schema.TensorType.INT8, schema.TensorType.INT32
    batch, height, width, _ = layer.x.shape
    y_shape = (batch, -(-height // layer.stride), -(-width // layer.stride), len(layer.bias))
    tensors = [
        _tensor(layer.x.shape, int8, 0, layer.x_scale, layer.x_zero_point),
        _tensor(layer.w.shape, int8, 1, layer.w_scales, axis=3 if layer.depthwise else 0),
        _tensor(layer.bias.shape, int32, 2, layer.w_scales * layer.x_scale),
        _tensor(y_shape, int8, 0, layer.y_scale, layer.y_zero_point),
    ]
    code, operator = _operator(layer)
    graph = _make(schema.SubGraphT, tensors=tensors, inputs=[0], outputs=[3], operators=[operator])
    constants = [
        _make(schema.BufferT, data=a.ravel().view(np.uint8)) for a in (layer.w, layer.bias)
    ]
    buffers = [schema.BufferT(), *constants]
    model = _make(
        schema.ModelT, version=3, operatorCodes=[code], subgraphs=[graph], buffers=buffers
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def run(layer, kernels):
    """The layer's result from one of LiteRT's families of kernels."""
    interpreter = Interpreter(
        model_content=_model(layer), experimental_op_resolver_type=KERNELS[kernels], num_threads=1
    )
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, layer.x)
    interpreter.invoke()
    return interpreter.get_tensor(3)
