#include "tilewire/server/models/catalog.h"

#include <array>
#include <utility>

#include "absl/strings/str_join.h"

namespace tilewire::server {

const char* Name(ModelState state) {
  constexpr std::array kNames = {"loading", "ready", "failed"};
  return kNames.at(static_cast<size_t>(state));
}

ModelState CatalogEntry::state() const {
  if (model != nullptr) return ModelState::kReady;
  return error.empty() ? ModelState::kLoading : ModelState::kFailed;
}

absl::Status CatalogEntry::CheckReady() const {
  if (state() == ModelState::kReady) return absl::OkStatus();
  const std::string which = absl::StrCat("version ", id().version, " of ", Quoted(id().name));
  return state() == ModelState::kLoading
             ? Error(Reason::kModelLoading, which, " is still loading")
             : Error(Reason::kModelFailed, which, " could not be loaded: ", error);
}

std::vector<CatalogEntry> Catalog::List() const {
  const std::lock_guard lock(mutex_);
  std::vector<CatalogEntry> entries;
  entries.reserve(entries_.size());
  for (const auto& [id, entry] : entries_) entries.push_back(entry);
  return entries;
}

absl::StatusOr<CatalogEntry> Catalog::Find(const std::string& name, int64_t version) const {
  const std::lock_guard lock(mutex_);
  const auto first = entries_.lower_bound({name, 0});
  const auto end = entries_.upper_bound({name, INT64_MAX});
  if (first == end) {
    return Error(Reason::kMissingModel, "this server has no model named ", Quoted(name),
                 entries_.empty() ? "; it serves none, as its --model-dir is unset or empty" : "");
  }
  const CatalogEntry* found = nullptr;
  for (auto next = first; next != end; ++next) {
    const auto& [id, entry] = *next;
    const bool is_better = found == nullptr || found->model == nullptr || entry.model != nullptr;
    if (version == 0 ? is_better : version == id.version) found = &entry;
  }
  if (found != nullptr) return *found;
  const auto show = [](std::string* out, const auto& entry) {
    absl::StrAppend(out, entry.first.version);
  };
  return Error(Reason::kMissingModel, Quoted(name), " has no version ", version, ", only ",
               absl::StrJoin(first, end, ", ", show));
}

void Catalog::Announce(const ModelId& id) {
  const std::lock_guard lock(mutex_);
  if (!entries_.contains(id)) entries_[id].activity = std::make_shared<ModelActivity>(id);
}

// The model that is replaced ends after the lock is released, since unmapping it takes time.
void Catalog::Serve(const ModelId& id, std::shared_ptr<const Model> model) {
  const std::lock_guard lock(mutex_);
  entries_.at(id).model.swap(model);
  entries_.at(id).error.clear();
}

void Catalog::Fail(const ModelId& id, std::string error) {
  const std::lock_guard lock(mutex_);
  entries_.at(id).error = std::move(error);
}

void Catalog::Remove(const ModelId& id) {
  std::unique_lock lock(mutex_);
  const auto removed = entries_.extract(id);
  lock.unlock();
}

}  // namespace tilewire::server
