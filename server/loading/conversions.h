// Turns ONNX files into program files through tilewire-convert, and keeps the results by content.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "tilewire/engine/runtime/context.h"
#include "tilewire/server/loading/file_stamps.h"
#include "tilewire/server/loading/model_options.h"
#include "tilewire/wire/descriptor.h"

namespace tilewire::server {

// The cache holds two files for a model. One, named by the hash of the ONNX file, lists its
// external weights. The other is the program file, named by the hash of all of them. Servers may
// share it.
class Conversions {
 public:
  using Reader = absl::FunctionRef<absl::Status(const std::filesystem::path& program_file)>;

  Conversions(const ModelOptions& options, const Cancellation& stop)
      : options_(options), stop_(stop) {}

  // Calls `read` with the model's program file. If that finds a cached one damaged, it is called
  // again with a new one. The model's external weights are added to `stamps`.
  absl::Status Convert(const std::filesystem::path& model, std::span<const std::string> shapes,
                       FileStamps& stamps, Reader read) const;

 private:
  struct Job {
    std::filesystem::path converter;
    std::filesystem::path model;
    FileStamps& stamps;
  };

  absl::StatusOr<std::string> HashFile(const std::filesystem::path& file) const;
  absl::StatusOr<std::vector<std::string>> ListWeights(const Job& job,
                                                       const std::string& hash) const;
  absl::Status Obtain(const Job& job, const std::string& name,
                      std::span<const std::string> arguments, Reader read) const;
  absl::StatusOr<wire::Descriptor> Run(const Job& job,
                                       std::span<const std::string> arguments) const;
  void Keep(const wire::Descriptor& content, const std::filesystem::path& entry) const;
  void Trim() const;

  const ModelOptions& options_;
  const Cancellation& stop_;
};

}  // namespace tilewire::server
