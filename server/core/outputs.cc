// Places results in pooled or shared memory, and puts them into the reply.
#include "tilewire/server/core/outputs.h"

#include <algorithm>
#include <functional>
#include <utility>
#include <variant>

#include "tilewire/engine/tensor/status.h"
#include "tilewire/wire/tensor.h"

namespace tilewire::server {
namespace {

int64_t ValueBytes(const ResultSpec& spec) {
  return spec.bytes / SizeOf(spec.tensor.dtype) * SizeOf(DType::kFloat64);
}

}  // namespace

absl::Status Outputs::ReadLayouts(std::span<const Target> targets) {
  for (const Target& target : targets) {
    TW_ASSIGN_OR_RETURN(ResultLayout layout,
                        Annotate(wire::FromProto(*target.options), target.label));
    layouts_.push_back(std::move(layout));
    outputs_.push_back({&target});
  }
  return absl::OkStatus();
}

absl::Status Outputs::Bind(std::span<const ResultSpec> results, const Inputs& inputs,
                           bool as_values) {
  int64_t data_bytes = 0;
  int64_t value_bytes = 0;
  bool any_shared = false;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    Output& output = outputs_[i];
    output.spec = &results[i];
    TW_RETURN_IF_ERROR(Annotate(BindOne(output, layouts_[i]), output.target->label));
    if (output.shared.region != nullptr) {
      any_shared = true;
    } else if (as_values && !IsBlockFormat(output.spec->tensor.dtype)) {
      output.as_values = true;
      value_bytes = SaturatingSum(value_bytes, ValueBytes(*output.spec));
    } else {
      data_bytes = SaturatingSum(data_bytes, output.spec->bytes);
    }
  }
  if (any_shared) TW_RETURN_IF_ERROR(CheckNoOverlap(inputs));
  // What could not be held at all is refused for that, by the reservation.
  if (BytesToReserve() > call_.resources.budget.capacity()) return absl::OkStatus();
  return exchange_.CheckReplySize(data_bytes, value_bytes);
}

absl::Status Outputs::BindOne(Output& output, const ResultLayout& layout) {
  const ResultSpec& spec = *output.spec;
  const v1::ResultOptions& options = *output.target->options;
  if (options.has_shared()) {
    TW_ASSIGN_OR_RETURN(output.shared,
                        FindShared(options.shared(), spec.tensor.dtype, spec.bytes, call_));
    return absl::OkStatus();
  }
  // A gap would carry bytes that the call did not compute.
  const auto* strided = std::get_if<StridedLayout>(&layout);
  if (strided != nullptr && spec.bytes != DenseBytes(spec.tensor)) {
    return Invalid("strides ", ToString(strided->strides), " and offset ", strided->offset,
                   " leave gaps in ", ToString(spec.tensor.shape()),
                   ", which only a result in shared memory may have");
  }
  return absl::OkStatus();
}

absl::Status Outputs::CheckNoOverlap(const Inputs& inputs) const {
  struct Extent {
    std::span<const std::byte> bytes;
    const std::string* label;
    bool written;

    const std::byte* begin() const { return bytes.data(); }
    const std::byte* end() const { return bytes.data() + bytes.size(); }
  };
  std::vector<Extent> extents;
  for (const Input& input : inputs.all()) {
    if (input.region != nullptr) extents.push_back({input.bytes, &input.source->label, false});
  }
  for (const Output& output : outputs_) {
    extents.push_back({output.shared.bytes, &output.target->label, true});
  }
  std::erase_if(extents, [](const Extent& extent) { return extent.bytes.empty(); });
  std::ranges::sort(extents, std::less(), &Extent::begin);

  // Of the extents that begin earlier, the one that reaches furthest, and the last written one.
  const Extent* furthest = nullptr;
  const Extent* last_written = nullptr;
  for (const Extent& extent : extents) {
    const Extent* rival = extent.written ? furthest : last_written;
    if (rival != nullptr && std::less()(extent.begin(), rival->end())) {
      return Invalid(*extent.label, " and ", *rival->label, " overlap in shared memory");
    }
    if (furthest == nullptr || std::less()(furthest->end(), extent.end())) furthest = &extent;
    if (extent.written) last_written = &extent;
  }
  return absl::OkStatus();
}

int64_t Outputs::BytesToReserve() const {
  int64_t total = 0;
  for (const Output& output : outputs_) {
    if (output.shared.region != nullptr) continue;
    total = SaturatingSum(total, MemoryBudget::BorrowedSize(output.spec->bytes));
    // Numbers are held by the message, and again once it is serialized.
    if (output.as_values) total = SaturatingSum(total, 2 * ValueBytes(*output.spec));
  }
  return total;
}

absl::Status Outputs::Allocate(Reservation& memory) {
  for (Output& output : outputs_) {
    if (output.shared.region != nullptr) {
      storage_.push_back(output.shared.bytes.data());
      continue;
    }
    TW_ASSIGN_OR_RETURN(Block block, call_.resources.budget.Borrow(memory, output.spec->bytes,
                                                                   call_.caller.tenant));
    output.block = std::make_shared<Block>(std::move(block));
    storage_.push_back(output.block->data());
  }
  return absl::OkStatus();
}

bool Outputs::is_row_major() const {
  return std::ranges::all_of(outputs_, [](const Output& output) {
    const View& view = output.spec->tensor.view;
    return view.kind() == ViewKind::kContiguous && view.offset() == 0 && !output.spec->tile_padding;
  });
}

bool Outputs::is_sent_as_bytes(size_t index) const {
  return outputs_.at(index).shared.region == nullptr && !outputs_.at(index).as_values;
}

void Outputs::Deliver(size_t index, v1::Tensor& tensor) const {
  const Output& output = outputs_.at(index);
  const ResultSpec& spec = *output.spec;
  DescribeResult(spec, layouts_.at(index), tensor);
  if (output.shared.region != nullptr) {
    *tensor.mutable_shared() = output.target->options->shared();
  } else if (output.as_values) {
    ReadNumbers(spec, output.block->data(), *tensor.mutable_values());
  } else {
    exchange_.Attach(tensor, {output.block->data(), static_cast<size_t>(spec.bytes)}, output.block);
  }
}

void DescribeResult(const ResultSpec& spec, const ResultLayout& layout, v1::Tensor& tensor) {
  tensor.set_dtype(wire::ToProto(spec.tensor.dtype));
  *tensor.mutable_layout() = wire::ToLayout(spec.tensor.shape(), layout);
}

}  // namespace tilewire::server
