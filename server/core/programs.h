// Programs that are kept in the store under a handle.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "tilewire/server/core/inputs.h"
#include "tilewire/server/core/translate.h"

namespace tilewire::server {

struct LoadedProgram {
  v1::Program message;
  Translation translation;  // Of `message`.
  int64_t graph_bytes = 0;
};

// A SHA-256 of "tilewire.program.v1" and the serialized message.
std::string ProgramHandle(const v1::Program& program);

// What StoreProgram needs in its reservation. Refuses a program that is too large for the store.
absl::StatusOr<int64_t> BytesToStoreProgram(const Inputs& inputs, const MessageCost& request_cost,
                                            const Store& store);

// Keeps a copy of the program, in a form that does not depend on how it travelled: constants that
// came in chunks or shared memory are inline, and those marked `keep` are handles. `inputs` are
// those of its translation, or its constants alone, and have been received.
absl::StatusOr<Store::Insertion> StoreProgram(const v1::Program& program, const Inputs& inputs,
                                              const MessageCost& request_cost, Reservation& memory,
                                              Call& call);

// Checks a run's tensor against what the program declares.
absl::Status CheckDeclaration(const v1::Input& declared, const TensorSpec& given);

}  // namespace tilewire::server
