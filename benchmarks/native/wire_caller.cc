// Makes one kind of call again and again for the wire benchmarks.
//
//   tilewire-bench-caller ROUTE TARGET OP X.npy W.npy RESULT.npy
//
// ROUTE is "echo", "inline", "resident", "staged" (resident weights, ordinary tensors through
// shared memory), "shared" (the same with shared tensors) or "put", with an address as TARGET; or
// "local", the engine in this process, with a number of threads. OP is "matmul", "conv" or
// "materialize".
//
// The line "CALLS CALLERS" is answered with the seconds in all and then those of each call. The
// line "0 0" writes the result of one more call.
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <functional>
#include <iostream>
#include <string>

#include "tilewire/cli/load_generator.h"
#include "tilewire/cli/npy.h"
#include "tilewire/client/client.h"
#include "tilewire/engine/ops/conv.h"
#include "tilewire/engine/ops/matmul.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/v1/service.grpc.pb.h"

namespace tilewire::bench {
namespace {

using Call = std::function<absl::StatusOr<Tensor>()>;

struct Job {
  std::string route;
  std::string target;
  std::string op;
  Tensor x;
  Tensor w;
};

const Convolution& SameChannelsLast() {
  static const Convolution convolution{.auto_pad = AutoPad::kSameUpper, .channels_last = true};
  return convolution;
}

Operation OperationOf(const std::string& op, TensorView x, TensorView w,
                      std::optional<Tensor> out = {}) {
  if (op == "materialize") return Operation::Materialize(std::move(x), {.out = std::move(out)});
  if (op == "matmul") return Operation::MatMul(std::move(x), std::move(w), {.out = std::move(out)});
  return Operation::Conv(std::move(x), std::move(w), SameChannelsLast(), {.out = std::move(out)});
}

Call Echo(const Job& job) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  const std::shared_ptr<v1::ComputeService::Stub> stub = v1::ComputeService::NewStub(
      grpc::CreateCustomChannel(job.target, grpc::InsecureChannelCredentials(), arguments));
  return [stub, x = job.x]() -> absl::StatusOr<Tensor> {
    v1::MaterializeRequest request;
    request.mutable_x()->set_data(x.data(), x.storage().size());
    const auto response = std::make_shared<v1::MaterializeResponse>();
    grpc::ClientContext context;
    const grpc::Status status = stub->Materialize(&context, request, response.get());
    if (!status.ok()) return absl::UnknownError(status.error_message());
    return TensorRef(x.dtype(), response->result().data().data(), x.shape(), {}, response);
  };
}

// With everything planned, packed and allocated beforehand.
absl::StatusOr<Call> Local(const Job& job) {
  const int threads = std::stoi(job.target);
  TensorSpec weights = job.w.spec();
  weights.resident = true;
  Cpu cpu = DetectCpu();
  cpu.threads = threads;
  const ConvOptions conv{.window = {.auto_pad = AutoPad::kSameUpper}, .channels_last = true};
  TW_ASSIGN_OR_RETURN(const std::shared_ptr<const Operator> plan,
                      job.op == "matmul" ? PlanMatMul({job.x.spec(), weights}, {}, {}, cpu)
                                         : PlanConv({job.x.spec(), weights}, conv, {}, cpu));
  TW_ASSIGN_OR_RETURN(const Tensor x, job.x.Copy());
  TW_ASSIGN_OR_RETURN(const Tensor scratch,
                      Tensor::Allocate(DType::kUInt8, {plan->info().scratch_bytes}));
  TW_ASSIGN_OR_RETURN(const Tensor y,
                      Tensor::Allocate(DType::kFloat32, plan->info().results[0].tensor.shape()));
  return [=, w = job.w, pool = std::make_shared<ThreadPool>(threads),
          packed = std::make_shared<UnboundedPackCache>()]() -> absl::StatusOr<Tensor> {
    TW_RETURN_IF_ERROR(plan->Run({{x.storage().data()}, {w.storage().data(), packed.get()}},
                                 {y.storage().data()}, {pool.get(), scratch.storage()}));
    return y;
  };
}

// Deleting the tensor each time keeps the next upload from being skipped.
Call Put(const Job& job, const Client& client) {
  return [client, x = job.x]() -> absl::StatusOr<Tensor> {
    TW_ASSIGN_OR_RETURN(const Resident resident, client.Put(x));
    TW_RETURN_IF_ERROR(client.Delete(resident).status());
    return x;
  };
}

absl::StatusOr<Call> Remote(const Job& job) {
  const bool shares = job.route == "staged" || job.route == "shared";
  TW_ASSIGN_OR_RETURN(const Client client,
                      Client::Connect(job.target, {.snapshots = false, .shared_memory = shares}));
  if (job.route == "put") return Put(job, client);
  Tensor x = job.x;
  TensorView w = job.w;
  std::optional<Tensor> out;
  if (job.route != "inline") {
    TW_ASSIGN_OR_RETURN(w, client.Put(w));
  }
  if (job.route == "shared") {
    TW_ASSIGN_OR_RETURN(x, client.AllocateShared(x.dtype(), x.shape()));
    std::ranges::copy(job.x.storage(), x.storage().data());
    TW_ASSIGN_OR_RETURN(CallPlan plan, client.Explain(OperationOf(job.op, x, w)));
    TW_ASSIGN_OR_RETURN(out,
                        client.AllocateShared(DType::kFloat32, plan.results["result"].shape()));
  }
  return [=, op = job.op] { return client.Execute(OperationOf(op, x, w, out)); };
}

absl::Status Save(const Call& call, const std::string& path) {
  TW_ASSIGN_OR_RETURN(const Tensor result, call());
  TW_ASSIGN_OR_RETURN(internal::StagedFile file, cli::StageNpy(path, result));
  return file.Commit();
}

absl::Status Time(const Call& call, const cli::Pace& pace) {
  const cli::LoadReport report = cli::RunLoad(pace, [&](CallInfo&) { return call().status(); });
  std::cout << report.seconds;
  for (const double latency : report.latencies) std::cout << " " << latency;
  return report.first_error;
}

absl::Status Serve(const std::vector<std::string>& words) {
  if (words.size() != 6) return Invalid("expected ROUTE TARGET OP X.npy W.npy RESULT.npy");
  TW_ASSIGN_OR_RETURN(Tensor x, cli::ReadNpy(words[3]));
  TW_ASSIGN_OR_RETURN(Tensor w, cli::ReadNpy(words[4]));
  const Job job{words[0], words[1], words[2], std::move(x), std::move(w)};
  TW_ASSIGN_OR_RETURN(const Call call, job.route == "echo"    ? Echo(job)
                                       : job.route == "local" ? Local(job)
                                                              : Remote(job));
  for (cli::Pace pace; std::cin >> pace.calls >> pace.concurrency;) {
    TW_RETURN_IF_ERROR(pace.calls == 0 ? Save(call, words[5]) : Time(call, pace));
    std::cout << "\n" << std::flush;
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace tilewire::bench

int main(int argc, char** argv) {
  const absl::Status status = tilewire::bench::Serve({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}
