// The .npy format: a magic word, a version, a Python dictionary that describes the array, and data.
#include "tilewire/cli/npy.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/wire/bytes.h"

namespace tilewire::cli {
namespace {

constexpr absl::string_view kMagic = "\x93NUMPY";
constexpr size_t kDataAlignment = 64;
constexpr size_t kMaxQuotedBytes = 40;

struct TypeCode {
  absl::string_view code;
  DType dtype;
};

constexpr std::array<TypeCode, 13> kTypeCodes = {{{"f4", DType::kFloat32},
                                                  {"f8", DType::kFloat64},
                                                  {"f2", DType::kFloat16},
                                                  {"V2", DType::kBFloat16},
                                                  {"i1", DType::kInt8},
                                                  {"u1", DType::kUInt8},
                                                  {"i2", DType::kInt16},
                                                  {"u2", DType::kUInt16},
                                                  {"i4", DType::kInt32},
                                                  {"u4", DType::kUInt32},
                                                  {"i8", DType::kInt64},
                                                  {"u8", DType::kUInt64},
                                                  {"b1", DType::kBool}}};

struct Header {
  DType dtype = DType::kFloat32;
  bool big_endian = false;
  bool fortran_order = false;
  Dims shape;
};

absl::Status Damaged() { return Invalid("the .npy header is damaged"); }

// Reads {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4)}, with the keys in any order.
class HeaderParser {
 public:
  explicit HeaderParser(absl::string_view text) : rest_(text) {}

  absl::StatusOr<Header> Parse() {
    if (!Accept("{")) return Damaged();
    while (!Accept("}")) {
      const std::optional<absl::string_view> key = Quoted();
      if (!key || !Accept(":")) return Damaged();
      TW_RETURN_IF_ERROR(ParseValue(*key));
      Accept(",");
    }
    if (!has_type_ || !has_order_ || !has_shape_) return Damaged();
    TW_RETURN_IF_ERROR(CheckShape(header_.shape));
    return header_;
  }

 private:
  absl::Status ParseValue(absl::string_view key) {
    if (key == "descr" && !std::exchange(has_type_, true)) return ParseType();
    if (key == "shape" && !std::exchange(has_shape_, true)) return ParseShape();
    if (key != "fortran_order" || std::exchange(has_order_, true)) return Damaged();
    header_.fortran_order = Accept("True");
    return header_.fortran_order || Accept("False") ? absl::OkStatus() : Damaged();
  }

  absl::Status ParseType() {
    if (Accept("[")) return Invalid("it holds a structured array, not numbers");
    const std::optional<absl::string_view> quoted = Quoted();
    if (!quoted) return Damaged();
    absl::string_view code = *quoted;
    header_.big_endian = absl::StartsWith(code, ">");
    if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
    if (absl::StartsWith(code, "O")) return Invalid("it holds an object array, not numbers");
    const auto* found = std::ranges::find(kTypeCodes, code, &TypeCode::code);
    if (found == kTypeCodes.end()) {
      return Invalid("its dtype '", absl::CEscape(quoted->substr(0, kMaxQuotedBytes)),
                     "' is not supported");
    }
    header_.dtype = found->dtype;
    return absl::OkStatus();
  }

  absl::Status ParseShape() {
    if (!Accept("(")) return Damaged();
    while (!Accept(")")) {
      if (header_.shape.size() == kMaxRank) return Invalid("it has more than ", kMaxRank, " axes");
      const absl::string_view digits = rest_.substr(0, rest_.find_first_not_of("0123456789"));
      if (!absl::SimpleAtoi(digits, &header_.shape.emplace_back())) return Damaged();
      rest_.remove_prefix(digits.size());
      Accept("L");  // Python 2 wrote it.
      Accept(",");
    }
    return absl::OkStatus();
  }

  bool Accept(absl::string_view token) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return absl::ConsumePrefix(&rest_, token);
  }

  std::optional<absl::string_view> Quoted() {
    for (const absl::string_view quote : {"'", "\""}) {
      if (!Accept(quote)) continue;
      const absl::string_view text = rest_.substr(0, rest_.find(quote));
      rest_.remove_prefix(text.size());
      return Accept(quote) ? std::optional(text) : std::nullopt;
    }
    return std::nullopt;
  }

  absl::string_view rest_;
  Header header_;
  bool has_type_ = false;
  bool has_order_ = false;
  bool has_shape_ = false;
};

// Removes all that precedes the data from the front of `file`.
absl::StatusOr<Header> TakeHeader(absl::string_view& file) {
  if (!absl::ConsumePrefix(&file, kMagic)) return Invalid("not a .npy file");
  absl::Status truncated = Invalid("the file is truncated inside its header");
  if (file.size() < 2) return truncated;
  const int version = static_cast<unsigned char>(file[0]);
  if (version < 1 || version > 3) return Invalid(".npy version ", version, " is not supported");
  file.remove_prefix(2);

  const size_t length_size = version == 1 ? 2 : 4;
  if (file.size() < length_size) return truncated;
  uint32_t length = 0;
  std::memcpy(&length, file.data(), length_size);
  file.remove_prefix(length_size);
  if (file.size() < length) return truncated;
  const absl::string_view text = file.substr(0, length);
  file.remove_prefix(length);
  return HeaderParser(text).Parse();
}

Dims FortranStrides(DimSpan shape) {
  const Dims strides = RowMajorStrides(Dims(shape.rbegin(), shape.rend()));
  return {strides.rbegin(), strides.rend()};
}

void SwapBytes(std::span<std::byte> bytes, size_t element_size) {
  for (size_t i = 0; i < bytes.size(); i += element_size) {
    std::ranges::reverse(bytes.subspan(i, element_size));
  }
}

std::string Serialize(const Header& header) {
  const std::string dictionary =
      absl::StrCat("{'descr': '", SizeOf(header.dtype) == 1 ? "|" : "<",
                   std::ranges::find(kTypeCodes, header.dtype, &TypeCode::dtype)->code,
                   "', 'fortran_order': ", header.fortran_order ? "True" : "False", ", 'shape': (",
                   absl::StrJoin(header.shape, ", "), header.shape.size() == 1 ? "," : "", "), }");
  const size_t preamble = kMagic.size() + 4;
  const size_t padding = kDataAlignment - (preamble + dictionary.size()) % kDataAlignment;
  const size_t length = dictionary.size() + padding;
  const std::string version_and_length = {1, 0, static_cast<char>(length),
                                          static_cast<char>(length >> 8)};
  return absl::StrCat(kMagic, version_and_length, dictionary, std::string(padding - 1, ' '), "\n");
}

// Nothing if the format cannot describe the tensor's storage as it is.
std::optional<Header> HeaderOf(const Tensor& tensor) {
  const Dims& shape = tensor.shape();
  if (const std::optional<Tiling>& tiling = tensor.tiling()) {
    return Header{.dtype = tensor.dtype(), .shape = TiledShape(shape, *tiling).value()};
  }
  if (BytesOf(tensor.dtype(), tensor.size()) != std::ssize(tensor.storage())) return std::nullopt;
  if (IsBlockFormat(tensor.dtype())) {
    if (!tensor.is_row_major()) return std::nullopt;
    return Header{.dtype = DType::kUInt8, .shape = {shape[0], BytesOf(tensor.dtype(), shape[1])}};
  }
  if (tensor.is_row_major()) return Header{.dtype = tensor.dtype(), .shape = shape};
  const absl::StatusOr<View> fortran = View::Strided(shape, FortranStrides(shape));
  if (!fortran.ok() || fortran->Fingerprint() != tensor.spec().view.Fingerprint())
    return std::nullopt;
  return Header{.dtype = tensor.dtype(), .fortran_order = true, .shape = shape};
}

}  // namespace

absl::StatusOr<Tensor> ParseNpy(std::span<const std::byte> file,
                                std::shared_ptr<const void> owner) {
  absl::string_view rest(reinterpret_cast<const char*>(file.data()), file.size());
  TW_ASSIGN_OR_RETURN(const Header header, TakeHeader(rest));
  const int64_t size = BytesOf(header.dtype, ElementCount(header.shape));
  if (std::ssize(rest) < size) {
    return Invalid("the file is truncated: ", Name(header.dtype), " ", ToString(header.shape),
                   " takes ", size, " bytes but ", rest.size(), " follow the header");
  }

  std::span<const std::byte> data = file.last(rest.size()).first(size);
  const auto element_size = static_cast<size_t>(SizeOf(header.dtype));
  if (header.big_endian || reinterpret_cast<uintptr_t>(data.data()) % element_size != 0) {
    TW_ASSIGN_OR_RETURN(const Tensor copy, Tensor::Allocate(header.dtype, header.shape));
    wire::CopyBytes(data, copy.storage().data());
    if (header.big_endian) SwapBytes(copy.storage(), element_size);
    data = copy.storage();
    owner = copy.owner();
  }
  TensorRef tensor(header.dtype, data.data(), header.shape,
                   header.fortran_order ? FortranStrides(header.shape) : Dims(), std::move(owner));
  TW_RETURN_IF_ERROR(tensor.status());
  return tensor;
}

absl::StatusOr<std::string> InputPath(const std::string& path) {
  if (path != "-") return path;
  static bool is_taken = false;
  if (std::exchange(is_taken, true)) return Invalid("only one input can be -, standard input");
  return std::string(internal::kStandardInput);
}

absl::StatusOr<Tensor> ReadNpy(const std::string& path) {
  TW_ASSIGN_OR_RETURN(const std::string source, InputPath(path));
  TW_ASSIGN_OR_RETURN(const internal::Block file, internal::ReadFile(source));
  return Annotate(ParseNpy(file.bytes, file.owner), source);
}

absl::StatusOr<internal::StagedFile> StageNpy(const std::string& path, const Tensor& tensor) {
  const std::optional<Header> header = HeaderOf(tensor);
  if (!header) {
    TW_ASSIGN_OR_RETURN(const Tensor row_major, tensor.Copy());
    return StageNpy(path, row_major);
  }
  const std::string text = Serialize(*header);
  const std::array<std::span<const std::byte>, 2> parts = {std::as_bytes(std::span(text)),
                                                           tensor.storage()};
  return internal::StagedFile::Write(path == "-" ? internal::kStandardOutput : path, parts);
}

}  // namespace tilewire::cli
