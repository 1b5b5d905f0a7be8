// Programs that are kept in the store under a handle.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "tilewire/server/execution/task.h"
#include "tilewire/server/service/tensors.h"

namespace tilewire::server {

struct LoadedProgram {
  std::span<const Source> inputs() const {
    return std::span(translation.sources).first(static_cast<size_t>(message.inputs_size()));
  }
  std::span<const Source> constants() const {
    return std::span(translation.sources).subspan(inputs().size());
  }

  v1::Program message;
  Translation translation;  // This points into `message`.
  int64_t graph_bytes = 0;

  // Weights may be uploaded after their program, so this is made by the first run that finds them.
  mutable std::shared_ptr<const Program> program;
  mutable std::mutex program_mutex;
};

// Refuses a program that differs from the one whose checksum the request holds, if it holds one.
absl::Status CheckChecksum(const v1::LoadProgramRequest& request);

// What StoreProgram needs in its reservation. Refuses a program that is too large for the store.
absl::StatusOr<int64_t> BytesToStoreProgram(std::span<const Input> constants,
                                            const MessageCost& request_cost, const Store& store);

// Keeps a copy of the program, in a form that does not depend on how it travelled: constants that
// came in chunks or shared memory are inline, and those marked `keep` are handles. The constants
// must have been received.
absl::StatusOr<Store::Insertion> StoreProgram(const v1::Program& program,
                                              std::span<const Input> constants,
                                              const MessageCost& request_cost, Reservation& memory,
                                              Call& call);

// Gives the task the program in the store's `entry`, and those of its constants that are resident.
// It fails if any handle is missing, among them those that the reader has met before.
absl::Status UseLoadedProgram(const std::shared_ptr<Resident>& entry, InputReader& reader,
                              Call& call, Task& task);

}  // namespace tilewire::server
