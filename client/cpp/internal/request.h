// One call as the client builds it: a header, and the tensors that go with it and come back.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tilewire/client/graph.h"
#include "tilewire/client/internal/describe.h"
#include "tilewire/client/internal/resident_state.h"
#include "tilewire/v1/service.pb.h"

namespace tilewire::internal {

// The name of a single op's result, and of the field that holds it.
inline constexpr char kResultName[] = "result";

// An operand in memory. Each attempt fills in its message for the transport that it chose.
struct Upload {
  v1::Tensor* message;
  Tensor elements;
  bool keep = false;
};

// A result, and where the caller wants it.
struct Download {
  std::string name;
  v1::ResultOptions* message;
  ResultLayout layout;
  std::optional<Tensor> out;
  std::optional<TensorSpec> spec;  // Its dtype and shape, once they are known.
};

// A program, as a request that names it by handle needs it after NOT_FOUND.
struct ProgramSource {
  v1::Program program;
  std::map<std::string, ResidentPtr> weights;  // By handle.
  std::string checksum;  // Of the program, if it came from a file that has one.
};

// The call or reply inside an ExecuteRequest or ExecuteResponse, which must hold one.
google::protobuf::Message& PartOf(google::protobuf::Message& envelope);

// It points into itself, so it stays where it is made.
class Request final : public Binder {
 public:
  Request() = default;
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;
  ~Request() = default;

  absl::Status SetOperation(const OperationState& operation);
  // Fills in all of a RunRequest but its program, with a download for each of `outputs`.
  absl::Status SetRun(const NamedTensors& inputs, std::span<const std::string> outputs,
                      const RunOptions& options);
  absl::Status AddDownload(std::string name, v1::ResultOptions* message, ResultLayout layout,
                           std::optional<Tensor> out);

  // A served model can be replaced at any time, so only the reply tells its results for sure.
  bool names_model() const { return header.run().has_model(); }

  // The same call as an ExplainRequest. Its uploads have no storage yet.
  v1::ExplainRequest ToExplain();

  // Makes the next attempt carry a resident operand's snapshot, or the program, and ask the server
  // to keep it. False if the request has none under this handle.
  bool Inline(const std::string& handle);

  // The snapshot of any resident tensor that the request uses.
  std::optional<Tensor> FindSnapshot(const std::string& handle) const;

  v1::ExecuteRequest header;
  std::vector<Upload> uploads;
  std::vector<Download> downloads;
  int64_t result_bytes = 0;  // A guess.
  const ProgramSource* program = nullptr;
  ResidentPtr fetched;  // What GetTensor asks for.

  bool explain = false;  // Asks only for the plan.
  bool must_stream = false;
  bool lost_region = false;  // A server did not know a region that an attempt named.

 private:
  struct ResidentOperand {
    v1::Tensor* message;
    ResidentPtr state;
  };

  absl::Status BindMemory(const Tensor& tensor, v1::Tensor* message) override;
  absl::Status BindResident(const ResidentPtr& resident, v1::Tensor* message) override;
  absl::Status BindSymbol(const Symbol& symbol, v1::Tensor* message) override;

  std::vector<ResidentOperand> residents_;
};

}  // namespace tilewire::internal
