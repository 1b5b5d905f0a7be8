from tilewire.v1 import output_pb2 as _output_pb2
from tilewire.v1 import tensor_pb2 as _tensor_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

AUTO_PAD_SAME_LOWER: AutoPad
AUTO_PAD_SAME_UPPER: AutoPad
AUTO_PAD_UNSPECIFIED: AutoPad
BINARY_OPERATOR_ADD: BinaryOperator
BINARY_OPERATOR_DIVIDE: BinaryOperator
BINARY_OPERATOR_MULTIPLY: BinaryOperator
BINARY_OPERATOR_SUBTRACT: BinaryOperator
BINARY_OPERATOR_UNSPECIFIED: BinaryOperator
DESCRIPTOR: _descriptor.FileDescriptor
MATH_FAST: Math
MATH_STRICT: Math
MATH_UNSPECIFIED: Math
REDUCTION_AVERAGE: Reduction
REDUCTION_MAX: Reduction
REDUCTION_UNSPECIFIED: Reduction

class Argument(_message.Message):
    __slots__ = ["dtype", "flag", "formula", "formulas", "integer", "integers", "name", "real", "reals", "tensor", "text"]
    class Formulas(_message.Message):
        __slots__ = ["values"]
        VALUES_FIELD_NUMBER: _ClassVar[int]
        values: _containers.RepeatedScalarFieldContainer[str]
        def __init__(self, values: _Optional[_Iterable[str]] = ...) -> None: ...
    class Integers(_message.Message):
        __slots__ = ["values"]
        VALUES_FIELD_NUMBER: _ClassVar[int]
        values: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, values: _Optional[_Iterable[int]] = ...) -> None: ...
    class Reals(_message.Message):
        __slots__ = ["values"]
        VALUES_FIELD_NUMBER: _ClassVar[int]
        values: _containers.RepeatedScalarFieldContainer[float]
        def __init__(self, values: _Optional[_Iterable[float]] = ...) -> None: ...
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    FLAG_FIELD_NUMBER: _ClassVar[int]
    FORMULAS_FIELD_NUMBER: _ClassVar[int]
    FORMULA_FIELD_NUMBER: _ClassVar[int]
    INTEGERS_FIELD_NUMBER: _ClassVar[int]
    INTEGER_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REALS_FIELD_NUMBER: _ClassVar[int]
    REAL_FIELD_NUMBER: _ClassVar[int]
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    dtype: _tensor_pb2.Dtype
    flag: bool
    formula: str
    formulas: Argument.Formulas
    integer: int
    integers: Argument.Integers
    name: str
    real: float
    reals: Argument.Reals
    tensor: _tensor_pb2.Tensor
    text: str
    def __init__(self, name: _Optional[str] = ..., tensor: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., integer: _Optional[int] = ..., integers: _Optional[_Union[Argument.Integers, _Mapping]] = ..., real: _Optional[float] = ..., flag: bool = ..., dtype: _Optional[_Union[_tensor_pb2.Dtype, str]] = ..., formula: _Optional[str] = ..., reals: _Optional[_Union[Argument.Reals, _Mapping]] = ..., text: _Optional[str] = ..., formulas: _Optional[_Union[Argument.Formulas, _Mapping]] = ...) -> None: ...

class Binary(_message.Message):
    __slots__ = ["a", "a_quantization", "b", "b_quantization", "op", "result_quantization"]
    A_FIELD_NUMBER: _ClassVar[int]
    A_QUANTIZATION_FIELD_NUMBER: _ClassVar[int]
    B_FIELD_NUMBER: _ClassVar[int]
    B_QUANTIZATION_FIELD_NUMBER: _ClassVar[int]
    OP_FIELD_NUMBER: _ClassVar[int]
    RESULT_QUANTIZATION_FIELD_NUMBER: _ClassVar[int]
    a: _tensor_pb2.Tensor
    a_quantization: Quantization
    b: _tensor_pb2.Tensor
    b_quantization: Quantization
    op: BinaryOperator
    result_quantization: Quantization
    def __init__(self, op: _Optional[_Union[BinaryOperator, str]] = ..., a: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., b: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., a_quantization: _Optional[_Union[Quantization, _Mapping]] = ..., b_quantization: _Optional[_Union[Quantization, _Mapping]] = ..., result_quantization: _Optional[_Union[Quantization, _Mapping]] = ...) -> None: ...

class Concat(_message.Message):
    __slots__ = ["axis", "parts"]
    AXIS_FIELD_NUMBER: _ClassVar[int]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    axis: int
    parts: _containers.RepeatedCompositeFieldContainer[_tensor_pb2.Tensor]
    def __init__(self, parts: _Optional[_Iterable[_Union[_tensor_pb2.Tensor, _Mapping]]] = ..., axis: _Optional[int] = ...) -> None: ...

class ConvRequest(_message.Message):
    __slots__ = ["channels_last", "groups", "math", "result", "stages", "w", "w_zero_points", "window", "x", "x_zero_point"]
    CHANNELS_LAST_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    MATH_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    STAGES_FIELD_NUMBER: _ClassVar[int]
    WINDOW_FIELD_NUMBER: _ClassVar[int]
    W_FIELD_NUMBER: _ClassVar[int]
    W_ZERO_POINTS_FIELD_NUMBER: _ClassVar[int]
    X_FIELD_NUMBER: _ClassVar[int]
    X_ZERO_POINT_FIELD_NUMBER: _ClassVar[int]
    channels_last: bool
    groups: int
    math: Math
    result: _tensor_pb2.ResultOptions
    stages: _containers.RepeatedCompositeFieldContainer[_output_pb2.Stage]
    w: _tensor_pb2.Tensor
    w_zero_points: _containers.RepeatedScalarFieldContainer[int]
    window: Window
    x: _tensor_pb2.Tensor
    x_zero_point: int
    def __init__(self, x: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., w: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., window: _Optional[_Union[Window, _Mapping]] = ..., groups: _Optional[int] = ..., channels_last: bool = ..., x_zero_point: _Optional[int] = ..., w_zero_points: _Optional[_Iterable[int]] = ..., stages: _Optional[_Iterable[_Union[_output_pb2.Stage, _Mapping]]] = ..., math: _Optional[_Union[Math, str]] = ..., result: _Optional[_Union[_tensor_pb2.ResultOptions, _Mapping]] = ...) -> None: ...

class ConvTranspose(_message.Message):
    __slots__ = ["channels_last", "groups", "math", "output_padding", "stages", "w", "window", "x"]
    CHANNELS_LAST_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    MATH_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_PADDING_FIELD_NUMBER: _ClassVar[int]
    STAGES_FIELD_NUMBER: _ClassVar[int]
    WINDOW_FIELD_NUMBER: _ClassVar[int]
    W_FIELD_NUMBER: _ClassVar[int]
    X_FIELD_NUMBER: _ClassVar[int]
    channels_last: bool
    groups: int
    math: Math
    output_padding: _containers.RepeatedScalarFieldContainer[int]
    stages: _containers.RepeatedCompositeFieldContainer[_output_pb2.Stage]
    w: _tensor_pb2.Tensor
    window: Window
    x: _tensor_pb2.Tensor
    def __init__(self, x: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., w: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., window: _Optional[_Union[Window, _Mapping]] = ..., output_padding: _Optional[_Iterable[int]] = ..., groups: _Optional[int] = ..., channels_last: bool = ..., stages: _Optional[_Iterable[_Union[_output_pb2.Stage, _Mapping]]] = ..., math: _Optional[_Union[Math, str]] = ...) -> None: ...

class DequantizeRequest(_message.Message):
    __slots__ = ["dtype", "quantization", "result", "x"]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    QUANTIZATION_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    X_FIELD_NUMBER: _ClassVar[int]
    dtype: _tensor_pb2.Dtype
    quantization: Quantization
    result: _tensor_pb2.ResultOptions
    x: _tensor_pb2.Tensor
    def __init__(self, x: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., quantization: _Optional[_Union[Quantization, _Mapping]] = ..., dtype: _Optional[_Union[_tensor_pb2.Dtype, str]] = ..., result: _Optional[_Union[_tensor_pb2.ResultOptions, _Mapping]] = ...) -> None: ...

class LayerNorm(_message.Message):
    __slots__ = ["axis", "bias", "epsilon", "scale", "x"]
    AXIS_FIELD_NUMBER: _ClassVar[int]
    BIAS_FIELD_NUMBER: _ClassVar[int]
    EPSILON_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    X_FIELD_NUMBER: _ClassVar[int]
    axis: int
    bias: _tensor_pb2.Tensor
    epsilon: float
    scale: _tensor_pb2.Tensor
    x: _tensor_pb2.Tensor
    def __init__(self, x: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., scale: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., bias: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., axis: _Optional[int] = ..., epsilon: _Optional[float] = ...) -> None: ...

class Map(_message.Message):
    __slots__ = ["stages", "x"]
    STAGES_FIELD_NUMBER: _ClassVar[int]
    X_FIELD_NUMBER: _ClassVar[int]
    stages: _containers.RepeatedCompositeFieldContainer[_output_pb2.Stage]
    x: _tensor_pb2.Tensor
    def __init__(self, x: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., stages: _Optional[_Iterable[_Union[_output_pb2.Stage, _Mapping]]] = ...) -> None: ...

class MatMulRequest(_message.Message):
    __slots__ = ["a", "a_zero_points", "a_zero_points_tensor", "b", "b_zero_points", "b_zero_points_tensor", "math", "result", "stages"]
    A_FIELD_NUMBER: _ClassVar[int]
    A_ZERO_POINTS_FIELD_NUMBER: _ClassVar[int]
    A_ZERO_POINTS_TENSOR_FIELD_NUMBER: _ClassVar[int]
    B_FIELD_NUMBER: _ClassVar[int]
    B_ZERO_POINTS_FIELD_NUMBER: _ClassVar[int]
    B_ZERO_POINTS_TENSOR_FIELD_NUMBER: _ClassVar[int]
    MATH_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    STAGES_FIELD_NUMBER: _ClassVar[int]
    a: _tensor_pb2.Tensor
    a_zero_points: _containers.RepeatedScalarFieldContainer[int]
    a_zero_points_tensor: _tensor_pb2.Tensor
    b: _tensor_pb2.Tensor
    b_zero_points: _containers.RepeatedScalarFieldContainer[int]
    b_zero_points_tensor: _tensor_pb2.Tensor
    math: Math
    result: _tensor_pb2.ResultOptions
    stages: _containers.RepeatedCompositeFieldContainer[_output_pb2.Stage]
    def __init__(self, a: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., b: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., a_zero_points: _Optional[_Iterable[int]] = ..., b_zero_points: _Optional[_Iterable[int]] = ..., stages: _Optional[_Iterable[_Union[_output_pb2.Stage, _Mapping]]] = ..., math: _Optional[_Union[Math, str]] = ..., result: _Optional[_Union[_tensor_pb2.ResultOptions, _Mapping]] = ..., a_zero_points_tensor: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., b_zero_points_tensor: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ...) -> None: ...

class MaterializeRequest(_message.Message):
    __slots__ = ["result", "x"]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    X_FIELD_NUMBER: _ClassVar[int]
    result: _tensor_pb2.ResultOptions
    x: _tensor_pb2.Tensor
    def __init__(self, x: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., result: _Optional[_Union[_tensor_pb2.ResultOptions, _Mapping]] = ...) -> None: ...

class NamedOp(_message.Message):
    __slots__ = ["arguments", "name"]
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    arguments: _containers.RepeatedCompositeFieldContainer[Argument]
    name: str
    def __init__(self, name: _Optional[str] = ..., arguments: _Optional[_Iterable[_Union[Argument, _Mapping]]] = ...) -> None: ...

class PackRequest(_message.Message):
    __slots__ = ["pad_value", "result", "tiling", "x"]
    PAD_VALUE_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    TILING_FIELD_NUMBER: _ClassVar[int]
    X_FIELD_NUMBER: _ClassVar[int]
    pad_value: _tensor_pb2.Scalar
    result: _tensor_pb2.ResultOptions
    tiling: _tensor_pb2.Tiling
    x: _tensor_pb2.Tensor
    def __init__(self, x: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., tiling: _Optional[_Union[_tensor_pb2.Tiling, _Mapping]] = ..., pad_value: _Optional[_Union[_tensor_pb2.Scalar, _Mapping]] = ..., result: _Optional[_Union[_tensor_pb2.ResultOptions, _Mapping]] = ...) -> None: ...

class Pool(_message.Message):
    __slots__ = ["ceil_mode", "channels_last", "count_padding", "kernel", "reduction", "result_quantization", "window", "x", "x_quantization"]
    CEIL_MODE_FIELD_NUMBER: _ClassVar[int]
    CHANNELS_LAST_FIELD_NUMBER: _ClassVar[int]
    COUNT_PADDING_FIELD_NUMBER: _ClassVar[int]
    KERNEL_FIELD_NUMBER: _ClassVar[int]
    REDUCTION_FIELD_NUMBER: _ClassVar[int]
    RESULT_QUANTIZATION_FIELD_NUMBER: _ClassVar[int]
    WINDOW_FIELD_NUMBER: _ClassVar[int]
    X_FIELD_NUMBER: _ClassVar[int]
    X_QUANTIZATION_FIELD_NUMBER: _ClassVar[int]
    ceil_mode: bool
    channels_last: bool
    count_padding: bool
    kernel: _containers.RepeatedScalarFieldContainer[int]
    reduction: Reduction
    result_quantization: Quantization
    window: Window
    x: _tensor_pb2.Tensor
    x_quantization: Quantization
    def __init__(self, x: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., reduction: _Optional[_Union[Reduction, str]] = ..., kernel: _Optional[_Iterable[int]] = ..., window: _Optional[_Union[Window, _Mapping]] = ..., ceil_mode: bool = ..., count_padding: bool = ..., channels_last: bool = ..., x_quantization: _Optional[_Union[Quantization, _Mapping]] = ..., result_quantization: _Optional[_Union[Quantization, _Mapping]] = ...) -> None: ...

class Quantization(_message.Message):
    __slots__ = ["axis", "scales", "scales_tensor", "zero_points", "zero_points_tensor"]
    AXIS_FIELD_NUMBER: _ClassVar[int]
    SCALES_FIELD_NUMBER: _ClassVar[int]
    SCALES_TENSOR_FIELD_NUMBER: _ClassVar[int]
    ZERO_POINTS_FIELD_NUMBER: _ClassVar[int]
    ZERO_POINTS_TENSOR_FIELD_NUMBER: _ClassVar[int]
    axis: int
    scales: _containers.RepeatedScalarFieldContainer[float]
    scales_tensor: _tensor_pb2.Tensor
    zero_points: _containers.RepeatedScalarFieldContainer[int]
    zero_points_tensor: _tensor_pb2.Tensor
    def __init__(self, scales: _Optional[_Iterable[float]] = ..., zero_points: _Optional[_Iterable[int]] = ..., axis: _Optional[int] = ..., scales_tensor: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., zero_points_tensor: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ...) -> None: ...

class QuantizeRequest(_message.Message):
    __slots__ = ["dtype", "quantization", "result", "symmetric", "x"]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    QUANTIZATION_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    SYMMETRIC_FIELD_NUMBER: _ClassVar[int]
    X_FIELD_NUMBER: _ClassVar[int]
    dtype: _tensor_pb2.Dtype
    quantization: Quantization
    result: _tensor_pb2.ResultOptions
    symmetric: bool
    x: _tensor_pb2.Tensor
    def __init__(self, x: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., dtype: _Optional[_Union[_tensor_pb2.Dtype, str]] = ..., quantization: _Optional[_Union[Quantization, _Mapping]] = ..., symmetric: bool = ..., result: _Optional[_Union[_tensor_pb2.ResultOptions, _Mapping]] = ...) -> None: ...

class RequantizeRequest(_message.Message):
    __slots__ = ["result", "stages", "x"]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    STAGES_FIELD_NUMBER: _ClassVar[int]
    X_FIELD_NUMBER: _ClassVar[int]
    result: _tensor_pb2.ResultOptions
    stages: _containers.RepeatedCompositeFieldContainer[_output_pb2.Stage]
    x: _tensor_pb2.Tensor
    def __init__(self, x: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., stages: _Optional[_Iterable[_Union[_output_pb2.Stage, _Mapping]]] = ..., result: _Optional[_Union[_tensor_pb2.ResultOptions, _Mapping]] = ...) -> None: ...

class Softmax(_message.Message):
    __slots__ = ["axis", "x"]
    AXIS_FIELD_NUMBER: _ClassVar[int]
    X_FIELD_NUMBER: _ClassVar[int]
    axis: int
    x: _tensor_pb2.Tensor
    def __init__(self, x: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., axis: _Optional[int] = ...) -> None: ...

class TopK(_message.Message):
    __slots__ = ["axis", "k", "smallest", "x"]
    AXIS_FIELD_NUMBER: _ClassVar[int]
    K_FIELD_NUMBER: _ClassVar[int]
    SMALLEST_FIELD_NUMBER: _ClassVar[int]
    X_FIELD_NUMBER: _ClassVar[int]
    axis: int
    k: int
    smallest: bool
    x: _tensor_pb2.Tensor
    def __init__(self, x: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., k: _Optional[int] = ..., axis: _Optional[int] = ..., smallest: bool = ...) -> None: ...

class UnpackRequest(_message.Message):
    __slots__ = ["result", "shape", "transpose_inner", "transpose_outer", "x"]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    TRANSPOSE_INNER_FIELD_NUMBER: _ClassVar[int]
    TRANSPOSE_OUTER_FIELD_NUMBER: _ClassVar[int]
    X_FIELD_NUMBER: _ClassVar[int]
    result: _tensor_pb2.ResultOptions
    shape: _containers.RepeatedScalarFieldContainer[int]
    transpose_inner: bool
    transpose_outer: bool
    x: _tensor_pb2.Tensor
    def __init__(self, x: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., shape: _Optional[_Iterable[int]] = ..., transpose_inner: bool = ..., transpose_outer: bool = ..., result: _Optional[_Union[_tensor_pb2.ResultOptions, _Mapping]] = ...) -> None: ...

class Window(_message.Message):
    __slots__ = ["auto_pad", "dilations", "pads", "strides"]
    AUTO_PAD_FIELD_NUMBER: _ClassVar[int]
    DILATIONS_FIELD_NUMBER: _ClassVar[int]
    PADS_FIELD_NUMBER: _ClassVar[int]
    STRIDES_FIELD_NUMBER: _ClassVar[int]
    auto_pad: AutoPad
    dilations: _containers.RepeatedScalarFieldContainer[int]
    pads: _containers.RepeatedCompositeFieldContainer[_tensor_pb2.Padding]
    strides: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, strides: _Optional[_Iterable[int]] = ..., dilations: _Optional[_Iterable[int]] = ..., pads: _Optional[_Iterable[_Union[_tensor_pb2.Padding, _Mapping]]] = ..., auto_pad: _Optional[_Union[AutoPad, str]] = ...) -> None: ...

class Math(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class AutoPad(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class BinaryOperator(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class Reduction(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []
