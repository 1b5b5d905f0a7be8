#include "tilewire/server/models/model.h"

#include <utility>

#include "absl/cleanup/cleanup.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/errors.h"
#include "tilewire/server/base/random_id.h"

namespace tilewire::server {

// No two models share plans, so each takes its own with it.
Model::Model(Resources& resources) : program{.identity = RandomId()}, resources_(resources) {}

Model::~Model() { resources_.plans.Forget(program); }

absl::StatusOr<Reservation> Model::Pin(int64_t bytes, Call& call) {
  const MemoryBudget& budget = resources_.budget;
  if (const int64_t room = budget.pinnable() - budget.usage().pinned; bytes > room) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "it needs ", FormatBytes(bytes), ", but --memory-limit of ",
        FormatBytes(resources_.limits.memory_limit), " leaves ", FormatBytes(budget.pinnable()),
        " for models, of which ", FormatBytes(std::max<int64_t>(room, 0)), " is free"));
  }
  TW_ASSIGN_OR_RETURN(Reservation memory, call.Reserve(bytes));
  memory.MoveTo(Account::kPinned);
  bytes_ += bytes;
  return memory;
}

absl::StatusOr<std::span<std::byte>> Model::Allocate(int64_t bytes, Call& call) {
  TW_ASSIGN_OR_RETURN(Reservation memory, Pin(bytes, call));
  TW_ASSIGN_OR_RETURN(memory_.emplace_back(), resources_.budget.Allocate(std::move(memory), bytes));
  return std::span(memory_.back().data(), static_cast<size_t>(bytes));
}

Operand Model::AddWeight(std::span<const std::byte> elements) {
  const std::span own(const_cast<std::byte*>(elements.data()), elements.size());
  return {elements.data(), AddPackCache(), &originals_.emplace_back(own)};
}

absl::Status Model::Charge(int64_t bytes, Call& call) {
  TW_ASSIGN_OR_RETURN(memory_.emplace_back().reservation(), Pin(bytes, call));
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const Buffer>> Model::Forms::GetOrBuild(const std::string& key,
                                                                       int64_t bytes,
                                                                       Builder build) {
  {
    const std::lock_guard lock(mutex_);
    // While another call builds the form this finds null, and packs as it goes instead of waiting.
    if (const auto [known, is_new] = by_key_.try_emplace(key); !is_new) return known->second;
  }
  std::shared_ptr<const Buffer> form;
  const absl::Cleanup publish = [&] {
    const std::lock_guard lock(mutex_);
    if (form == nullptr) {
      by_key_.erase(key);
    } else {
      by_key_.at(key) = form;
    }
  };
  MemoryBudget& budget = model_.resources_.budget;
  std::optional<Reservation> reservation = budget.TryReserve(Account::kPinned, bytes);
  if (!reservation) return nullptr;
  absl::StatusOr<ReservedBuffer> allocated = budget.Allocate(*std::move(reservation), bytes);
  if (!allocated.ok()) return nullptr;
  TW_RETURN_IF_ERROR(build(allocated->data()));
  const auto memory = std::make_shared<ReservedBuffer>(*std::move(allocated));
  form = std::shared_ptr<const Buffer>(memory, &memory->buffer());
  model_.bytes_ += bytes;
  return std::shared_ptr<const Buffer>(form);
}

absl::StatusOr<ModelPtr> UseModel(const std::string& name, int64_t version, Call& call) {
  TW_ASSIGN_OR_RETURN(CatalogEntry entry, call.resources.models.Find(name, version));
  call.record.model = entry.activity;
  TW_RETURN_IF_ERROR(entry.CheckReady());
  return std::move(entry.model);
}

void SetProgram(Task& task, const ModelPtr& model) {
  task.program = {model, &model->program};
  task.resident_constants.resize(model->program.constants.size());
  if (!model->profile.TakeTurn()) return;
  task.profile = true;
  task.sampler = &model->profile;
}

}  // namespace tilewire::server
