// `tilewire load`: makes up operands, runs the load generator and prints its report.
#include <malloc.h>

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>
#include <random>
#include <thread>

#include "absl/strings/str_format.h"
#include "tilewire/cli/commands.h"
#include "tilewire/cli/load_generator.h"
#include "tilewire/cli/op_options.h"
#include "tilewire/cli/operands.h"
#include "tilewire/cli/progress_bar.h"
#include "tilewire/cli/reports.h"
#include "tilewire/cli/values.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire::cli {
namespace {

constexpr int kCallersForRate = 64;
constexpr int kMaxCallers = 4096;
constexpr double kMinRate = 1e-3;
constexpr double kGiga = 1e9;

absl::StatusOr<Pace> ReadPace(const LoadArguments& load) {
  Pace pace{.concurrency = load.concurrency.value_or(load.rate ? kCallersForRate : 1),
            .rate = load.rate};
  if (pace.concurrency < 1 || pace.concurrency > kMaxCallers) {
    return Invalid("--concurrency is ", pace.concurrency, ", not from 1 to ", kMaxCallers);
  }
  if (load.rate && !(*load.rate >= kMinRate))
    return Invalid("--rate is ", *load.rate, ", below ", kMinRate);
  if (load.calls) {
    if (*load.calls < 1) return Invalid("--calls is ", *load.calls, ", not positive");
    pace.calls = *load.calls;
  } else {
    TW_ASSIGN_OR_RETURN(pace.duration, ParseTime("--duration", load.duration));
  }
  return pace;
}

// The same on every run, so that a server is sent the same weights only once.
absl::StatusOr<Tensor> MakeOperand(DType dtype, DimSpan shape) {
  std::minstd_rand random(shape.size());
  TW_ASSIGN_OR_RETURN(Tensor tensor,
                      Tensor::Allocate(IsByteInteger(dtype) ? dtype : DType::kFloat32, shape));
  if (IsByteInteger(dtype)) {
    std::ranges::generate(tensor.storage(), [&] { return static_cast<std::byte>(random()); });
    return tensor;
  }
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::ranges::generate(tensor.values<float>(), [&] { return uniform(random); });
  return Convert(tensor, dtype);
}

struct Shapes {
  Dims x;
  Dims w;  // A product's is [N, K].
};

absl::StatusOr<Shapes> ReadShapes(const Arguments& arguments) {
  const LoadArguments& load = arguments.load;
  TW_ASSIGN_OR_RETURN(const Dims shape, ParseDims("--shape", arguments.shape));
  if (load.op == "matmul") {
    if (shape.size() != 3) return BadValue("--shape", arguments.shape, "M,N,K");
    return Shapes{{shape[0], shape[2]}, {shape[1], shape[2]}};
  }
  if (load.op != "conv") return BadValue("--op", load.op, "matmul or conv");
  if (shape.size() < 3) return BadValue("--shape", arguments.shape, "that of a batch of images");
  Dims w(shape.size(), load.kernel);
  w[0] = load.filters;
  w[1] =
      (arguments.conv.channels_last ? shape.back() : shape[1]) / std::max(arguments.conv.groups, 1);
  return Shapes{shape, w};
}

using Caller = std::function<absl::Status(CallInfo&)>;

absl::StatusOr<Caller> MakeCaller(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  const Client& client = invocation.client;
  TW_ASSIGN_OR_RETURN(const Shapes shapes, ReadShapes(arguments));
  TW_ASSIGN_OR_RETURN(const Convolution convolution, ToConvolution(arguments.conv));
  TW_ASSIGN_OR_RETURN(ProductOptions common, ToProductOptions(client, arguments));
  common.call.metadata = invocation.call.metadata;
  TW_ASSIGN_OR_RETURN(const DType dtype,
                      ParseDTypeOr("--dtype", arguments.load.dtype, DType::kFloat32));
  const DType x_dtype = IsByteInteger(dtype)   ? DType::kUInt8
                        : IsBlockFormat(dtype) ? DType::kFloat32
                                               : dtype;
  TW_ASSIGN_OR_RETURN(const Tensor x, MakeOperand(x_dtype, shapes.x));
  TW_ASSIGN_OR_RETURN(TensorView w, MakeOperand(dtype, shapes.w));
  if (!arguments.load.inline_weights) {
    TW_ASSIGN_OR_RETURN(w, client.Put(w, invocation.call));
  }
  const bool is_product = arguments.load.op == "matmul";
  if (is_product) w = w.T();
  return [=](CallInfo& info) {
    ProductOptions options = common;
    options.call.info = &info;
    return is_product ? client.MatMul(x, w, std::move(options)).status()
                      : client.Conv(x, w, convolution, std::move(options)).status();
  };
}

nlohmann::json Summarize(const LoadReport& report) {
  const auto calls = static_cast<double>(report.latencies.size());
  const double divisor = std::max(calls, 1.0);
  nlohmann::json phases = nlohmann::json::object();
  for (const auto& [phase, seconds] : report.phase_seconds) phases[phase] = seconds / divisor;
  return {{"calls", report.latencies.size()},
          {"errors", report.errors},
          {"seconds", report.seconds},
          {"calls_per_second", calls / report.seconds},
          {"operations_per_second", report.operations / report.seconds},
          {"mean_batch_size", report.batch_sizes / divisor},
          {"latency_seconds",
           {{"p50", report.Percentile(0.5)},
            {"p90", report.Percentile(0.9)},
            {"p99", report.Percentile(0.99)},
            {"max", report.Percentile(1)}}},
          {"mean_phase_seconds", phases}};
}

void PrintTimes(const char* label, const nlohmann::json& times,
                std::initializer_list<const char*> names) {
  absl::PrintF("%-12s", label);
  for (const char* name : names)
    absl::PrintF("  %s %.3f", name, times.value(name, 0.0) / kMillisecond);
  absl::PrintF("\n");
}

void Print(const nlohmann::json& summary) {
  const auto number = [&](const char* key) { return summary.at(key).get<double>(); };
  absl::PrintF("%-12s  %.0f in %.2f s, in batches of %.1f on average\n", "calls", number("calls"),
               number("seconds"), number("mean_batch_size"));
  absl::PrintF("%-12s  %.1f calls/s, %.2f GOP/s\n", "throughput", number("calls_per_second"),
               number("operations_per_second") / kGiga);
  PrintTimes("latency, ms", summary.at("latency_seconds"), {"p50", "p90", "p99", "max"});
  PrintTimes("phases, ms", summary.at("mean_phase_seconds"),
             {"decode", "queue", "compute", "encode", "transport"});
  for (const auto& error : summary.at("errors").items()) {
    absl::PrintF("%-12s  %d %s\n", "errors", error.value().get<int64_t>(), error.key());
  }
}

}  // namespace

absl::Status GenerateLoad(const Invocation& invocation) {
  TW_ASSIGN_OR_RETURN(const Pace pace, ReadPace(invocation.arguments.load));
  // By default each of many callers faults in a heap of its own, perhaps on the server's
  // processors.
  mallopt(M_ARENA_MAX, static_cast<int>(std::max(std::thread::hardware_concurrency(), 1U)));
  TW_ASSIGN_OR_RETURN(const Caller caller, MakeCaller(invocation));
  // The first call has the weights packed, and shows a mistake once and not a thousand times.
  CallInfo warm_up;
  TW_RETURN_IF_ERROR(caller(warm_up));

  std::optional<WorkTimer> timer;
  if (invocation.call.progress) timer.emplace("calling", pace.duration);
  const LoadReport report = RunLoad(pace, caller);
  timer.reset();
  if (invocation.arguments.json) {
    std::cout << Summarize(report) << "\n";
  } else {
    Print(Summarize(report));
  }
  return Annotate(report.first_error, "the first failure");
}

}  // namespace tilewire::cli
