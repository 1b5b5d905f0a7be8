// Runs and explains served models.
#include "tilewire/client/model.h"

#include <vector>

#include "tilewire/client/internal/reports.h"
#include "tilewire/client/internal/session.h"
#include "tilewire/client/internal/start_run.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire {
namespace {

// Only the outputs that the options place are named. The others come as they are.
absl::Status DescribeModelRun(const ServedModel& model, const NamedTensors& inputs,
                              const RunOptions& options, internal::Request& request) {
  v1::ModelName& name = *request.header.mutable_run()->mutable_model();
  name.set_name(model.name());
  name.set_version(model.version());
  std::vector<std::string> placed;
  for (const auto& [output, tensor] : options.out) placed.push_back(output);
  for (const auto& [output, layout] : options.out_layouts) {
    if (!options.out.contains(output)) placed.push_back(output);
  }
  return Annotate(request.SetRun(inputs, placed, options), "run");
}

}  // namespace

absl::StatusOr<ServedModel::Outputs> ServedModel::Run(const NamedTensors& inputs,
                                                      const RunOptions& options) const {
  internal::Request request;
  TW_RETURN_IF_ERROR(DescribeModelRun(*this, inputs, options, request));
  TW_ASSIGN_OR_RETURN(internal::Reply reply, session_->Call(request, options.call));
  return std::move(reply.results);
}

Future<ServedModel::Outputs> ServedModel::Start(NamedTensors inputs, RunOptions options) const {
  return internal::StartRun(*this, std::move(inputs), std::move(options));
}

absl::StatusOr<CallPlan> ServedModel::Explain(const NamedTensors& inputs,
                                              const RunOptions& options) const {
  internal::Request request;
  request.explain = true;
  TW_RETURN_IF_ERROR(DescribeModelRun(*this, inputs, options, request));
  TW_ASSIGN_OR_RETURN(const internal::Reply reply, session_->Call(request, options.call));
  return internal::FromProto(reply.header.explain());
}

}  // namespace tilewire
