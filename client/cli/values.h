// Reads the values of options. Errors start with the option's name.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "tilewire/engine/tensor/dtype.h"
#include "tilewire/engine/tensor/view.h"

namespace tilewire::cli {

// `option` is "text", not `expected`.
absl::Status BadValue(absl::string_view option, absl::string_view text, absl::string_view expected);

// Numbers with commas between them, or a .npy file of them. Empty text is an empty list.
absl::StatusOr<std::vector<double>> ParseReals(absl::string_view option, const std::string& text);
absl::StatusOr<std::vector<int32_t>> ParseIntegers(absl::string_view option,
                                                   const std::string& text);
absl::StatusOr<Dims> ParseDims(absl::string_view option, const std::string& text);

// Each entry is BEFORE:AFTER, or one amount for both.
absl::StatusOr<std::vector<Padding>> ParsePads(absl::string_view option, absl::string_view text);

// ROWS,COLUMNS.
absl::StatusOr<Tiling> ParseTile(absl::string_view option, const std::string& text);

// Empty text is 0.
absl::StatusOr<Scalar> ParseScalar(absl::string_view option, absl::string_view text);

absl::StatusOr<DType> ParseDTypeOr(absl::string_view option, const std::string& text,
                                   DType fallback);

// Such as "500ms" or "2m". A bare number is seconds.
absl::StatusOr<std::chrono::nanoseconds> ParseTime(absl::string_view option,
                                                   const std::string& text);

}  // namespace tilewire::cli
