// The models that callers can name, and the state that each is in.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tilewire/server/telemetry/model_activity.h"

namespace tilewire::server {

class Model;

// In the order of ModelState in service.proto.
enum class ModelState : uint8_t { kLoading, kReady, kFailed };

// "loading", "ready" or "failed".
const char* Name(ModelState state);

// One version of a model.
struct CatalogEntry {
  const ModelId& id() const { return activity->id(); }
  ModelState state() const;

  // Says why it takes no calls, unless it does.
  absl::Status CheckReady() const;

  std::shared_ptr<ModelActivity> activity;
  // This is null until a file has been loaded.
  std::shared_ptr<const Model> model;
  // Why the present file could not be loaded. `model` may still be that of an earlier one.
  std::string error;
};

// Every tenant sees the same models. Any thread may use it.
class Catalog {
 public:
  // In the order of their names and versions.
  std::vector<CatalogEntry> List() const;

  // Version 0 stands for the highest that is ready or, if none is, the highest of all.
  absl::StatusOr<CatalogEntry> Find(const std::string& name, int64_t version) const;

  // A model is announced, and then served or failed any number of times, and at last removed. A
  // call that has found a model keeps it to its end.
  void Announce(const ModelId& id);
  void Serve(const ModelId& id, std::shared_ptr<const Model> model);
  void Fail(const ModelId& id, std::string error);
  void Remove(const ModelId& id);

 private:
  mutable std::mutex mutex_;
  std::map<ModelId, CatalogEntry> entries_;
};

}  // namespace tilewire::server
