// What is noted about one call, for its reply, the log and the metrics.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/container/inlined_vector.h"
#include "tilewire/engine/tensor/dtype.h"
#include "tilewire/engine/tensor/shape.h"
#include "tilewire/server/base/clock.h"

namespace tilewire::server {

class ModelActivity;

// ComputeService's methods come first, in the order of their fields in ExecuteRequest.
enum class Method : uint8_t {
  kMatMul,
  kConv,
  kPack,
  kUnpack,
  kMaterialize,
  kQuantize,
  kDequantize,
  kRequantize,
  kRun,
  kLoadProgram,
  kExplain,
  kPutTensor,
  kGetTensor,
  kListTensors,
  kDeleteTensor,
  kGetInfo,
  kListModels,
  kListPrograms,
  kExecute,  // Until its header says which call it carries.
  // The Open Inference Protocol, over gRPC or HTTP, and the data of the status page.
  kInfer,
  kMetadata,
  kStatus,
};

struct MethodNames {
  const char* path;  // Null outside ComputeService.
  const char* label;
};

inline constexpr std::array<MethodNames, 22> kMethods = {{
    {"/tilewire.v1.ComputeService/MatMul", "matmul"},
    {"/tilewire.v1.ComputeService/Conv", "conv"},
    {"/tilewire.v1.ComputeService/Pack", "pack"},
    {"/tilewire.v1.ComputeService/Unpack", "unpack"},
    {"/tilewire.v1.ComputeService/Materialize", "materialize"},
    {"/tilewire.v1.ComputeService/Quantize", "quantize"},
    {"/tilewire.v1.ComputeService/Dequantize", "dequantize"},
    {"/tilewire.v1.ComputeService/Requantize", "requantize"},
    {"/tilewire.v1.ComputeService/Run", "run"},
    {"/tilewire.v1.ComputeService/LoadProgram", "load_program"},
    {"/tilewire.v1.ComputeService/Explain", "explain"},
    {"/tilewire.v1.ComputeService/PutTensor", "put_tensor"},
    {"/tilewire.v1.ComputeService/GetTensor", "get_tensor"},
    {"/tilewire.v1.ComputeService/ListTensors", "list_tensors"},
    {"/tilewire.v1.ComputeService/DeleteTensor", "delete_tensor"},
    {"/tilewire.v1.ComputeService/GetInfo", "get_info"},
    {"/tilewire.v1.ComputeService/ListModels", "list_models"},
    {"/tilewire.v1.ComputeService/ListPrograms", "list_programs"},
    {"/tilewire.v1.ComputeService/Execute", "execute"},
    {nullptr, "infer"},
    {nullptr, "metadata"},
    {nullptr, "status"},
}};

inline const char* Name(Method method) { return kMethods.at(static_cast<size_t>(method)).label; }

enum class Phase : uint8_t { kDecode, kQueue, kCompute, kEncode };

inline constexpr std::array kPhaseNames = {"decode", "queue", "compute", "encode"};

// Divides a call's time among its phases, to which it may return. It starts in the first.
class PhaseTimer {
 public:
  void Enter(Phase phase) {
    const Clock::time_point now = Clock::now();
    spent_.at(static_cast<size_t>(current_)) += now - since_;
    current_ = phase;
    since_ = now;
  }

  // Brings the current phase's time up to date.
  void Update() { Enter(current_); }

  double seconds(Phase phase) const { return Seconds(spent_.at(static_cast<size_t>(phase))); }
  double total_seconds() const { return Seconds(since_ - start_); }

 private:
  Clock::time_point start_ = Clock::now();
  Clock::time_point since_ = start_;
  Phase current_ = Phase::kDecode;
  std::array<Clock::duration, kPhaseNames.size()> spent_ = {};
};

struct CallRecord {
  Method method = Method::kExecute;
  std::optional<DType> dtype;  // Of the first operand.
  PhaseTimer phases;
  int64_t received_bytes = 0;
  int64_t sent_bytes = 0;

  // What was run, for the log: a served model or a program's handle, and its first inputs' shapes.
  std::shared_ptr<ModelActivity> model;
  std::string program;
  absl::InlinedVector<Dims, 3> shapes;

  // Set once a plan has run. The calls of a batch share its time equally.
  int64_t operations = 0;
  double busy_seconds = 0;
  int batch_size = 0;
};

}  // namespace tilewire::server
