// The tensors that a call reads: checked, found or received, and kept if the caller asks for it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tilewire/engine/ops/operator.h"
#include "tilewire/server/core/exchange.h"
#include "tilewire/server/core/resources.h"
#include "tilewire/server/core/translate.h"

namespace tilewire::server {

// Bytes of a caller's shared memory.
struct SharedBytes {
  std::shared_ptr<const SharedRegion> region;
  std::span<std::byte> bytes;
};

// Finds the range, and checks that it holds `needed` bytes of `dtype`, which it returns.
absl::StatusOr<SharedBytes> FindShared(const v1::SharedRange& range, DType dtype, int64_t needed,
                                       Call& call);

absl::Status CheckHandle(const std::string& handle);

// Lets the inline constants of a loaded program keep their packed forms with the program.
class ConstantForms final : public PackCache {
 public:
  ConstantForms(Resident& program, size_t input) : program_(program), input_(input) {}

  absl::StatusOr<std::shared_ptr<const Buffer>> GetOrBuild(const std::string& key, int64_t bytes,
                                                           Builder build) override;

 private:
  Resident& program_;
  size_t input_;
};

struct Input {
  const Source* source = nullptr;
  // The elements, once they are there.
  std::span<const std::byte> bytes;

  // Of these, at most one is set at a time.
  std::shared_ptr<Resident> resident;
  std::shared_ptr<const SharedRegion> region;
  Block block;

  // What has to be received or converted into `block`.
  std::optional<int64_t> incoming_bytes;

  // For a tensor that is to become resident: what of it is kept, and the copy that makes that
  // row-major, unless it arrives so.
  std::optional<TensorSpec> kept;
  std::unique_ptr<const Operator> to_row_major;
  absl::Status stored;

  std::optional<ConstantForms> forms;
};

class Inputs {
 public:
  enum class Purpose : uint8_t {
    kCompute,
    kExplain,  // Needs no storage.
    kLoad,     // Handles need not be there yet.
    kStore,    // Keeps each tensor as it is after its steps.
  };

  // `program` is the store's entry for the program that the constants belong to, if there is one.
  Inputs(Call& call, Exchange& exchange, Resident* program = nullptr)
      : call_(call), exchange_(exchange), program_(program) {}

  // Checks everything, allocates nothing for elements, and reports all missing handles at once.
  absl::Status Bind(std::span<const Source> sources, Purpose purpose);

  std::span<const Input> all() const { return inputs_; }
  const std::vector<TensorSpec>& specs() const { return specs_; }
  std::vector<Operand> Operands();

  // What Receive takes from its reservation, and what the call pins in the store.
  int64_t BytesToReserve() const;
  int64_t ResidentBytes() const;

  // Receives the elements, and stores those that are to be kept.
  absl::Status Receive(Reservation& memory);

  // Gives up what was received, once the run is over and a slow reply might hold on to it.
  void ReleaseBuffers();

  // Replaces an input in shared memory by a copy, which its caller can no longer change.
  bool MakePrivate(size_t index);

 private:
  class KeepJob;

  absl::StatusOr<TensorSpec> BindOne(Input& input, Purpose purpose);
  absl::StatusOr<TensorSpec> BindHandle(Input& input);
  absl::Status BindStorage(Input& input, const TensorSpec& spec);
  absl::Status PlanKeeping(Input& input, const TensorSpec& spec);
  absl::Status Keep(Input& input, Reservation& memory);

  Call& call_;
  Exchange& exchange_;
  Resident* program_;
  std::vector<Input> inputs_;
  std::vector<TensorSpec> specs_;
  std::vector<std::string> missing_;
};

}  // namespace tilewire::server
