from tilewire.v1 import tensor_pb2 as _tensor_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

ACTIVATION_GELU: Activation
ACTIVATION_GELU_TANH: Activation
ACTIVATION_HARD_SWISH: Activation
ACTIVATION_LEAKY_RELU: Activation
ACTIVATION_RELU: Activation
ACTIVATION_RELU6: Activation
ACTIVATION_SIGMOID: Activation
ACTIVATION_SILU: Activation
ACTIVATION_TANH: Activation
ACTIVATION_UNSPECIFIED: Activation
DESCRIPTOR: _descriptor.FileDescriptor
ROUNDING_DOUBLE: Rounding
ROUNDING_FLOAT: Rounding
ROUNDING_SINGLE: Rounding
ROUNDING_UNSPECIFIED: Rounding

class Stage(_message.Message):
    __slots__ = ["activate", "add", "bias", "cast", "clamp", "dequantize", "fixed_point_tanh", "integer_scale", "multiply", "quantize", "requantize", "scale", "where"]
    class Activate(_message.Message):
        __slots__ = ["function", "slope"]
        FUNCTION_FIELD_NUMBER: _ClassVar[int]
        SLOPE_FIELD_NUMBER: _ClassVar[int]
        function: Activation
        slope: float
        def __init__(self, function: _Optional[_Union[Activation, str]] = ..., slope: _Optional[float] = ...) -> None: ...
    class Add(_message.Message):
        __slots__ = ["beta", "values"]
        BETA_FIELD_NUMBER: _ClassVar[int]
        VALUES_FIELD_NUMBER: _ClassVar[int]
        beta: float
        values: _tensor_pb2.Tensor
        def __init__(self, values: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., beta: _Optional[float] = ...) -> None: ...
    class Bias(_message.Message):
        __slots__ = ["axis", "values"]
        AXIS_FIELD_NUMBER: _ClassVar[int]
        VALUES_FIELD_NUMBER: _ClassVar[int]
        axis: int
        values: _tensor_pb2.Tensor
        def __init__(self, values: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., axis: _Optional[int] = ...) -> None: ...
    class Cast(_message.Message):
        __slots__ = ["dtype", "truncate"]
        DTYPE_FIELD_NUMBER: _ClassVar[int]
        TRUNCATE_FIELD_NUMBER: _ClassVar[int]
        dtype: _tensor_pb2.Dtype
        truncate: bool
        def __init__(self, dtype: _Optional[_Union[_tensor_pb2.Dtype, str]] = ..., truncate: bool = ...) -> None: ...
    class Clamp(_message.Message):
        __slots__ = ["high", "low"]
        HIGH_FIELD_NUMBER: _ClassVar[int]
        LOW_FIELD_NUMBER: _ClassVar[int]
        high: float
        low: float
        def __init__(self, low: _Optional[float] = ..., high: _Optional[float] = ...) -> None: ...
    class Dequantize(_message.Message):
        __slots__ = ["axis", "scales", "scales_tensor"]
        AXIS_FIELD_NUMBER: _ClassVar[int]
        SCALES_FIELD_NUMBER: _ClassVar[int]
        SCALES_TENSOR_FIELD_NUMBER: _ClassVar[int]
        axis: int
        scales: _containers.RepeatedScalarFieldContainer[float]
        scales_tensor: _tensor_pb2.Tensor
        def __init__(self, scales: _Optional[_Iterable[float]] = ..., axis: _Optional[int] = ..., scales_tensor: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ...) -> None: ...
    class FixedPointTanh(_message.Message):
        __slots__ = ["amplitude", "zero"]
        AMPLITUDE_FIELD_NUMBER: _ClassVar[int]
        ZERO_FIELD_NUMBER: _ClassVar[int]
        amplitude: int
        zero: int
        def __init__(self, zero: _Optional[int] = ..., amplitude: _Optional[int] = ...) -> None: ...
    class IntegerScale(_message.Message):
        __slots__ = ["axis", "multipliers", "multipliers_tensor", "offsets", "offsets_tensor", "shift"]
        AXIS_FIELD_NUMBER: _ClassVar[int]
        MULTIPLIERS_FIELD_NUMBER: _ClassVar[int]
        MULTIPLIERS_TENSOR_FIELD_NUMBER: _ClassVar[int]
        OFFSETS_FIELD_NUMBER: _ClassVar[int]
        OFFSETS_TENSOR_FIELD_NUMBER: _ClassVar[int]
        SHIFT_FIELD_NUMBER: _ClassVar[int]
        axis: int
        multipliers: _containers.RepeatedScalarFieldContainer[int]
        multipliers_tensor: _tensor_pb2.Tensor
        offsets: _containers.RepeatedScalarFieldContainer[int]
        offsets_tensor: _tensor_pb2.Tensor
        shift: int
        def __init__(self, offsets: _Optional[_Iterable[int]] = ..., multipliers: _Optional[_Iterable[int]] = ..., shift: _Optional[int] = ..., axis: _Optional[int] = ..., offsets_tensor: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., multipliers_tensor: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ...) -> None: ...
    class Multiply(_message.Message):
        __slots__ = ["values"]
        VALUES_FIELD_NUMBER: _ClassVar[int]
        values: _tensor_pb2.Tensor
        def __init__(self, values: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ...) -> None: ...
    class Quantize(_message.Message):
        __slots__ = ["scale", "zero_point"]
        SCALE_FIELD_NUMBER: _ClassVar[int]
        ZERO_POINT_FIELD_NUMBER: _ClassVar[int]
        scale: float
        zero_point: int
        def __init__(self, scale: _Optional[float] = ..., zero_point: _Optional[int] = ...) -> None: ...
    class Requantize(_message.Message):
        __slots__ = ["axis", "exponents", "exponents_tensor", "multipliers", "multipliers_tensor", "rounding", "scales", "scales_tensor", "zero_point"]
        AXIS_FIELD_NUMBER: _ClassVar[int]
        EXPONENTS_FIELD_NUMBER: _ClassVar[int]
        EXPONENTS_TENSOR_FIELD_NUMBER: _ClassVar[int]
        MULTIPLIERS_FIELD_NUMBER: _ClassVar[int]
        MULTIPLIERS_TENSOR_FIELD_NUMBER: _ClassVar[int]
        ROUNDING_FIELD_NUMBER: _ClassVar[int]
        SCALES_FIELD_NUMBER: _ClassVar[int]
        SCALES_TENSOR_FIELD_NUMBER: _ClassVar[int]
        ZERO_POINT_FIELD_NUMBER: _ClassVar[int]
        axis: int
        exponents: _containers.RepeatedScalarFieldContainer[int]
        exponents_tensor: _tensor_pb2.Tensor
        multipliers: _containers.RepeatedScalarFieldContainer[int]
        multipliers_tensor: _tensor_pb2.Tensor
        rounding: Rounding
        scales: _containers.RepeatedScalarFieldContainer[float]
        scales_tensor: _tensor_pb2.Tensor
        zero_point: int
        def __init__(self, scales: _Optional[_Iterable[float]] = ..., multipliers: _Optional[_Iterable[int]] = ..., exponents: _Optional[_Iterable[int]] = ..., zero_point: _Optional[int] = ..., rounding: _Optional[_Union[Rounding, str]] = ..., axis: _Optional[int] = ..., scales_tensor: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., multipliers_tensor: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., exponents_tensor: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ...) -> None: ...
    class Scale(_message.Message):
        __slots__ = ["alpha"]
        ALPHA_FIELD_NUMBER: _ClassVar[int]
        alpha: float
        def __init__(self, alpha: _Optional[float] = ...) -> None: ...
    class Where(_message.Message):
        __slots__ = ["condition", "invert", "otherwise"]
        CONDITION_FIELD_NUMBER: _ClassVar[int]
        INVERT_FIELD_NUMBER: _ClassVar[int]
        OTHERWISE_FIELD_NUMBER: _ClassVar[int]
        condition: _tensor_pb2.Tensor
        invert: bool
        otherwise: _tensor_pb2.Tensor
        def __init__(self, condition: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., otherwise: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., invert: bool = ...) -> None: ...
    ACTIVATE_FIELD_NUMBER: _ClassVar[int]
    ADD_FIELD_NUMBER: _ClassVar[int]
    BIAS_FIELD_NUMBER: _ClassVar[int]
    CAST_FIELD_NUMBER: _ClassVar[int]
    CLAMP_FIELD_NUMBER: _ClassVar[int]
    DEQUANTIZE_FIELD_NUMBER: _ClassVar[int]
    FIXED_POINT_TANH_FIELD_NUMBER: _ClassVar[int]
    INTEGER_SCALE_FIELD_NUMBER: _ClassVar[int]
    MULTIPLY_FIELD_NUMBER: _ClassVar[int]
    QUANTIZE_FIELD_NUMBER: _ClassVar[int]
    REQUANTIZE_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    WHERE_FIELD_NUMBER: _ClassVar[int]
    activate: Stage.Activate
    add: Stage.Add
    bias: Stage.Bias
    cast: Stage.Cast
    clamp: Stage.Clamp
    dequantize: Stage.Dequantize
    fixed_point_tanh: Stage.FixedPointTanh
    integer_scale: Stage.IntegerScale
    multiply: Stage.Multiply
    quantize: Stage.Quantize
    requantize: Stage.Requantize
    scale: Stage.Scale
    where: Stage.Where
    def __init__(self, scale: _Optional[_Union[Stage.Scale, _Mapping]] = ..., bias: _Optional[_Union[Stage.Bias, _Mapping]] = ..., add: _Optional[_Union[Stage.Add, _Mapping]] = ..., activate: _Optional[_Union[Stage.Activate, _Mapping]] = ..., clamp: _Optional[_Union[Stage.Clamp, _Mapping]] = ..., requantize: _Optional[_Union[Stage.Requantize, _Mapping]] = ..., integer_scale: _Optional[_Union[Stage.IntegerScale, _Mapping]] = ..., fixed_point_tanh: _Optional[_Union[Stage.FixedPointTanh, _Mapping]] = ..., dequantize: _Optional[_Union[Stage.Dequantize, _Mapping]] = ..., quantize: _Optional[_Union[Stage.Quantize, _Mapping]] = ..., cast: _Optional[_Union[Stage.Cast, _Mapping]] = ..., multiply: _Optional[_Union[Stage.Multiply, _Mapping]] = ..., where: _Optional[_Union[Stage.Where, _Mapping]] = ...) -> None: ...

class Activation(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class Rounding(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []
