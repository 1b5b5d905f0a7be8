// libzip unpacks .npz files. The header of a .safetensors file is JSON.
#include "tilewire/cli/tensor_files.h"

#include <zip.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <memory>
#include <nlohmann/json.hpp>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "tilewire/cli/npy.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/wire/bytes.h"

namespace tilewire::cli {
namespace {

class Archive {
 public:
  virtual ~Archive() = default;

  virtual std::vector<std::string> Names() const = 0;
  // `index` is a position in Names.
  virtual absl::StatusOr<Tensor> Read(size_t index) const = 0;
};

using ArchivePtr = std::unique_ptr<const Archive>;

class NpzArchive final : public Archive {
 public:
  static absl::StatusOr<ArchivePtr> Open(const std::string& path) {
    int code = 0;
    if (zip_t* zip = zip_open(path.c_str(), ZIP_RDONLY, &code))
      return std::make_unique<NpzArchive>(zip);
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    absl::Status status = Invalid(zip_error_strerror(&error));
    zip_error_fini(&error);
    return status;
  }

  explicit NpzArchive(zip_t* zip) : zip_(zip, zip_discard) {}

  std::vector<std::string> Names() const override {
    std::vector<std::string> names;
    for (zip_int64_t i = 0; i < zip_get_num_entries(zip_.get(), 0); ++i) {
      names.emplace_back(
          absl::StripSuffix(absl::NullSafeStringView(zip_get_name(zip_.get(), i, 0)), ".npy"));
    }
    return names;
  }

  absl::StatusOr<Tensor> Read(size_t index) const override {
    zip_stat_t entry;
    const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(
        zip_fopen_index(zip_.get(), index, 0), zip_fclose);
    if (file == nullptr || zip_stat_index(zip_.get(), index, 0, &entry) != 0)
      return Invalid(zip_strerror(zip_.get()));
    if (entry.size > static_cast<uint64_t>(kMaxElements)) return Invalid("its size is damaged");
    // Only a read beyond the end makes libzip check the checksum.
    TW_ASSIGN_OR_RETURN(const internal::Block block,
                        internal::AllocateBlock(static_cast<int64_t>(entry.size) + 1));
    size_t filled = 0;
    while (const zip_int64_t count =
               zip_fread(file.get(), block.bytes.data() + filled, block.bytes.size() - filled)) {
      if (count < 0) return Invalid(zip_file_strerror(file.get()));
      filled += static_cast<size_t>(count);
    }
    return ParseNpy(block.bytes.first(filled), block.owner);
  }

 private:
  std::unique_ptr<zip_t, void (*)(zip_t*)> zip_;
};

// Such a file is the length of its header in 8 bytes, the header, and then the elements.
class SafetensorsArchive final : public Archive {
 public:
  static absl::StatusOr<ArchivePtr> Open(const std::string& path) {
    auto archive = std::make_unique<SafetensorsArchive>();
    TW_ASSIGN_OR_RETURN(archive->data_, internal::ReadFile(path));
    std::span<std::byte>& rest = archive->data_.bytes;
    uint64_t size = 0;
    if (rest.size() >= sizeof(size)) std::memcpy(&size, rest.data(), sizeof(size));
    if (size == 0 || size > rest.size() - sizeof(size))
      return Invalid("not a whole safetensors file");
    const auto* header = reinterpret_cast<const char*>(rest.data()) + sizeof(size);
    archive->header_ =
        nlohmann::json::parse(header, header + size, nullptr, /*allow_exceptions=*/false);
    if (!archive->header_.is_object()) return Invalid("the header is damaged");
    archive->header_.erase("__metadata__");
    rest = rest.subspan(sizeof(size) + size);
    return archive;
  }

  std::vector<std::string> Names() const override {
    std::vector<std::string> names;
    for (const auto& entry : header_.items()) names.push_back(entry.key());
    return names;
  }

  absl::StatusOr<Tensor> Read(size_t index) const override try {
    const nlohmann::json& entry = *std::next(header_.begin(), static_cast<ptrdiff_t>(index));
    TW_ASSIGN_OR_RETURN(const DType dtype, DTypeNamed(entry.at("dtype").get<std::string>()));
    const auto shape = entry.at("shape").get<std::vector<int64_t>>();
    TW_RETURN_IF_ERROR(CheckShape(shape));
    const auto [begin, end] = entry.at("data_offsets").get<std::array<uint64_t, 2>>();
    if (begin > end || end > data_.bytes.size() ||
        std::cmp_not_equal(end - begin, BytesOf(dtype, ElementCount(shape)))) {
      return Invalid("the file is truncated or damaged: its bytes do not fit its shape");
    }
    // The elements need not be aligned in the file.
    TW_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(dtype, shape));
    wire::CopyBytes(data_.bytes.subspan(begin, end - begin), tensor.storage().data());
    return tensor;
  } catch (const nlohmann::json::exception& error) {
    return Invalid("the header is damaged: ", error.what());
  }

 private:
  static absl::StatusOr<DType> DTypeNamed(const std::string& name) {
    // In the order of DType.
    constexpr std::array kNames = {"F32", "F64", "F16", "BF16", "I8",  "U8",  "I16",
                                   "U16", "I32", "U32", "I64",  "U64", "BOOL"};
    const auto* found = std::ranges::find(kNames, name);
    if (found == kNames.end())
      return Invalid("the type ", absl::CEscape(name), " is not supported");
    return static_cast<DType>(found - kNames.begin());
  }

  nlohmann::json header_;
  internal::Block data_;
};

absl::StatusOr<ArchivePtr> OpenArchive(const std::string& path) {
  return Annotate(absl::EndsWithIgnoreCase(path, ".npz") ? NpzArchive::Open(path)
                                                         : SafetensorsArchive::Open(path),
                  path);
}

// Splits ARCHIVE:NAME. Names may hold colons, and so may paths.
std::pair<std::string, std::optional<std::string>> SplitSource(const std::string& source) {
  for (size_t colon = source.find(':'); colon != std::string::npos;
       colon = source.find(':', colon + 1)) {
    if (IsArchive(source.substr(0, colon)))
      return {source.substr(0, colon), source.substr(colon + 1)};
  }
  return {source, std::nullopt};
}

}  // namespace

bool IsArchive(const std::string& path) {
  return absl::EndsWithIgnoreCase(path, ".npz") || absl::EndsWithIgnoreCase(path, ".safetensors");
}

absl::StatusOr<std::vector<std::string>> ListArchive(const std::string& path) {
  TW_ASSIGN_OR_RETURN(const ArchivePtr archive, OpenArchive(path));
  return archive->Names();
}

absl::StatusOr<Tensor> ReadTensor(const std::string& source) {
  const auto [path, name] = SplitSource(source);
  if (!IsArchive(path)) return ReadNpy(path);
  TW_ASSIGN_OR_RETURN(const ArchivePtr archive, OpenArchive(path));
  const std::vector<std::string> names = archive->Names();
  const auto found = name                ? std::ranges::find(names, *name)
                     : names.size() == 1 ? names.begin()
                                         : names.end();
  if (found != names.end()) return Annotate(archive->Read(found - names.begin()), source);

  constexpr size_t kMostShown = 20;
  return Invalid(source, ": write ", path, ":NAME with one of its ", names.size(), " tensors: ",
                 absl::Utf8SafeCEscape(absl::StrJoin(
                     std::span(names).first(std::min(names.size(), kMostShown)), ", ")),
                 names.size() > kMostShown ? ", ..." : "");
}

absl::Status CheckOutputName(const std::string& path) {
  const std::string extension = std::filesystem::path(path).extension();
  if (extension.empty() || absl::EqualsIgnoreCase(extension, ".npy")) return absl::OkStatus();
  return Invalid(path, ": results are written as .npy, not as ", extension);
}

}  // namespace tilewire::cli
