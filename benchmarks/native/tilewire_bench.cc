// tilewire-bench: times the engine in process, for a profiler or for ./dev bench.
#include <memory>
#include <stdexcept>
#include <utility>
#include <vector>

#include "tilewire/benchmarks/native/limits.h"
#include "tilewire/benchmarks/native/worker.h"
#include "tilewire/engine/ops/conv.h"
#include "tilewire/engine/ops/matmul.h"

namespace tilewire::bench {
namespace {

void Check(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

template <typename T>
T Checked(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

std::vector<TensorSpec> SpecsOf(const Work& work) {
  const View first(work.FirstShape());
  const View second(work.SecondShape());
  switch (work.type) {
    case Type::kBf16:
      return {{DType::kBFloat16, first}, {DType::kBFloat16, second, work.resident}};
    case Type::kInt8:
      return {{DType::kUInt8, first}, {DType::kInt8, second, work.resident}};
    case Type::kQ4:
      return {{DType::kFloat32, first},
              {DType::kQ4_0, Checked(second.Permute({1, 0})), work.resident}};
    default:
      return {{DType::kFloat32, first}, {DType::kFloat32, second, work.resident}};
  }
}

OperatorOr Plan(const Task& task, Math math, const Cpu& cpu) {
  const Work& work = task.work;
  std::vector<TensorSpec> specs = SpecsOf(work);
  std::vector<Stage> stages;
  if (work.conv) {
    const DType bias = work.type == Type::kInt8 ? DType::kInt32 : DType::kFloat32;
    specs.push_back({bias, View({work.outputs}), work.resident});
    stages.emplace_back(BiasStage{2});
  }
  if (work.type == Type::kBf16) stages.emplace_back(CastStage{DType::kFloat32});
  if (!work.conv) return PlanMatMul(specs, {.stages = stages, .math = math}, {}, cpu);

  if (work.type == Type::kInt8) {
    const auto* scales = task.operands.scales.data<float>();
    stages.emplace_back(
        RequantizeStage{.scales = {scales, scales + work.outputs}, .zero_point = kOutputZeroPoint});
    stages.emplace_back(CastStage{DType::kUInt8});
  }
  const ConvOptions options{.window = {{work.stride}, {work.dilation}, {{work.pad(), work.pad()}}},
                            .groups = work.groups,
                            .channels_last = work.channels_last,
                            .stages = stages,
                            .math = math};
  return PlanConv(specs, options, {}, cpu);
}

// A process keeps the number of threads that its first work asks for.
ThreadPool& Pool(int threads) {
  static auto* const pool = new ThreadPool(threads);
  return *pool;
}

Job Prepare(const Task& task, Math math) {
  Cpu cpu = DetectCpu();
  cpu.threads = task.work.threads;
  const std::shared_ptr<const Operator> op = Checked(Plan(task, math, cpu));
  const auto scratch =
      std::make_shared<Buffer>(Checked(Buffer::Allocate(op->info().scratch_bytes)));
  const auto cache = task.work.resident ? std::make_shared<UnboundedPackCache>() : nullptr;
  std::vector<Operand> operands = {{task.operands.first.data()},
                                   {task.operands.second.data(), cache.get()}};
  if (task.work.conv) operands.push_back({task.operands.bias.data()});
  const auto run = [op, scratch, cache, operands, result = task.result, pool = &Pool(cpu.threads)] {
    Check(op->Run(operands, {result}, {pool, scratch->span()}));
  };
  return {run, std::string(op->info().algorithm) + " " + Name(cpu.isa)};
}

}  // namespace
}  // namespace tilewire::bench

int main(int argc, char** argv) {
  namespace bench = tilewire::bench;
  using tilewire::Math;
  const bench::Program program{
      .description = "Times Tilewire's engine. ./dev bench sets it beside other libraries.",
      .methods = {{"strict", [](const auto& task) { return bench::Prepare(task, Math::kStrict); }},
                  {"fast", [](const auto& task) { return bench::Prepare(task, Math::kFast); }}},
      .default_method = "strict",
      .print_limits = [](int threads) { bench::PrintLimits(tilewire::DetectCpu().isa, threads); }};
  return bench::Main(program, argc, argv);
}
