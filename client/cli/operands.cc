// Reads operands, converts their types and parses their view steps.
#include "tilewire/cli/operands.h"

#include <array>
#include <cstring>
#include <numeric>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "tilewire/cli/tensor_files.h"
#include "tilewire/cli/values.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire::cli {
namespace {

absl::StatusOr<Tensor> CastElements(const Tensor& row_major, DType dtype) {
  TW_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(dtype, row_major.shape()));
  for (int64_t i = 0; i < result.size(); ++i) {
    const Scalar value =
        DecodeScalar(&row_major.storage()[BytesOf(row_major.dtype(), i)], row_major.dtype());
    TW_ASSIGN_OR_RETURN(const uint64_t bits, EncodeScalar(value, dtype));
    std::memcpy(&result.storage()[BytesOf(dtype, i)], &bits, SizeOf(dtype));
  }
  return result;
}

absl::StatusOr<Tensor> AsBlocks(const Tensor& row_major, DType format) {
  const Dims& shape = row_major.shape();
  if (shape.size() != 2 || shape[1] % SizeOf(format) != 0) {
    return Invalid(ToString(shape), " is not rows of ", SizeOf(format), "-byte ", Name(format),
                   " blocks");
  }
  return Tensor(format, {shape[0], shape[1] / SizeOf(format) * BlockValues(format)},
                RowMajorLayout{}, row_major.storage(), row_major.owner());
}

absl::StatusOr<Range> ParseRange(absl::string_view text) {
  const std::vector<absl::string_view> parts = absl::StrSplit(text, ':');
  if (parts.size() < 2 || parts.size() > 3) return BadValue("a slice", text, "START:STOP[:STEP]");
  std::array<std::optional<int64_t>, 3> bounds;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (absl::StripAsciiWhitespace(parts[i]).empty()) continue;
    if (!absl::SimpleAtoi(parts[i], &bounds[i].emplace()))
      return BadValue("a slice", text, "START:STOP[:STEP]");
  }
  return Range{bounds[0], bounds[1], bounds[2].value_or(1)};
}

absl::StatusOr<TensorView> Slice(const TensorView& view, absl::string_view arguments) {
  std::vector<Range> ranges;
  for (const absl::string_view range : absl::StrSplit(arguments, ',')) {
    TW_ASSIGN_OR_RETURN(ranges.emplace_back(), ParseRange(range));
  }
  return view.Slice(std::move(ranges));
}

absl::StatusOr<TensorView> Pad(const TensorView& view, absl::string_view arguments) {
  const std::pair<absl::string_view, absl::string_view> parts = absl::StrSplit(arguments, "value=");
  const absl::string_view amounts = absl::StripSuffix(absl::StripAsciiWhitespace(parts.first), ",");
  TW_ASSIGN_OR_RETURN(std::vector<Padding> pads, ParsePads("pad", amounts));
  TW_ASSIGN_OR_RETURN(const Scalar value, ParseScalar("pad's value", parts.second));
  return view.Pad(std::move(pads), value);
}

absl::StatusOr<TensorView> Tiled(const TensorView& view, absl::string_view arguments) {
  const auto* file = std::get_if<Tensor>(&view.source());
  if (file == nullptr || !view.steps().empty() || file->shape().size() < 4) {
    return Invalid("tiled must be the first step on a file with at least four axes");
  }
  const bool outer = absl::ConsumeSuffix(&arguments, ",outer");
  const bool inner = absl::ConsumeSuffix(&arguments, ",inner");
  TW_ASSIGN_OR_RETURN(const Tiling matrix, ParseTile("tiled", std::string(arguments)));

  const DimSpan tiles = DimSpan(file->shape()).last(4);
  const Tiling tiling{tiles[inner ? 3 : 2],
                      tiles[inner ? 2 : 3],
                      inner,
                      outer,
                      {tiles[outer ? 1 : 0], tiles[outer ? 0 : 1]}};
  Dims shape(file->shape().begin(), file->shape().end() - 4);
  shape.insert(shape.end(), {matrix.rows, matrix.columns});
  TW_ASSIGN_OR_RETURN(const Tensor row_major, file->is_row_major() ? *file : file->Copy());
  return row_major.AsTiled(shape, tiling);
}

absl::StatusOr<TensorView> ApplyStep(const TensorView& view, absl::string_view name,
                                     absl::string_view arguments) {
  if (name == "slice") return Slice(view, arguments);
  if (name == "pad") return Pad(view, arguments);
  if (name == "tiled") return Tiled(view, arguments);
  TW_ASSIGN_OR_RETURN(Dims numbers, ParseDims(name, std::string(arguments)));
  if (name == "reshape") return view.Reshape(std::move(numbers));
  if (name == "permute") return view.Permute(std::move(numbers));
  if (name == "expand") return view.Expand(std::move(numbers));
  if (name == "flip") return view.Flip(std::move(numbers));
  return BadValue("a step", name, "reshape, permute, expand, flip, slice, pad or tiled");
}

absl::StatusOr<TensorView> ApplySteps(TensorView view, absl::string_view text) {
  while (!(text = absl::StripAsciiWhitespace(text)).empty()) {
    if (absl::ConsumePrefix(&text, "T")) {
      view = view.T();
      continue;
    }
    const size_t open = text.find('(');
    const size_t close = text.find(')');
    if (close == absl::string_view::npos || open > close)
      return BadValue("a step", text, "T or NAME(...)");
    TW_ASSIGN_OR_RETURN(
        view, ApplyStep(view, text.substr(0, open), text.substr(open + 1, close - open - 1)));
    text.remove_prefix(close + 1);
  }
  return view;
}

absl::StatusOr<TensorView> SwapLastAxes(const TensorView& view) {
  TW_ASSIGN_OR_RETURN(const TensorSpec spec, view.Spec());
  if (spec.rank() < 2) return Invalid(ToString(spec.shape()), " has no two axes to transpose");
  Dims axes(spec.rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[spec.rank() - 2], axes.back());
  return view.Permute(std::move(axes));
}

absl::StatusOr<TensorView> OpenSource(const Client& client, const OperandArguments& operand) {
  if (operand.source.starts_with('@')) {
    if (!operand.as.empty())
      return Invalid("a resident tensor keeps the dtype that it was put with");
    TW_ASSIGN_OR_RETURN(const std::string handle, WholeHandle(client, operand.source));
    TW_ASSIGN_OR_RETURN(Resident resident, client.LookUp(handle));
    return resident;
  }
  TW_ASSIGN_OR_RETURN(const Tensor file, ReadTensor(operand.source));
  TW_ASSIGN_OR_RETURN(const DType dtype,
                      ParseDTypeOr("the type to read as", operand.as, file.dtype()));
  TW_ASSIGN_OR_RETURN(Tensor converted, Annotate(Convert(file, dtype), operand.source));
  return converted;
}

}  // namespace

absl::StatusOr<TensorView> OpenOperand(const Client& client, const OperandArguments& operand) {
  TW_ASSIGN_OR_RETURN(TensorView view, OpenSource(client, operand));
  TW_ASSIGN_OR_RETURN(view, Annotate(ApplySteps(view, operand.view), operand.source));
  return operand.transpose ? Annotate(SwapLastAxes(view), operand.source) : view;
}

absl::StatusOr<Tensor> Convert(const Tensor& tensor, DType dtype) {
  const DType from = tensor.dtype();
  if (from == dtype) return tensor;
  if (IsFloat(from) && IsBlockFormat(dtype)) return QuantizeWeights(tensor, dtype);
  TW_ASSIGN_OR_RETURN(const Tensor row_major, tensor.is_row_major() ? tensor : tensor.Copy());
  if (from == DType::kUInt8 && IsBlockFormat(dtype)) return AsBlocks(row_major, dtype);
  if (from == DType::kUInt16 && dtype == DType::kBFloat16) {
    return Tensor(dtype, row_major.shape(), RowMajorLayout{}, row_major.storage(),
                  row_major.owner());
  }
  if (!IsBlockFormat(from) && !IsBlockFormat(dtype)) return CastElements(row_major, dtype);
  return Invalid(Name(from), " cannot be read as ", Name(dtype));
}

absl::StatusOr<std::string> WholeHandle(const Client& client, const std::string& text) {
  constexpr size_t kFewestDigits = 8;
  constexpr size_t kAllDigits = 64;
  std::string start(absl::StripPrefix(text, "@"));
  // The server says what is wrong with anything else.
  if (start.size() < kFewestDigits || start.size() >= kAllDigits ||
      !std::ranges::all_of(start, absl::ascii_isxdigit))
    return start;
  TW_ASSIGN_OR_RETURN(const std::vector<TensorInfo> tensors, client.ListTensors());
  TW_ASSIGN_OR_RETURN(const std::vector<ProgramInfo> programs, ProgramsIfListed(client, {}));
  std::set<std::string> handles;
  for (const TensorInfo& tensor : tensors) handles.insert(tensor.handle);
  for (const ProgramInfo& program : programs) handles.insert(program.handle);
  std::erase_if(handles, [&](const std::string& handle) { return !handle.starts_with(start); });
  if (handles.size() == 1) return *handles.begin();
  if (handles.empty())
    return absl::NotFoundError("no replica holds a handle that starts with " + start);
  return Invalid(handles.size(), " handles start with ", start, "; give more of its digits");
}

absl::StatusOr<std::vector<ProgramInfo>> ProgramsIfListed(const Client& client,
                                                          const CallOptions& call) {
  absl::StatusOr<std::vector<ProgramInfo>> programs = client.ListPrograms(call);
  if (absl::IsUnimplemented(programs.status())) return std::vector<ProgramInfo>();
  return programs;
}

}  // namespace tilewire::cli
