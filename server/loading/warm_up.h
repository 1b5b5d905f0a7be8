// Tries a model before it takes calls: plans it, finds its outputs' shapes, and packs its weights.
#pragma once

#include <memory>
#include <string>

#include "tilewire/server/models/model.h"

namespace tilewire::server {

// Runs the model on zeros, with common lengths for its open axes. It fills in the outputs if the
// file did not, and fails if the model can never run. Otherwise it returns why the model could not
// be run now, which is empty if it was.
absl::StatusOr<std::string> WarmUp(const std::shared_ptr<Model>& model, Call& call);

}  // namespace tilewire::server
