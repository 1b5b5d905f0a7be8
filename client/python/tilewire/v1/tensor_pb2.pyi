from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor
DTYPE_BFLOAT16: Dtype
DTYPE_BOOL: Dtype
DTYPE_FLOAT16: Dtype
DTYPE_FLOAT32: Dtype
DTYPE_FLOAT64: Dtype
DTYPE_INT16: Dtype
DTYPE_INT32: Dtype
DTYPE_INT64: Dtype
DTYPE_INT8: Dtype
DTYPE_Q4_0: Dtype
DTYPE_Q4_K: Dtype
DTYPE_Q5_K: Dtype
DTYPE_Q6_K: Dtype
DTYPE_Q8_0: Dtype
DTYPE_UINT16: Dtype
DTYPE_UINT32: Dtype
DTYPE_UINT64: Dtype
DTYPE_UINT8: Dtype
DTYPE_UNSPECIFIED: Dtype

class Layout(_message.Message):
    __slots__ = ["offset", "shape", "strides", "tiling"]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    STRIDES_FIELD_NUMBER: _ClassVar[int]
    TILING_FIELD_NUMBER: _ClassVar[int]
    offset: int
    shape: _containers.RepeatedScalarFieldContainer[int]
    strides: _containers.RepeatedScalarFieldContainer[int]
    tiling: Tiling
    def __init__(self, shape: _Optional[_Iterable[int]] = ..., strides: _Optional[_Iterable[int]] = ..., offset: _Optional[int] = ..., tiling: _Optional[_Union[Tiling, _Mapping]] = ...) -> None: ...

class Padding(_message.Message):
    __slots__ = ["after", "before"]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    BEFORE_FIELD_NUMBER: _ClassVar[int]
    after: int
    before: int
    def __init__(self, before: _Optional[int] = ..., after: _Optional[int] = ...) -> None: ...

class Range(_message.Message):
    __slots__ = ["start", "step", "stop"]
    START_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    STOP_FIELD_NUMBER: _ClassVar[int]
    start: int
    step: int
    stop: int
    def __init__(self, start: _Optional[int] = ..., stop: _Optional[int] = ..., step: _Optional[int] = ...) -> None: ...

class ResultOptions(_message.Message):
    __slots__ = ["offset", "shared", "strides", "tiling"]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    SHARED_FIELD_NUMBER: _ClassVar[int]
    STRIDES_FIELD_NUMBER: _ClassVar[int]
    TILING_FIELD_NUMBER: _ClassVar[int]
    offset: int
    shared: SharedRange
    strides: _containers.RepeatedScalarFieldContainer[int]
    tiling: Tiling
    def __init__(self, strides: _Optional[_Iterable[int]] = ..., offset: _Optional[int] = ..., tiling: _Optional[_Union[Tiling, _Mapping]] = ..., shared: _Optional[_Union[SharedRange, _Mapping]] = ...) -> None: ...

class Scalar(_message.Message):
    __slots__ = ["integer", "real", "unsigned_integer"]
    INTEGER_FIELD_NUMBER: _ClassVar[int]
    REAL_FIELD_NUMBER: _ClassVar[int]
    UNSIGNED_INTEGER_FIELD_NUMBER: _ClassVar[int]
    integer: int
    real: float
    unsigned_integer: int
    def __init__(self, real: _Optional[float] = ..., integer: _Optional[int] = ..., unsigned_integer: _Optional[int] = ...) -> None: ...

class SharedRange(_message.Message):
    __slots__ = ["offset", "region", "size"]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    REGION_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    offset: int
    region: str
    size: int
    def __init__(self, region: _Optional[str] = ..., offset: _Optional[int] = ..., size: _Optional[int] = ...) -> None: ...

class StreamedData(_message.Message):
    __slots__ = ["id", "size"]
    ID_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    id: int
    size: int
    def __init__(self, id: _Optional[int] = ..., size: _Optional[int] = ...) -> None: ...

class Tensor(_message.Message):
    __slots__ = ["data", "dtype", "handle", "keep", "layout", "name", "shared", "steps", "streamed", "values"]
    DATA_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    KEEP_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    SHARED_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    STREAMED_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    dtype: Dtype
    handle: str
    keep: bool
    layout: Layout
    name: str
    shared: SharedRange
    steps: _containers.RepeatedCompositeFieldContainer[ViewStep]
    streamed: StreamedData
    values: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, dtype: _Optional[_Union[Dtype, str]] = ..., layout: _Optional[_Union[Layout, _Mapping]] = ..., steps: _Optional[_Iterable[_Union[ViewStep, _Mapping]]] = ..., data: _Optional[bytes] = ..., handle: _Optional[str] = ..., shared: _Optional[_Union[SharedRange, _Mapping]] = ..., streamed: _Optional[_Union[StreamedData, _Mapping]] = ..., name: _Optional[str] = ..., values: _Optional[_Iterable[float]] = ..., keep: bool = ...) -> None: ...

class Tiling(_message.Message):
    __slots__ = ["columns", "outer_shape", "rows", "transpose_inner", "transpose_outer"]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    OUTER_SHAPE_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    TRANSPOSE_INNER_FIELD_NUMBER: _ClassVar[int]
    TRANSPOSE_OUTER_FIELD_NUMBER: _ClassVar[int]
    columns: int
    outer_shape: _containers.RepeatedScalarFieldContainer[int]
    rows: int
    transpose_inner: bool
    transpose_outer: bool
    def __init__(self, rows: _Optional[int] = ..., columns: _Optional[int] = ..., transpose_inner: bool = ..., transpose_outer: bool = ..., outer_shape: _Optional[_Iterable[int]] = ...) -> None: ...

class ViewStep(_message.Message):
    __slots__ = ["computed", "expand", "flip", "pad", "permute", "reshape", "slice"]
    class Computed(_message.Message):
        __slots__ = ["expand", "formulas", "pad", "reshape", "slice"]
        EXPAND_FIELD_NUMBER: _ClassVar[int]
        FORMULAS_FIELD_NUMBER: _ClassVar[int]
        PAD_FIELD_NUMBER: _ClassVar[int]
        RESHAPE_FIELD_NUMBER: _ClassVar[int]
        SLICE_FIELD_NUMBER: _ClassVar[int]
        expand: ViewStep.Expand
        formulas: _containers.RepeatedScalarFieldContainer[str]
        pad: ViewStep.Pad
        reshape: ViewStep.Reshape
        slice: ViewStep.Slice
        def __init__(self, reshape: _Optional[_Union[ViewStep.Reshape, _Mapping]] = ..., expand: _Optional[_Union[ViewStep.Expand, _Mapping]] = ..., pad: _Optional[_Union[ViewStep.Pad, _Mapping]] = ..., slice: _Optional[_Union[ViewStep.Slice, _Mapping]] = ..., formulas: _Optional[_Iterable[str]] = ...) -> None: ...
    class Expand(_message.Message):
        __slots__ = ["shape"]
        SHAPE_FIELD_NUMBER: _ClassVar[int]
        shape: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, shape: _Optional[_Iterable[int]] = ...) -> None: ...
    class Flip(_message.Message):
        __slots__ = ["axes"]
        AXES_FIELD_NUMBER: _ClassVar[int]
        axes: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, axes: _Optional[_Iterable[int]] = ...) -> None: ...
    class Pad(_message.Message):
        __slots__ = ["pads", "value"]
        PADS_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        pads: _containers.RepeatedCompositeFieldContainer[Padding]
        value: Scalar
        def __init__(self, pads: _Optional[_Iterable[_Union[Padding, _Mapping]]] = ..., value: _Optional[_Union[Scalar, _Mapping]] = ...) -> None: ...
    class Permute(_message.Message):
        __slots__ = ["axes"]
        AXES_FIELD_NUMBER: _ClassVar[int]
        axes: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, axes: _Optional[_Iterable[int]] = ...) -> None: ...
    class Reshape(_message.Message):
        __slots__ = ["shape"]
        SHAPE_FIELD_NUMBER: _ClassVar[int]
        shape: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, shape: _Optional[_Iterable[int]] = ...) -> None: ...
    class Slice(_message.Message):
        __slots__ = ["ranges"]
        RANGES_FIELD_NUMBER: _ClassVar[int]
        ranges: _containers.RepeatedCompositeFieldContainer[Range]
        def __init__(self, ranges: _Optional[_Iterable[_Union[Range, _Mapping]]] = ...) -> None: ...
    COMPUTED_FIELD_NUMBER: _ClassVar[int]
    EXPAND_FIELD_NUMBER: _ClassVar[int]
    FLIP_FIELD_NUMBER: _ClassVar[int]
    PAD_FIELD_NUMBER: _ClassVar[int]
    PERMUTE_FIELD_NUMBER: _ClassVar[int]
    RESHAPE_FIELD_NUMBER: _ClassVar[int]
    SLICE_FIELD_NUMBER: _ClassVar[int]
    computed: ViewStep.Computed
    expand: ViewStep.Expand
    flip: ViewStep.Flip
    pad: ViewStep.Pad
    permute: ViewStep.Permute
    reshape: ViewStep.Reshape
    slice: ViewStep.Slice
    def __init__(self, reshape: _Optional[_Union[ViewStep.Reshape, _Mapping]] = ..., permute: _Optional[_Union[ViewStep.Permute, _Mapping]] = ..., expand: _Optional[_Union[ViewStep.Expand, _Mapping]] = ..., pad: _Optional[_Union[ViewStep.Pad, _Mapping]] = ..., slice: _Optional[_Union[ViewStep.Slice, _Mapping]] = ..., flip: _Optional[_Union[ViewStep.Flip, _Mapping]] = ..., computed: _Optional[_Union[ViewStep.Computed, _Mapping]] = ...) -> None: ...

class Dtype(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []
