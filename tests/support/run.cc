// Sets up the memory of a run and inspects it afterwards.
#include "tilewire/tests/support/run.h"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire::test {
namespace {

class FullPackCache final : public PackCache {
 public:
  absl::StatusOr<std::shared_ptr<const Buffer>> GetOrBuild(const std::string& /*key*/,
                                                           int64_t /*bytes*/,
                                                           Builder /*build*/) override {
    return std::shared_ptr<const Buffer>();
  }
};

// Checks the bytes of a result's storage that hold no element, and overwrites the others.
absl::Status CheckSpareBytes(const ResultSpec& result, const GuardedBuffer& storage) {
  if (!storage.MarginsIntact()) return absl::InternalError("wrote outside the result");
  const TensorSpec& spec = result.tensor;
  const int64_t count = spec.view.size();
  if (BytesOf(spec.dtype, count) == storage.size()) return absl::OkStatus();
  const std::byte spare = result.tile_padding ? std::byte{0} : kPoison;
  const int64_t width = SizeOf(spec.dtype);
  Dims index(spec.rank());
  for (int64_t i = 0; i < count; ++i, Advance(index, spec.shape())) {
    std::fill_n(storage.data() + Locate(spec.view, index).value_or(0) * width, width, spare);
  }
  if (std::count(storage.data(), storage.data() + storage.size(), spare) == storage.size()) {
    return absl::OkStatus();
  }
  return absl::InternalError(result.tile_padding ? "a tile's spare positions are not zero"
                                                 : "wrote into a gap of the result");
}

}  // namespace

std::vector<Cpu> TestCpus() {
  std::vector<Cpu> cpus;
  for (const Isa isa : SupportedIsas()) {
    cpus.push_back({.isa = isa});
    cpus.push_back({.isa = isa, .threads = 3, .l1_bytes = 4 << 10, .l2_bytes = 16 << 10});
  }
  return cpus;
}

std::string Describe(const Cpu& cpu) {
  return absl::StrCat(Name(cpu.isa), ", ", cpu.threads, " threads, L2 of ", cpu.l2_bytes);
}

int Draws(int usual) {
  const char* effort = std::getenv("TILEWIRE_TEST_EFFORT");
  return effort == nullptr ? usual : std::max(static_cast<int>(usual * std::stod(effort)), 1);
}

ThreadPool& SharedPool() {
  static auto* const pool = new ThreadPool(4);
  return *pool;
}

Stored Resident(Stored tensor, bool room) {
  tensor.spec.resident = true;
  if (room) {
    tensor.packed = std::make_shared<UnboundedPackCache>();
  } else {
    tensor.packed = std::make_shared<FullPackCache>();
  }
  return tensor;
}

std::vector<TensorSpec> SpecsOf(absl::Span<const Stored> tensors) {
  std::vector<TensorSpec> specs;
  for (const Stored& tensor : tensors) specs.push_back(tensor.spec);
  return specs;
}

absl::StatusOr<std::vector<Array>> RunAll(const Operator& op, absl::Span<const Stored> operands,
                                          const Cancellation* cancellation) {
  const OperatorInfo& info = op.info();
  std::vector<Operand> inputs;
  for (const Stored& tensor : operands) {
    inputs.push_back({tensor.storage.data(), tensor.packed.get()});
  }
  std::vector<GuardedBuffer> storage;
  std::vector<std::byte*> outputs;
  for (const ResultSpec& result : info.results) {
    outputs.push_back(storage.emplace_back(result.bytes).data());
  }
  const GuardedBuffer scratch(info.scratch_bytes, kAlignment);
  const Context context{.pool = &SharedPool(),
                        .scratch = {scratch.data(), static_cast<size_t>(scratch.size())},
                        .cancellation = cancellation};
  TW_RETURN_IF_ERROR(op.Run(inputs, outputs, context));

  if (!scratch.MarginsIntact()) return absl::InternalError("wrote outside the scratch");
  std::vector<Array> results;
  for (size_t i = 0; i < storage.size(); ++i) {
    results.push_back(Load(info.results[i].tensor, outputs[i]));
    TW_RETURN_IF_ERROR(CheckSpareBytes(info.results[i], storage[i]));
  }
  return results;
}

absl::StatusOr<Array> RunPlan(const OperatorOr& plan, absl::Span<const Stored> operands,
                              const Cancellation* cancellation) {
  TW_RETURN_IF_ERROR(plan.status());
  TW_ASSIGN_OR_RETURN(std::vector<Array> results, RunAll(**plan, operands, cancellation));
  return std::move(results.front());
}

}  // namespace tilewire::test
