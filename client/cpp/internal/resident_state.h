// What the copies and views of one resident tensor share.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "tilewire/client/tensor.h"
#include "tilewire/wire/mapped_file.h"

namespace tilewire::internal {

class ResidentState {
 public:
  // Hashes a row-major tensor, which becomes the snapshot.
  static std::shared_ptr<ResidentState> Of(Tensor content);

  ResidentState(std::string handle, DType dtype, Dims shape)
      : handle_(std::move(handle)), dtype_(dtype), shape_(std::move(shape)) {}
  // For content whose handle is known. If it lies in `file`, it serves only while that is
  // unchanged.
  ResidentState(std::string handle, Tensor content,
                std::shared_ptr<const wire::MappedFile> file = nullptr)
      : handle_(std::move(handle)),
        dtype_(content.dtype()),
        shape_(content.shape()),
        file_(std::move(file)),
        snapshot_(std::move(content)) {}

  const std::string& handle() const { return handle_; }
  DType dtype() const { return dtype_; }
  const Dims& shape() const { return shape_; }

  // The content, for a replica that lacks it.
  std::optional<Tensor> snapshot() const {
    if (file_ && !file_->IsUnchanged()) return std::nullopt;
    const std::scoped_lock lock(mutex_);
    return snapshot_;
  }
  void DropSnapshot() {
    const std::scoped_lock lock(mutex_);
    snapshot_.reset();
  }

 private:
  const std::string handle_;
  const DType dtype_;
  const Dims shape_;
  const std::shared_ptr<const wire::MappedFile> file_;
  mutable std::mutex mutex_;
  std::optional<Tensor> snapshot_;
};

using ResidentPtr = std::shared_ptr<ResidentState>;

}  // namespace tilewire::internal
