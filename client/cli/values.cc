// Parses lists, pads, scalars, dtypes and times.
#include "tilewire/cli/values.h"

#include <cmath>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "tilewire/cli/npy.h"
#include "tilewire/engine/tensor/status.h"

namespace tilewire::cli {
namespace {

absl::StatusOr<std::vector<double>> ReadReals(const std::string& path) {
  TW_ASSIGN_OR_RETURN(const Tensor file, ReadNpy(path));
  TW_ASSIGN_OR_RETURN(const Tensor list, file.Copy());
  std::vector<double> values(list.size());
  for (int64_t i = 0; i < list.size(); ++i) {
    values[i] = ToDouble(DecodeScalar(&list.storage()[BytesOf(list.dtype(), i)], list.dtype()));
  }
  return values;
}

template <typename List>
absl::StatusOr<List> ParseWhole(absl::string_view option, const std::string& text, double low,
                                double high) {
  TW_ASSIGN_OR_RETURN(const std::vector<double> reals, ParseReals(option, text));
  List values;
  for (const double real : reals) {
    if (real != std::trunc(real)) return Invalid(option, ": ", real, " is not an integer");
    if (real < low || real > high) return Invalid(option, ": ", real, " is out of range");
    values.push_back(static_cast<typename List::value_type>(real));
  }
  return values;
}

}  // namespace

absl::Status BadValue(absl::string_view option, absl::string_view text,
                      absl::string_view expected) {
  return Invalid(option, " is \"", absl::Utf8SafeCEscape(text), "\", not ", expected);
}

absl::StatusOr<std::vector<double>> ParseReals(absl::string_view option, const std::string& text) {
  if (text.ends_with(".npy") || text == "-") return Annotate(ReadReals(text), option);
  std::vector<double> values;
  if (text.empty()) return values;
  for (const absl::string_view number : absl::StrSplit(text, ',')) {
    if (!absl::SimpleAtod(number, &values.emplace_back())) {
      return BadValue(option, text, "numbers with commas between them");
    }
  }
  return values;
}

absl::StatusOr<std::vector<int32_t>> ParseIntegers(absl::string_view option,
                                                   const std::string& text) {
  return ParseWhole<std::vector<int32_t>>(option, text, INT32_MIN, INT32_MAX);
}

absl::StatusOr<Dims> ParseDims(absl::string_view option, const std::string& text) {
  return ParseWhole<Dims>(option, text, -kMaxElements, kMaxElements);
}

absl::StatusOr<std::vector<Padding>> ParsePads(absl::string_view option, absl::string_view text) {
  std::vector<Padding> pads;
  if (text.empty()) return pads;
  for (const absl::string_view entry : absl::StrSplit(text, ',')) {
    const std::vector<absl::string_view> sides = absl::StrSplit(entry, absl::MaxSplits(':', 1));
    Padding& pad = pads.emplace_back();
    if (!absl::SimpleAtoi(sides.front(), &pad.before) ||
        !absl::SimpleAtoi(sides.back(), &pad.after)) {
      return BadValue(option, text, "N or BEFORE:AFTER for each axis");
    }
  }
  return pads;
}

absl::StatusOr<Tiling> ParseTile(absl::string_view option, const std::string& text) {
  TW_ASSIGN_OR_RETURN(const Dims size, ParseDims(option, text));
  if (size.size() != 2) return BadValue(option, text, "ROWS,COLUMNS");
  return absl::StatusOr<Tiling>(absl::in_place, size[0], size[1]);
}

absl::StatusOr<Scalar> ParseScalar(absl::string_view option, absl::string_view text) {
  if (text.empty()) return int64_t{0};
  if (int64_t value = 0; absl::SimpleAtoi(text, &value)) return value;
  if (uint64_t value = 0; absl::SimpleAtoi(text, &value)) return value;
  if (double value = 0; absl::SimpleAtod(text, &value)) return value;
  return BadValue(option, text, "a number");
}

absl::StatusOr<DType> ParseDTypeOr(absl::string_view option, const std::string& text,
                                   DType fallback) {
  if (text.empty()) return fallback;
  if (const std::optional<DType> dtype = ParseDType(text)) return *dtype;
  return BadValue(option, text, "a dtype such as float32, bfloat16, uint8 or q4_0");
}

absl::StatusOr<std::chrono::nanoseconds> ParseTime(absl::string_view option,
                                                   const std::string& text) {
  absl::Duration time;
  if (!(absl::ParseDuration(text, &time) || absl::ParseDuration(text + "s", &time)) ||
      time <= absl::ZeroDuration() || time > absl::Hours(24 * 365)) {
    return BadValue(option, text, "a time such as 500ms, 30s or 2m");
  }
  return absl::ToChronoNanoseconds(time);
}

}  // namespace tilewire::cli
