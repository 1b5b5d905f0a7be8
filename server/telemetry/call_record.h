// What is noted about one call, for its reply, the log and the metrics.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "tilewire/engine/tensor/dtype.h"
#include "tilewire/server/base/clock.h"

namespace tilewire::server {

// In the order of their fields in ExecuteRequest.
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
  kExecute,  // Until its header says which call it carries.
};

struct MethodNames {
  const char* path;
  const char* label;
};

inline constexpr std::array<MethodNames, 17> kMethods = {{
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
    {"/tilewire.v1.ComputeService/Execute", "execute"},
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

  // Set once a plan has run. The calls of a batch share its time equally.
  int64_t operations = 0;
  double busy_seconds = 0;
  int batch_size = 0;
};

}  // namespace tilewire::server
