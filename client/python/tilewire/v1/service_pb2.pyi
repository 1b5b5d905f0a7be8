from tilewire.v1 import ops_pb2 as _ops_pb2
from tilewire.v1 import program_pb2 as _program_pb2
from tilewire.v1 import tensor_pb2 as _tensor_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor
MODEL_STATE_FAILED: ModelState
MODEL_STATE_LOADING: ModelState
MODEL_STATE_READY: ModelState
MODEL_STATE_UNSPECIFIED: ModelState

class CallInfo(_message.Message):
    __slots__ = ["algorithm", "batch_size", "compute_seconds", "decode_seconds", "encode_seconds", "isa", "kept", "model_version", "operations", "queue_seconds", "request_id", "steps"]
    ALGORITHM_FIELD_NUMBER: _ClassVar[int]
    BATCH_SIZE_FIELD_NUMBER: _ClassVar[int]
    COMPUTE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    DECODE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    ENCODE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    ISA_FIELD_NUMBER: _ClassVar[int]
    KEPT_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    OPERATIONS_FIELD_NUMBER: _ClassVar[int]
    QUEUE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    algorithm: str
    batch_size: int
    compute_seconds: float
    decode_seconds: float
    encode_seconds: float
    isa: str
    kept: _containers.RepeatedScalarFieldContainer[str]
    model_version: int
    operations: int
    queue_seconds: float
    request_id: str
    steps: _containers.RepeatedCompositeFieldContainer[StepInfo]
    def __init__(self, request_id: _Optional[str] = ..., algorithm: _Optional[str] = ..., isa: _Optional[str] = ..., operations: _Optional[int] = ..., decode_seconds: _Optional[float] = ..., queue_seconds: _Optional[float] = ..., compute_seconds: _Optional[float] = ..., encode_seconds: _Optional[float] = ..., batch_size: _Optional[int] = ..., kept: _Optional[_Iterable[str]] = ..., steps: _Optional[_Iterable[_Union[StepInfo, _Mapping]]] = ..., model_version: _Optional[int] = ...) -> None: ...

class Chunk(_message.Message):
    __slots__ = ["data", "id"]
    DATA_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    id: int
    def __init__(self, id: _Optional[int] = ..., data: _Optional[bytes] = ...) -> None: ...

class ConvResponse(_message.Message):
    __slots__ = ["info", "result"]
    INFO_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    info: CallInfo
    result: _tensor_pb2.Tensor
    def __init__(self, result: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., info: _Optional[_Union[CallInfo, _Mapping]] = ...) -> None: ...

class DeleteTensorRequest(_message.Message):
    __slots__ = ["handle"]
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    handle: str
    def __init__(self, handle: _Optional[str] = ...) -> None: ...

class DeleteTensorResponse(_message.Message):
    __slots__ = ["deleted"]
    DELETED_FIELD_NUMBER: _ClassVar[int]
    deleted: bool
    def __init__(self, deleted: bool = ...) -> None: ...

class DequantizeResponse(_message.Message):
    __slots__ = ["info", "result"]
    INFO_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    info: CallInfo
    result: _tensor_pb2.Tensor
    def __init__(self, result: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., info: _Optional[_Union[CallInfo, _Mapping]] = ...) -> None: ...

class ExecuteRequest(_message.Message):
    __slots__ = ["chunk", "conv", "delete_tensor", "dequantize", "explain", "get_info", "get_tensor", "list_models", "list_programs", "list_tensors", "load_program", "materialize", "matmul", "pack", "put_tensor", "quantize", "requantize", "run", "unpack"]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    CONV_FIELD_NUMBER: _ClassVar[int]
    DELETE_TENSOR_FIELD_NUMBER: _ClassVar[int]
    DEQUANTIZE_FIELD_NUMBER: _ClassVar[int]
    EXPLAIN_FIELD_NUMBER: _ClassVar[int]
    GET_INFO_FIELD_NUMBER: _ClassVar[int]
    GET_TENSOR_FIELD_NUMBER: _ClassVar[int]
    LIST_MODELS_FIELD_NUMBER: _ClassVar[int]
    LIST_PROGRAMS_FIELD_NUMBER: _ClassVar[int]
    LIST_TENSORS_FIELD_NUMBER: _ClassVar[int]
    LOAD_PROGRAM_FIELD_NUMBER: _ClassVar[int]
    MATERIALIZE_FIELD_NUMBER: _ClassVar[int]
    MATMUL_FIELD_NUMBER: _ClassVar[int]
    PACK_FIELD_NUMBER: _ClassVar[int]
    PUT_TENSOR_FIELD_NUMBER: _ClassVar[int]
    QUANTIZE_FIELD_NUMBER: _ClassVar[int]
    REQUANTIZE_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    UNPACK_FIELD_NUMBER: _ClassVar[int]
    chunk: Chunk
    conv: _ops_pb2.ConvRequest
    delete_tensor: DeleteTensorRequest
    dequantize: _ops_pb2.DequantizeRequest
    explain: ExplainRequest
    get_info: GetInfoRequest
    get_tensor: GetTensorRequest
    list_models: ListModelsRequest
    list_programs: ListProgramsRequest
    list_tensors: ListTensorsRequest
    load_program: LoadProgramRequest
    materialize: _ops_pb2.MaterializeRequest
    matmul: _ops_pb2.MatMulRequest
    pack: _ops_pb2.PackRequest
    put_tensor: PutTensorRequest
    quantize: _ops_pb2.QuantizeRequest
    requantize: _ops_pb2.RequantizeRequest
    run: RunRequest
    unpack: _ops_pb2.UnpackRequest
    def __init__(self, chunk: _Optional[_Union[Chunk, _Mapping]] = ..., matmul: _Optional[_Union[_ops_pb2.MatMulRequest, _Mapping]] = ..., conv: _Optional[_Union[_ops_pb2.ConvRequest, _Mapping]] = ..., pack: _Optional[_Union[_ops_pb2.PackRequest, _Mapping]] = ..., unpack: _Optional[_Union[_ops_pb2.UnpackRequest, _Mapping]] = ..., materialize: _Optional[_Union[_ops_pb2.MaterializeRequest, _Mapping]] = ..., quantize: _Optional[_Union[_ops_pb2.QuantizeRequest, _Mapping]] = ..., dequantize: _Optional[_Union[_ops_pb2.DequantizeRequest, _Mapping]] = ..., requantize: _Optional[_Union[_ops_pb2.RequantizeRequest, _Mapping]] = ..., run: _Optional[_Union[RunRequest, _Mapping]] = ..., load_program: _Optional[_Union[LoadProgramRequest, _Mapping]] = ..., explain: _Optional[_Union[ExplainRequest, _Mapping]] = ..., put_tensor: _Optional[_Union[PutTensorRequest, _Mapping]] = ..., get_tensor: _Optional[_Union[GetTensorRequest, _Mapping]] = ..., list_tensors: _Optional[_Union[ListTensorsRequest, _Mapping]] = ..., delete_tensor: _Optional[_Union[DeleteTensorRequest, _Mapping]] = ..., get_info: _Optional[_Union[GetInfoRequest, _Mapping]] = ..., list_models: _Optional[_Union[ListModelsRequest, _Mapping]] = ..., list_programs: _Optional[_Union[ListProgramsRequest, _Mapping]] = ...) -> None: ...

class ExecuteResponse(_message.Message):
    __slots__ = ["chunk", "conv", "delete_tensor", "dequantize", "explain", "get_info", "get_tensor", "info", "list_models", "list_programs", "list_tensors", "load_program", "materialize", "matmul", "pack", "put_tensor", "quantize", "requantize", "run", "unpack"]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    CONV_FIELD_NUMBER: _ClassVar[int]
    DELETE_TENSOR_FIELD_NUMBER: _ClassVar[int]
    DEQUANTIZE_FIELD_NUMBER: _ClassVar[int]
    EXPLAIN_FIELD_NUMBER: _ClassVar[int]
    GET_INFO_FIELD_NUMBER: _ClassVar[int]
    GET_TENSOR_FIELD_NUMBER: _ClassVar[int]
    INFO_FIELD_NUMBER: _ClassVar[int]
    LIST_MODELS_FIELD_NUMBER: _ClassVar[int]
    LIST_PROGRAMS_FIELD_NUMBER: _ClassVar[int]
    LIST_TENSORS_FIELD_NUMBER: _ClassVar[int]
    LOAD_PROGRAM_FIELD_NUMBER: _ClassVar[int]
    MATERIALIZE_FIELD_NUMBER: _ClassVar[int]
    MATMUL_FIELD_NUMBER: _ClassVar[int]
    PACK_FIELD_NUMBER: _ClassVar[int]
    PUT_TENSOR_FIELD_NUMBER: _ClassVar[int]
    QUANTIZE_FIELD_NUMBER: _ClassVar[int]
    REQUANTIZE_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    UNPACK_FIELD_NUMBER: _ClassVar[int]
    chunk: Chunk
    conv: ConvResponse
    delete_tensor: DeleteTensorResponse
    dequantize: DequantizeResponse
    explain: ExplainResponse
    get_info: GetInfoResponse
    get_tensor: GetTensorResponse
    info: CallInfo
    list_models: ListModelsResponse
    list_programs: ListProgramsResponse
    list_tensors: ListTensorsResponse
    load_program: LoadProgramResponse
    materialize: MaterializeResponse
    matmul: MatMulResponse
    pack: PackResponse
    put_tensor: PutTensorResponse
    quantize: QuantizeResponse
    requantize: RequantizeResponse
    run: RunResponse
    unpack: UnpackResponse
    def __init__(self, chunk: _Optional[_Union[Chunk, _Mapping]] = ..., info: _Optional[_Union[CallInfo, _Mapping]] = ..., matmul: _Optional[_Union[MatMulResponse, _Mapping]] = ..., conv: _Optional[_Union[ConvResponse, _Mapping]] = ..., pack: _Optional[_Union[PackResponse, _Mapping]] = ..., unpack: _Optional[_Union[UnpackResponse, _Mapping]] = ..., materialize: _Optional[_Union[MaterializeResponse, _Mapping]] = ..., quantize: _Optional[_Union[QuantizeResponse, _Mapping]] = ..., dequantize: _Optional[_Union[DequantizeResponse, _Mapping]] = ..., requantize: _Optional[_Union[RequantizeResponse, _Mapping]] = ..., run: _Optional[_Union[RunResponse, _Mapping]] = ..., load_program: _Optional[_Union[LoadProgramResponse, _Mapping]] = ..., explain: _Optional[_Union[ExplainResponse, _Mapping]] = ..., put_tensor: _Optional[_Union[PutTensorResponse, _Mapping]] = ..., get_tensor: _Optional[_Union[GetTensorResponse, _Mapping]] = ..., list_tensors: _Optional[_Union[ListTensorsResponse, _Mapping]] = ..., delete_tensor: _Optional[_Union[DeleteTensorResponse, _Mapping]] = ..., get_info: _Optional[_Union[GetInfoResponse, _Mapping]] = ..., list_models: _Optional[_Union[ListModelsResponse, _Mapping]] = ..., list_programs: _Optional[_Union[ListProgramsResponse, _Mapping]] = ...) -> None: ...

class ExplainRequest(_message.Message):
    __slots__ = ["conv", "dequantize", "materialize", "matmul", "pack", "quantize", "requantize", "run", "unpack"]
    CONV_FIELD_NUMBER: _ClassVar[int]
    DEQUANTIZE_FIELD_NUMBER: _ClassVar[int]
    MATERIALIZE_FIELD_NUMBER: _ClassVar[int]
    MATMUL_FIELD_NUMBER: _ClassVar[int]
    PACK_FIELD_NUMBER: _ClassVar[int]
    QUANTIZE_FIELD_NUMBER: _ClassVar[int]
    REQUANTIZE_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    UNPACK_FIELD_NUMBER: _ClassVar[int]
    conv: _ops_pb2.ConvRequest
    dequantize: _ops_pb2.DequantizeRequest
    materialize: _ops_pb2.MaterializeRequest
    matmul: _ops_pb2.MatMulRequest
    pack: _ops_pb2.PackRequest
    quantize: _ops_pb2.QuantizeRequest
    requantize: _ops_pb2.RequantizeRequest
    run: RunRequest
    unpack: _ops_pb2.UnpackRequest
    def __init__(self, matmul: _Optional[_Union[_ops_pb2.MatMulRequest, _Mapping]] = ..., conv: _Optional[_Union[_ops_pb2.ConvRequest, _Mapping]] = ..., pack: _Optional[_Union[_ops_pb2.PackRequest, _Mapping]] = ..., unpack: _Optional[_Union[_ops_pb2.UnpackRequest, _Mapping]] = ..., materialize: _Optional[_Union[_ops_pb2.MaterializeRequest, _Mapping]] = ..., quantize: _Optional[_Union[_ops_pb2.QuantizeRequest, _Mapping]] = ..., dequantize: _Optional[_Union[_ops_pb2.DequantizeRequest, _Mapping]] = ..., requantize: _Optional[_Union[_ops_pb2.RequantizeRequest, _Mapping]] = ..., run: _Optional[_Union[RunRequest, _Mapping]] = ...) -> None: ...

class ExplainResponse(_message.Message):
    __slots__ = ["isa", "results", "scratch_bytes", "steps", "text", "views"]
    class ResultsEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _tensor_pb2.Tensor
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ...) -> None: ...
    ISA_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    SCRATCH_BYTES_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    VIEWS_FIELD_NUMBER: _ClassVar[int]
    isa: str
    results: _containers.MessageMap[str, _tensor_pb2.Tensor]
    scratch_bytes: int
    steps: _containers.RepeatedCompositeFieldContainer[StepInfo]
    text: str
    views: _containers.RepeatedCompositeFieldContainer[ViewInfo]
    def __init__(self, text: _Optional[str] = ..., steps: _Optional[_Iterable[_Union[StepInfo, _Mapping]]] = ..., scratch_bytes: _Optional[int] = ..., views: _Optional[_Iterable[_Union[ViewInfo, _Mapping]]] = ..., results: _Optional[_Mapping[str, _tensor_pb2.Tensor]] = ..., isa: _Optional[str] = ...) -> None: ...

class GetInfoRequest(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class GetInfoResponse(_message.Message):
    __slots__ = ["isa", "limits", "shared_memory_socket", "store_bytes", "supported_isas", "threads", "version"]
    class LimitsEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    ISA_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    SHARED_MEMORY_SOCKET_FIELD_NUMBER: _ClassVar[int]
    STORE_BYTES_FIELD_NUMBER: _ClassVar[int]
    SUPPORTED_ISAS_FIELD_NUMBER: _ClassVar[int]
    THREADS_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    isa: str
    limits: _containers.ScalarMap[str, int]
    shared_memory_socket: str
    store_bytes: int
    supported_isas: _containers.RepeatedScalarFieldContainer[str]
    threads: int
    version: str
    def __init__(self, version: _Optional[str] = ..., isa: _Optional[str] = ..., supported_isas: _Optional[_Iterable[str]] = ..., threads: _Optional[int] = ..., limits: _Optional[_Mapping[str, int]] = ..., store_bytes: _Optional[int] = ..., shared_memory_socket: _Optional[str] = ...) -> None: ...

class GetTensorRequest(_message.Message):
    __slots__ = ["handle", "info_only", "missing_ok", "result"]
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    INFO_ONLY_FIELD_NUMBER: _ClassVar[int]
    MISSING_OK_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    handle: str
    info_only: bool
    missing_ok: bool
    result: _tensor_pb2.ResultOptions
    def __init__(self, handle: _Optional[str] = ..., info_only: bool = ..., result: _Optional[_Union[_tensor_pb2.ResultOptions, _Mapping]] = ..., missing_ok: bool = ...) -> None: ...

class GetTensorResponse(_message.Message):
    __slots__ = ["result", "tensor"]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    result: _tensor_pb2.Tensor
    tensor: TensorInfo
    def __init__(self, result: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., tensor: _Optional[_Union[TensorInfo, _Mapping]] = ...) -> None: ...

class ListModelsRequest(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class ListModelsResponse(_message.Message):
    __slots__ = ["models"]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    models: _containers.RepeatedCompositeFieldContainer[ModelInfo]
    def __init__(self, models: _Optional[_Iterable[_Union[ModelInfo, _Mapping]]] = ...) -> None: ...

class ListProgramsRequest(_message.Message):
    __slots__ = ["page_size", "page_token"]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    page_size: int
    page_token: str
    def __init__(self, page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListProgramsResponse(_message.Message):
    __slots__ = ["next_page_token", "programs"]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    PROGRAMS_FIELD_NUMBER: _ClassVar[int]
    next_page_token: str
    programs: _containers.RepeatedCompositeFieldContainer[ProgramInfo]
    def __init__(self, programs: _Optional[_Iterable[_Union[ProgramInfo, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class ListTensorsRequest(_message.Message):
    __slots__ = ["page_size", "page_token"]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    page_size: int
    page_token: str
    def __init__(self, page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListTensorsResponse(_message.Message):
    __slots__ = ["next_page_token", "tensors"]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    TENSORS_FIELD_NUMBER: _ClassVar[int]
    next_page_token: str
    tensors: _containers.RepeatedCompositeFieldContainer[TensorInfo]
    def __init__(self, tensors: _Optional[_Iterable[_Union[TensorInfo, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class LoadProgramRequest(_message.Message):
    __slots__ = ["checksum", "program"]
    CHECKSUM_FIELD_NUMBER: _ClassVar[int]
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    checksum: str
    program: _program_pb2.Program
    def __init__(self, program: _Optional[_Union[_program_pb2.Program, _Mapping]] = ..., checksum: _Optional[str] = ...) -> None: ...

class LoadProgramResponse(_message.Message):
    __slots__ = ["handle"]
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    handle: str
    def __init__(self, handle: _Optional[str] = ...) -> None: ...

class MatMulResponse(_message.Message):
    __slots__ = ["info", "result"]
    INFO_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    info: CallInfo
    result: _tensor_pb2.Tensor
    def __init__(self, result: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., info: _Optional[_Union[CallInfo, _Mapping]] = ...) -> None: ...

class MaterializeResponse(_message.Message):
    __slots__ = ["info", "result"]
    INFO_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    info: CallInfo
    result: _tensor_pb2.Tensor
    def __init__(self, result: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., info: _Optional[_Union[CallInfo, _Mapping]] = ...) -> None: ...

class ModelInfo(_message.Message):
    __slots__ = ["bytes", "error", "inputs", "math", "name", "outputs", "state", "version"]
    BYTES_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    MATH_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    bytes: int
    error: str
    inputs: _containers.RepeatedCompositeFieldContainer[_program_pb2.Input]
    math: _ops_pb2.Math
    name: str
    outputs: _containers.RepeatedCompositeFieldContainer[_program_pb2.Input]
    state: ModelState
    version: int
    def __init__(self, name: _Optional[str] = ..., version: _Optional[int] = ..., state: _Optional[_Union[ModelState, str]] = ..., error: _Optional[str] = ..., inputs: _Optional[_Iterable[_Union[_program_pb2.Input, _Mapping]]] = ..., outputs: _Optional[_Iterable[_Union[_program_pb2.Input, _Mapping]]] = ..., math: _Optional[_Union[_ops_pb2.Math, str]] = ..., bytes: _Optional[int] = ...) -> None: ...

class ModelName(_message.Message):
    __slots__ = ["name", "version"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    name: str
    version: int
    def __init__(self, name: _Optional[str] = ..., version: _Optional[int] = ...) -> None: ...

class PackResponse(_message.Message):
    __slots__ = ["info", "result"]
    INFO_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    info: CallInfo
    result: _tensor_pb2.Tensor
    def __init__(self, result: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., info: _Optional[_Union[CallInfo, _Mapping]] = ...) -> None: ...

class ProgramInfo(_message.Message):
    __slots__ = ["bytes", "handle", "idle_seconds", "nodes", "packed_bytes"]
    BYTES_FIELD_NUMBER: _ClassVar[int]
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    IDLE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    PACKED_BYTES_FIELD_NUMBER: _ClassVar[int]
    bytes: int
    handle: str
    idle_seconds: float
    nodes: int
    packed_bytes: int
    def __init__(self, handle: _Optional[str] = ..., nodes: _Optional[int] = ..., bytes: _Optional[int] = ..., packed_bytes: _Optional[int] = ..., idle_seconds: _Optional[float] = ...) -> None: ...

class PutTensorRequest(_message.Message):
    __slots__ = ["tensor"]
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    tensor: _tensor_pb2.Tensor
    def __init__(self, tensor: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ...) -> None: ...

class PutTensorResponse(_message.Message):
    __slots__ = ["tensor"]
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    tensor: TensorInfo
    def __init__(self, tensor: _Optional[_Union[TensorInfo, _Mapping]] = ...) -> None: ...

class QuantizeResponse(_message.Message):
    __slots__ = ["info", "quantization", "result"]
    INFO_FIELD_NUMBER: _ClassVar[int]
    QUANTIZATION_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    info: CallInfo
    quantization: _ops_pb2.Quantization
    result: _tensor_pb2.Tensor
    def __init__(self, result: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., info: _Optional[_Union[CallInfo, _Mapping]] = ..., quantization: _Optional[_Union[_ops_pb2.Quantization, _Mapping]] = ...) -> None: ...

class RequantizeResponse(_message.Message):
    __slots__ = ["info", "result"]
    INFO_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    info: CallInfo
    result: _tensor_pb2.Tensor
    def __init__(self, result: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., info: _Optional[_Union[CallInfo, _Mapping]] = ...) -> None: ...

class RunRequest(_message.Message):
    __slots__ = ["handle", "inputs", "keep", "model", "profile", "program", "results"]
    class InputsEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _tensor_pb2.Tensor
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ...) -> None: ...
    class ResultsEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _tensor_pb2.ResultOptions
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_tensor_pb2.ResultOptions, _Mapping]] = ...) -> None: ...
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    KEEP_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    handle: str
    inputs: _containers.MessageMap[str, _tensor_pb2.Tensor]
    keep: bool
    model: ModelName
    profile: bool
    program: _program_pb2.Program
    results: _containers.MessageMap[str, _tensor_pb2.ResultOptions]
    def __init__(self, program: _Optional[_Union[_program_pb2.Program, _Mapping]] = ..., handle: _Optional[str] = ..., model: _Optional[_Union[ModelName, _Mapping]] = ..., inputs: _Optional[_Mapping[str, _tensor_pb2.Tensor]] = ..., results: _Optional[_Mapping[str, _tensor_pb2.ResultOptions]] = ..., profile: bool = ..., keep: bool = ...) -> None: ...

class RunResponse(_message.Message):
    __slots__ = ["handle", "info", "outputs"]
    class OutputsEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _tensor_pb2.Tensor
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ...) -> None: ...
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    INFO_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    handle: str
    info: CallInfo
    outputs: _containers.MessageMap[str, _tensor_pb2.Tensor]
    def __init__(self, outputs: _Optional[_Mapping[str, _tensor_pb2.Tensor]] = ..., info: _Optional[_Union[CallInfo, _Mapping]] = ..., handle: _Optional[str] = ...) -> None: ...

class StepInfo(_message.Message):
    __slots__ = ["algorithm", "nodes", "op", "operations", "seconds"]
    ALGORITHM_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    OPERATIONS_FIELD_NUMBER: _ClassVar[int]
    OP_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    algorithm: str
    nodes: _containers.RepeatedScalarFieldContainer[str]
    op: str
    operations: int
    seconds: float
    def __init__(self, nodes: _Optional[_Iterable[str]] = ..., op: _Optional[str] = ..., algorithm: _Optional[str] = ..., operations: _Optional[int] = ..., seconds: _Optional[float] = ...) -> None: ...

class TensorInfo(_message.Message):
    __slots__ = ["bytes", "dtype", "handle", "packed_bytes", "shape"]
    BYTES_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    HANDLE_FIELD_NUMBER: _ClassVar[int]
    PACKED_BYTES_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    bytes: int
    dtype: _tensor_pb2.Dtype
    handle: str
    packed_bytes: int
    shape: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, handle: _Optional[str] = ..., dtype: _Optional[_Union[_tensor_pb2.Dtype, str]] = ..., shape: _Optional[_Iterable[int]] = ..., bytes: _Optional[int] = ..., packed_bytes: _Optional[int] = ...) -> None: ...

class UnpackResponse(_message.Message):
    __slots__ = ["info", "result"]
    INFO_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    info: CallInfo
    result: _tensor_pb2.Tensor
    def __init__(self, result: _Optional[_Union[_tensor_pb2.Tensor, _Mapping]] = ..., info: _Optional[_Union[CallInfo, _Mapping]] = ...) -> None: ...

class ViewInfo(_message.Message):
    __slots__ = ["index_expression", "kind", "operand"]
    INDEX_EXPRESSION_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    OPERAND_FIELD_NUMBER: _ClassVar[int]
    index_expression: str
    kind: str
    operand: str
    def __init__(self, operand: _Optional[str] = ..., kind: _Optional[str] = ..., index_expression: _Optional[str] = ...) -> None: ...

class ModelState(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []
