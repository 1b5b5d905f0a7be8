// Reads .npy files: raw bytes, and valid files with some damage.
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tilewire/cli/npy.h"
#include "tilewire/tests/fuzz/damage.h"

namespace tilewire::fuzz {
namespace {

std::string DrawFile(Choices& choices) {
  const std::string type = choices.Pick({"f4", "f8", "f2", "V2", "i1", "u2", "i4", "u8", "b1"});
  const Dims shape = choices.Shape(choices.Wild() ? choices.Index(40) : choices.Index(4));
  const char* const order = choices.Pick({"<", ">", "|", "="});
  const char* const fortran = choices.Pick({"False", "True"});
  std::string header = absl::StrCat("{'descr': '", order, type, "', 'fortran_order': ", fortran,
                                    ", 'shape': (", absl::StrJoin(shape, ", "), ")}");
  header.append(choices.Index(16), ' ');
  if (choices.OneIn(4)) DamageBytes(choices, header);

  const auto version = static_cast<char>(choices.Int(1, 3));
  std::string file = {'\x93', 'N', 'U', 'M', 'P', 'Y', version, 0};
  for (int i = 0; i < (version == 1 ? 2 : 4); ++i)
    file += static_cast<char>(header.size() >> 8 * i);
  file += header;
  int64_t bytes = type[1] - '0';
  for (const int64_t length : shape) bytes = SaturatingProduct(bytes, length);
  file.append(std::min<int64_t>(bytes, 1 << 14), '\1');
  if (choices.OneIn(4)) DamageBytes(choices, file);
  return file;
}

}  // namespace

bool FuzzNpy(Bytes bytes) {
  Choices choices(bytes);
  const std::string text = choices.OneIn(4) ? choices.Rest() : DrawFile(choices);
  // Unlike a string, this has no spare bytes that would hide a read beyond its end.
  const std::vector<char> file(text.begin(), text.end());
  const absl::StatusOr<Tensor> tensor = cli::ParseNpy(std::as_bytes(std::span(file)));
  if (!tensor.ok()) {
    Require(absl::IsInvalidArgument(tensor.status()), tensor.status().ToString());
    return false;
  }
  Require(tensor->status().ok(), tensor->status().ToString());
  Require(BytesOf(tensor->dtype(), tensor->size()) < std::ssize(file), "more elements than bytes");
  Require(tensor->Copy().ok(), "the tensor cannot be read");
  return true;
}

}  // namespace tilewire::fuzz
