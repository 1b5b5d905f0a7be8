// Refuses results with gaps outside shared memory, and results that overlap inside it.
#include "tilewire/server/execution/results.h"

#include <algorithm>
#include <functional>
#include <variant>
#include <vector>

#include "tilewire/engine/tensor/status.h"

namespace tilewire::server {
namespace {

absl::Status CheckPlace(Result& result, const ResultSpec& spec) {
  if (result.is_shared()) return result.shared.Fit(spec.tensor.dtype, spec.bytes);
  // A gap would carry bytes that the call did not compute.
  const auto* strided = std::get_if<StridedLayout>(&result.layout);
  if (strided == nullptr || spec.bytes == DenseBytes(spec.tensor)) return absl::OkStatus();
  return Invalid("strides ", ToString(strided->strides), " and offset ", strided->offset,
                 " leave gaps in ", ToString(spec.tensor.shape()),
                 ", which only a result in shared memory may have");
}

absl::Status CheckNoOverlap(std::span<const Result> results, std::span<const Input> inputs) {
  struct Extent {
    std::span<const std::byte> bytes;
    const std::string* label;
    bool written;

    const std::byte* begin() const { return bytes.data(); }
    const std::byte* end() const { return bytes.data() + bytes.size(); }
  };
  std::vector<Extent> extents;
  for (const Input& input : inputs) {
    if (input.region != nullptr) extents.push_back({input.bytes, &input.label, false});
  }
  for (const Result& result : results)
    extents.push_back({result.shared.bytes, &result.label, true});
  std::erase_if(extents, [](const Extent& extent) { return extent.bytes.empty(); });
  std::ranges::sort(extents, std::less(), &Extent::begin);

  // Among the extents that begin earlier, these reach furthest: of all, and of the written ones.
  const Extent* furthest = nullptr;
  const Extent* last_written = nullptr;
  for (const Extent& extent : extents) {
    const Extent* earlier = extent.written ? furthest : last_written;
    if (earlier != nullptr && std::less()(extent.begin(), earlier->end())) {
      return Invalid(*extent.label, " and ", *earlier->label, " overlap in shared memory");
    }
    if (furthest == nullptr || std::less()(furthest->end(), extent.end())) furthest = &extent;
    if (extent.written) last_written = &extent;
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckPlaces(std::span<Result> results, absl::Span<const ResultSpec> planned,
                         std::span<const Input> inputs) {
  for (size_t i = 0; i < results.size(); ++i) {
    TW_RETURN_IF_ERROR(Annotate(CheckPlace(results[i], planned[i]), results[i].label));
  }
  if (std::ranges::none_of(results, &Result::is_shared)) return absl::OkStatus();
  return CheckNoOverlap(results, inputs);
}

bool IsRowMajor(const ResultSpec& result) {
  const View& view = result.tensor.view;
  return view.kind() == ViewKind::kContiguous && view.offset() == 0 && !result.tile_padding;
}

}  // namespace tilewire::server
