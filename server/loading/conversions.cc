#include "tilewire/server/loading/conversions.h"

#include <fstream>
#include <functional>
#include <map>
#include <system_error>

#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/errors.h"
#include "tilewire/server/base/file_descriptor.h"
#include "tilewire/server/base/random_id.h"
#include "tilewire/server/execution/resources.h"
#include "tilewire/server/telemetry/log.h"
#include "tilewire/wire/converter.h"
#include "tilewire/wire/handle.h"

namespace tilewire::server {
namespace {

namespace fs = std::filesystem;

constexpr size_t kHashDigits = 64;

std::string HashOf(std::span<const std::string> parts) {
  wire::Sha256 hash;
  for (const std::string& part : parts) hash.Update(absl::StrCat(part.size(), ":", part));
  return hash.Finish();
}

}  // namespace

absl::Status Conversions::Convert(const fs::path& model, std::span<const std::string> shapes,
                                  FileStamps& stamps, Reader read) const {
  TW_ASSIGN_OR_RETURN(fs::path converter, wire::FindConverter());
  const Job job = {std::move(converter), model, stamps};
  // An upgrade rewrites the converter's script, and may change what it makes of a model.
  std::error_code unknown;
  const auto installed = fs::last_write_time(job.converter, unknown).time_since_epoch().count();
  std::vector<std::string> key = {Version(), absl::StrCat(installed)};
  TW_ASSIGN_OR_RETURN(key.emplace_back(), HashFile(model));

  TW_ASSIGN_OR_RETURN(const std::vector<std::string> weights, ListWeights(job, HashOf(key)));
  for (const std::string& name : weights) stamps.Add(model.parent_path() / name);
  for (const std::string& name : weights) {
    TW_ASSIGN_OR_RETURN(key.emplace_back(), HashFile(model.parent_path() / name));
  }
  std::vector<std::string> arguments;
  for (const std::string& shape : shapes) arguments.push_back("--shape=" + shape);
  key.insert(key.end(), arguments.begin(), arguments.end());
  return Obtain(job, HashOf(key) + ".tw", arguments, read);
}

absl::StatusOr<std::string> Conversions::HashFile(const fs::path& file) const {
  // Opening a pipe would wait for its writer.
  if (std::error_code missing; fs::is_other(file, missing))
    return Invalid(file.string(), " is not a regular file");
  std::ifstream stream(file, std::ios::binary);
  std::string block(kMiB, '\0');
  wire::Sha256 hash;
  while (stream) {
    TW_RETURN_IF_ERROR(stop_.Check());
    const auto size = static_cast<size_t>(stream.read(block.data(), kMiB).gcount());
    hash.Update(std::string_view(block).substr(0, size));
  }
  if (!stream.eof()) return Invalid("cannot read ", file.string(), ": ", LastSystemError());
  return hash.Finish();
}

absl::StatusOr<std::vector<std::string>> Conversions::ListWeights(const Job& job,
                                                                  const std::string& hash) const {
  std::vector<std::string> names;
  // Each name ends with a zero byte, and so does the list, which shows that it is whole.
  const auto read = [&](const fs::path& list) {
    names.clear();
    std::ifstream stream(list, std::ios::binary);
    for (std::string name; std::getline(stream, name, '\0') && !stream.eof();
         names.push_back(name)) {
      if (name.empty()) return absl::OkStatus();
    }
    return Invalid(job.converter.string(),
                   " did not list the model's weights; is it older than this server?");
  };
  const std::vector<std::string> arguments = {"--list-weights"};
  TW_RETURN_IF_ERROR(Obtain(job, hash + ".weights", arguments, read));
  return names;
}

absl::Status Conversions::Obtain(const Job& job, const std::string& name,
                                 std::span<const std::string> arguments, Reader read) const {
  const fs::path entry = fs::path(options_.cache) / name;
  if (std::error_code missing; !options_.cache.empty() && fs::exists(entry, missing)) {
    fs::last_write_time(entry, fs::file_time_type::clock::now(), missing);
    if (absl::Status status = read(entry); !absl::IsInvalidArgument(status)) return status;
  }
  TW_ASSIGN_OR_RETURN(const wire::Descriptor output, Run(job, arguments));
  // Otherwise the result would be kept under the hash of other content.
  TW_RETURN_IF_ERROR(job.stamps.CheckUnchanged());
  if (!options_.cache.empty()) Keep(output, entry);
  return read(output.path());
}

absl::StatusOr<wire::Descriptor> Conversions::Run(const Job& job,
                                                  std::span<const std::string> arguments) const {
  absl::StatusOr<wire::Descriptor> output = wire::RunConverter(
      job.converter, job.model, arguments,
      {options_.convert_memory_limit, options_.convert_timeout, [this] { return stop_.Check(); }});
  if (absl::IsDeadlineExceeded(output.status())) {
    return Invalid("converting it took longer than --convert-timeout of ",
                   Seconds(options_.convert_timeout), "s");
  }
  if (absl::IsResourceExhausted(output.status())) {
    return Invalid("converting it needs more than --convert-memory-limit of ",
                   FormatBytes(options_.convert_memory_limit), ": ", output.status().message());
  }
  return output;
}

void Conversions::Keep(const wire::Descriptor& content, const fs::path& entry) const {
  const fs::path partial = entry.string() + "." + RandomId();
  try {
    fs::create_directories(options_.cache);
    fs::copy_file(content.path(), partial);
    fs::permissions(partial, fs::perms::owner_read | fs::perms::owner_write);
    fs::rename(partial, entry);
    Trim();
  } catch (const fs::filesystem_error& failure) {
    std::error_code ignored;
    fs::remove(partial, ignored);
    // One line for a model is enough.
    if (entry.extension() != ".tw") return;
    Log(LogLevel::kWarning, "cannot keep a conversion, so the next start will repeat it",
        {{"model_cache", options_.cache}, {"error", failure.code().message()}});
  }
}

// Removes the entries that were used longest ago, and touches no file that is not named like one.
void Conversions::Trim() const {
  std::multimap<fs::file_time_type, fs::directory_entry, std::greater<>> newest_first;
  for (const fs::directory_entry& entry : fs::directory_iterator(options_.cache)) {
    if (entry.is_regular_file() &&
        wire::IsHandle(entry.path().filename().string().substr(0, kHashDigits))) {
      newest_first.emplace(entry.last_write_time(), entry);
    }
  }
  uintmax_t bytes = 0;
  for (const auto& [time, entry] : newest_first) {
    bytes += entry.file_size();
    if (bytes > static_cast<uintmax_t>(options_.cache_limit)) fs::remove(entry);
  }
}

}  // namespace tilewire::server
