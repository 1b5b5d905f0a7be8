from tilewire.v1 import ops_pb2 as _ops_pb2
from tilewire.v1 import tensor_pb2 as _tensor_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Input(_message.Message):
    __slots__ = ["axis_names", "dtype", "name", "shape"]
    AXIS_NAMES_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    axis_names: _containers.RepeatedScalarFieldContainer[str]
    dtype: _tensor_pb2.Dtype
    name: str
    shape: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, name: _Optional[str] = ..., dtype: _Optional[_Union[_tensor_pb2.Dtype, str]] = ..., shape: _Optional[_Iterable[int]] = ..., axis_names: _Optional[_Iterable[str]] = ...) -> None: ...

class Node(_message.Message):
    __slots__ = ["binary", "concat", "conv", "conv_transpose", "dequantize", "layer_norm", "map", "materialize", "matmul", "more_outputs", "name", "named", "pack", "pool", "quantize", "requantize", "softmax", "top_k", "unpack"]
    BINARY_FIELD_NUMBER: _ClassVar[int]
    CONCAT_FIELD_NUMBER: _ClassVar[int]
    CONV_FIELD_NUMBER: _ClassVar[int]
    CONV_TRANSPOSE_FIELD_NUMBER: _ClassVar[int]
    DEQUANTIZE_FIELD_NUMBER: _ClassVar[int]
    LAYER_NORM_FIELD_NUMBER: _ClassVar[int]
    MAP_FIELD_NUMBER: _ClassVar[int]
    MATERIALIZE_FIELD_NUMBER: _ClassVar[int]
    MATMUL_FIELD_NUMBER: _ClassVar[int]
    MORE_OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    NAMED_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PACK_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    QUANTIZE_FIELD_NUMBER: _ClassVar[int]
    REQUANTIZE_FIELD_NUMBER: _ClassVar[int]
    SOFTMAX_FIELD_NUMBER: _ClassVar[int]
    TOP_K_FIELD_NUMBER: _ClassVar[int]
    UNPACK_FIELD_NUMBER: _ClassVar[int]
    binary: _ops_pb2.Binary
    concat: _ops_pb2.Concat
    conv: _ops_pb2.ConvRequest
    conv_transpose: _ops_pb2.ConvTranspose
    dequantize: _ops_pb2.DequantizeRequest
    layer_norm: _ops_pb2.LayerNorm
    map: _ops_pb2.Map
    materialize: _ops_pb2.MaterializeRequest
    matmul: _ops_pb2.MatMulRequest
    more_outputs: _containers.RepeatedScalarFieldContainer[str]
    name: str
    named: _ops_pb2.NamedOp
    pack: _ops_pb2.PackRequest
    pool: _ops_pb2.Pool
    quantize: _ops_pb2.QuantizeRequest
    requantize: _ops_pb2.RequantizeRequest
    softmax: _ops_pb2.Softmax
    top_k: _ops_pb2.TopK
    unpack: _ops_pb2.UnpackRequest
    def __init__(self, name: _Optional[str] = ..., more_outputs: _Optional[_Iterable[str]] = ..., matmul: _Optional[_Union[_ops_pb2.MatMulRequest, _Mapping]] = ..., conv: _Optional[_Union[_ops_pb2.ConvRequest, _Mapping]] = ..., pack: _Optional[_Union[_ops_pb2.PackRequest, _Mapping]] = ..., unpack: _Optional[_Union[_ops_pb2.UnpackRequest, _Mapping]] = ..., materialize: _Optional[_Union[_ops_pb2.MaterializeRequest, _Mapping]] = ..., quantize: _Optional[_Union[_ops_pb2.QuantizeRequest, _Mapping]] = ..., dequantize: _Optional[_Union[_ops_pb2.DequantizeRequest, _Mapping]] = ..., requantize: _Optional[_Union[_ops_pb2.RequantizeRequest, _Mapping]] = ..., conv_transpose: _Optional[_Union[_ops_pb2.ConvTranspose, _Mapping]] = ..., binary: _Optional[_Union[_ops_pb2.Binary, _Mapping]] = ..., map: _Optional[_Union[_ops_pb2.Map, _Mapping]] = ..., pool: _Optional[_Union[_ops_pb2.Pool, _Mapping]] = ..., concat: _Optional[_Union[_ops_pb2.Concat, _Mapping]] = ..., softmax: _Optional[_Union[_ops_pb2.Softmax, _Mapping]] = ..., layer_norm: _Optional[_Union[_ops_pb2.LayerNorm, _Mapping]] = ..., top_k: _Optional[_Union[_ops_pb2.TopK, _Mapping]] = ..., named: _Optional[_Union[_ops_pb2.NamedOp, _Mapping]] = ...) -> None: ...

class Output(_message.Message):
    __slots__ = ["name", "value"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    name: str
    value: _tensor_pb2.Tensor
    def __init__(self, name: _Optional[str] = ..., value: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ...) -> None: ...

class Program(_message.Message):
    __slots__ = ["inputs", "math", "nodes", "outputs"]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    MATH_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    inputs: _containers.RepeatedCompositeFieldContainer[Input]
    math: _ops_pb2.Math
    nodes: _containers.RepeatedCompositeFieldContainer[Node]
    outputs: _containers.RepeatedCompositeFieldContainer[Output]
    def __init__(self, inputs: _Optional[_Iterable[_Union[Input, _Mapping]]] = ..., nodes: _Optional[_Iterable[_Union[Node, _Mapping]]] = ..., outputs: _Optional[_Iterable[_Union[Output, _Mapping]]] = ..., math: _Optional[_Union[_ops_pb2.Math, str]] = ...) -> None: ...

class SavedProgram(_message.Message):
    __slots__ = ["outputs", "program", "program_checksum", "tensors", "version"]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    PROGRAM_CHECKSUM_FIELD_NUMBER: _ClassVar[int]
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    TENSORS_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    outputs: _containers.RepeatedCompositeFieldContainer[Input]
    program: Program
    program_checksum: str
    tensors: _containers.RepeatedCompositeFieldContainer[_tensor_pb2.Tensor]
    version: int
    def __init__(self, version: _Optional[int] = ..., program: _Optional[_Union[Program, _Mapping]] = ..., tensors: _Optional[_Iterable[_Union[_tensor_pb2.Tensor, _Mapping]]] = ..., program_checksum: _Optional[str] = ..., outputs: _Optional[_Iterable[_Union[Input, _Mapping]]] = ...) -> None: ...
