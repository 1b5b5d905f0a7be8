// What servers report: about a call, a plan, a resident tensor and themselves.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "tilewire/engine/output/math.h"
#include "tilewire/engine/tensor/tensor.h"

namespace tilewire {

// How a call's tensors travelled. A call that used shared memory for any of them counts as that.
enum class Transport : uint8_t { kUnary, kStream, kSharedMemory };

// "unary", "stream" or "shared memory".
const char* Name(Transport transport);

// One planned op, after fusion.
struct StepInfo {
  std::vector<std::string> nodes;
  std::string op;
  std::string algorithm;
  int64_t operations = 0;  // A multiply-add is two.
  double seconds = 0;      // 0 in a plan.
};

struct CallInfo {
  std::string request_id;  // Also in the server's log.
  std::string replica;     // The address that answered.
  Transport transport = Transport::kUnary;
  std::string algorithm;
  std::string isa;
  int64_t operations = 0;
  double decode_seconds = 0;
  double queue_seconds = 0;
  double compute_seconds = 0;
  double encode_seconds = 0;
  int batch_size = 0;           // How many calls ran as one.
  std::vector<StepInfo> steps;  // With RunOptions::profile.
  int64_t model_version = 0;    // That answered, if the call named a model.
};

// How a call would run.
struct CallPlan {
  struct OperandInfo {
    std::string name;
    std::string kind;              // "contiguous", "strided", "padded" or "reshaped".
    std::string index_expression;  // C statements that locate an element.
  };

  std::string text;  // For people to read.
  std::string isa;
  std::vector<StepInfo> steps;
  int64_t scratch_bytes = 0;
  std::vector<OperandInfo> operands;
  std::map<std::string, TensorSpec> results;  // A single op's is called "result".
};

struct TensorInfo {
  std::string handle;
  DType dtype = DType::kFloat32;
  Dims shape;
  int64_t bytes = 0;
  int64_t packed_bytes = 0;  // Of the packed forms beside the elements.
};

struct ProgramInfo {
  std::string handle;
  int64_t nodes = 0;
  int64_t bytes = 0;  // With its resident weights, which other programs may share.
  int64_t packed_bytes = 0;
  double idle_seconds = 0;  // Since it was last loaded or run.
};

// One version of a served model.
struct ModelInfo {
  enum class State : uint8_t { kLoading, kReady, kFailed };

  struct Declaration {
    std::string name;
    DType dtype = DType::kFloat32;
    Dims shape;                           // With -1 where it may vary.
    std::vector<std::string> axis_names;  // None, or one for each axis, which may be empty.
  };

  std::string name;
  int64_t version = 0;
  State state = State::kLoading;
  // Why its present file could not be loaded. A model that is ready still serves an earlier one.
  std::string error;
  // The rest is set only if it is ready.
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
  Math math = Math::kStrict;
  int64_t bytes = 0;
};

// "loading", "ready" or "failed".
const char* Name(ModelInfo::State state);

struct ServerInfo {
  std::string version;
  std::string isa;
  std::vector<std::string> supported_isas;
  int threads = 0;
  std::map<std::string, int64_t> limits;  // By flag, such as "memory-limit".
  int64_t store_bytes = 0;                // Held by the caller's tenant.
  std::string shared_memory_socket;       // Empty if shared memory is off.
};

// A server's short code for the cause of a failure, such as "queue_full", and its id for the call.
// Both are empty for a failure that no server reported.
std::string ReasonOf(const absl::Status& status);
std::string RequestIdOf(const absl::Status& status);

}  // namespace tilewire
