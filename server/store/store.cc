// Look-ups, fair eviction, and the building of packed forms.
#include "tilewire/server/store/store.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/errors.h"
#include "tilewire/server/base/limits.h"

namespace tilewire::server {
namespace {

// A packed form only saves time, so it displaces nothing that has been used more recently than
// this. Otherwise two weights that fit only unpacked would evict each other for ever.
constexpr auto kColdAfter = std::chrono::minutes(1);

}  // namespace

int64_t Resident::packed_bytes() const {
  const std::lock_guard lock(store_.mutex_);
  int64_t bytes = 0;
  for (const auto& [key, form] : forms_) bytes += form.charge;
  return bytes;
}

Clock::time_point Resident::last_use() const {
  const std::lock_guard lock(store_.mutex_);
  return last_use_;
}

absl::StatusOr<std::shared_ptr<const Buffer>> Resident::GetOrBuild(const std::string& key,
                                                                   int64_t bytes, Builder build) {
  {
    const std::lock_guard lock(store_.mutex_);
    // While another call builds the form this finds null, and packs as it goes instead of waiting.
    if (const auto found = forms_.find(key); found != forms_.end()) return found->second.buffer;
  }
  std::optional<Reservation> reservation =
      store_.BeginForm(*this, key, Store::Charge(std::max<int64_t>(bytes, std::ssize(key))));
  if (!reservation) return nullptr;

  std::shared_ptr<const Buffer> form;
  const absl::Cleanup publish = [&] { store_.EndForm(*this, key, form); };
  absl::StatusOr<ReservedBuffer> allocated =
      store_.budget_.Allocate(*std::move(reservation), bytes);
  if (!allocated.ok()) return nullptr;
  TW_RETURN_IF_ERROR(build(allocated->data()));
  const auto memory = std::make_shared<ReservedBuffer>(*std::move(allocated));
  form = std::shared_ptr<const Buffer>(memory, &memory->buffer());
  return std::shared_ptr<const Buffer>(form);
}

int64_t Store::Charge(int64_t bytes) { return std::max(bytes, kKiB); }

Store::Stats Store::stats() const {
  const std::lock_guard lock(mutex_);
  return stats_;
}

int64_t Store::BytesOf(TenantId tenant) const {
  const std::lock_guard lock(mutex_);
  const auto held = tenants_.find(tenant);
  return held == tenants_.end() ? 0 : held->second.bytes;
}

absl::Status Store::CheckFits(int64_t bytes) const {
  if (Charge(bytes) <= limit_) return absl::OkStatus();
  return Error(Reason::kStoreLimit, "storing ", FormatBytes(Charge(bytes)),
               " exceeds --store-limit of ", FormatBytes(limit_));
}

std::shared_ptr<Resident> Store::Find(TenantId tenant, const std::string& handle) {
  const std::lock_guard lock(mutex_);
  TenantEntries& held = tenants_[tenant];
  const auto found = held.by_handle.find(handle);
  if (found == held.by_handle.end()) {
    ++stats_.misses;
    return nullptr;
  }
  ++stats_.hits;
  Touch(*found->second);
  return found->second;
}

std::shared_ptr<const Resident> Store::Peek(TenantId tenant, const std::string& handle) const {
  const std::lock_guard lock(mutex_);
  const auto held = tenants_.find(tenant);
  if (held == tenants_.end()) return nullptr;
  const auto found = held->second.by_handle.find(handle);
  return found == held->second.by_handle.end() ? nullptr : found->second;
}

Store::Insertion Store::Insert(TenantId tenant, Content content) {
  const auto resident = std::make_shared<Resident>(*this, tenant, std::move(content));
  const std::string& handle = resident->content().handle;
  const int64_t charge = Charge(resident->content().bytes);
  if (absl::Status fits = CheckFits(charge); !fits.ok()) return {resident, std::move(fits)};

  Evicted evicted;
  const std::lock_guard lock(mutex_);
  TenantEntries& held = tenants_[tenant];
  if (const auto found = held.by_handle.find(handle); found != held.by_handle.end()) {
    Touch(*found->second);
    return {found->second};
  }
  if (charge > RoomFor(tenant) || !EvictDownTo(limit_ - charge, {tenant, charge}, evicted)) {
    return {resident, Error(Reason::kStoreBusy, "storing ", FormatBytes(charge),
                            " exceeds this tenant's present share of --store-limit of ",
                            FormatBytes(limit_))};
  }
  resident->content_.memory.reservation().MoveTo(Account::kCache);
  held.by_handle.emplace(handle, resident);
  resident->place_ = held.by_use.insert(held.by_use.end(), resident.get());
  resident->last_use_ = Clock::now();
  held.bytes += charge;
  stats_.bytes += charge;
  ++stats_.entries;
  return {resident};
}

bool Store::Erase(TenantId tenant, const std::string& handle) {
  Evicted evicted;
  const std::lock_guard lock(mutex_);
  TenantEntries& held = tenants_[tenant];
  const auto found = held.by_handle.find(handle);
  if (found == held.by_handle.end()) return false;
  Remove(*found->second, evicted);
  return true;
}

std::vector<std::shared_ptr<const Resident>> Store::List(TenantId tenant, Kind kind,
                                                         const std::string& after,
                                                         size_t count) const {
  std::vector<std::shared_ptr<const Resident>> page;
  const std::lock_guard lock(mutex_);
  const auto held = tenants_.find(tenant);
  if (held == tenants_.end()) return page;
  const auto& entries = held->second.by_handle;
  for (auto it = entries.upper_bound(after); it != entries.end() && page.size() < count; ++it) {
    const bool is_program = it->second->content().program != nullptr;
    if (is_program == (kind == Kind::kProgram)) page.push_back(it->second);
  }
  return page;
}

void Store::Reclaim(TenantId tenant, int64_t bytes) {
  Evicted evicted;
  const std::lock_guard lock(mutex_);
  // Nothing is evicted for a call that would not fit even then.
  const int64_t protected_bytes = limit_ - RoomFor(tenant);
  if (bytes > stats_.bytes - protected_bytes) return;
  EvictDownTo(stats_.bytes - bytes, {.tenant = tenant, .spare_entries_in_use = true}, evicted);
}

int64_t Store::FairShare(TenantId tenant) const {
  const auto others = std::ranges::count_if(
      tenants_, [&](const auto& held) { return held.first != tenant && held.second.bytes > 0; });
  return limit_ / (others + 1);
}

// The most that the tenant can hold, if the others keep what they have of their shares.
int64_t Store::RoomFor(TenantId tenant) const {
  const int64_t share = FairShare(tenant);
  int64_t room = limit_;
  for (const auto& [owner, held] : tenants_) {
    if (owner != tenant) room -= std::min(held.bytes, share);
  }
  return room;
}

// Takes from whoever holds the most: the tenant that asks, or one that is over its share.
bool Store::EvictDownTo(int64_t target, const RoomRequest& request, Evicted& evicted) {
  const int64_t share = FairShare(request.tenant);
  while (stats_.bytes > target) {
    std::multimap<int64_t, TenantEntries*, std::greater<>> donors;
    for (auto& [owner, held] : tenants_) {
      if (owner == request.tenant) {
        donors.emplace(held.bytes + request.bytes, &held);
      } else if (held.bytes > share) {
        donors.emplace(held.bytes, &held);
      }
    }
    const auto gives = [&](const auto& donor) { return EvictOne(*donor.second, request, evicted); };
    if (std::ranges::none_of(donors, gives)) return false;
  }
  return true;
}

// Packed forms go first, since they can be rebuilt without the caller's help.
bool Store::EvictOne(TenantEntries& held, const RoomRequest& request, Evicted& evicted) {
  Resident* oldest = nullptr;
  for (Resident* resident : held.by_use) {
    if (resident->last_use_ > request.spare_used_after) break;
    if (request.spare_entries_in_use &&
        held.by_handle.at(resident->content().handle).use_count() > 1) {
      continue;
    }
    if (oldest == nullptr) oldest = resident;
    if (held.packed_bytes == 0) break;
    if (const int dropped = DropForms(*resident, evicted); dropped > 0) {
      stats_.evicted_forms += dropped;
      // A form that stands in for the elements is freed only once it has written them again.
      const std::weak_ptr<Resident> owner = held.by_handle.at(resident->content().handle);
      evicted.emplace_back(nullptr, [owner](const void*) {
        if (const std::shared_ptr<Resident> remaining = owner.lock()) remaining->original_.Keep();
      });
      return true;
    }
  }
  if (oldest == nullptr) return false;
  ++(oldest->content().program != nullptr ? stats_.evicted_programs : stats_.evicted_tensors);
  Remove(*oldest, evicted);
  return true;
}

int Store::DropForms(Resident& resident, Evicted& evicted) {
  const auto dropped = std::erase_if(resident.forms_, [&](const auto& entry) {
    const Resident::Form& form = entry.second;
    if (form.buffer == nullptr) return false;
    ChargeForm(resident, -form.charge);
    evicted.push_back(form.buffer);
    return true;
  });
  return static_cast<int>(dropped);
}

void Store::Remove(Resident& resident, Evicted& evicted) {
  TenantEntries& held = tenants_[resident.tenant_];
  const auto entry = held.by_handle.find(resident.content().handle);
  evicted.push_back(entry->second);
  held.by_handle.erase(entry);
  for (const auto& [key, form] : resident.forms_) ChargeForm(resident, -form.charge);
  held.by_use.erase(resident.place_.value());
  resident.place_.reset();
  const int64_t charge = Charge(resident.content().bytes);
  held.bytes -= charge;
  stats_.bytes -= charge;
  --stats_.entries;
}

void Store::Touch(Resident& resident) {
  std::list<Resident*>& by_use = tenants_[resident.tenant_].by_use;
  by_use.splice(by_use.end(), by_use, resident.place_.value());
  resident.last_use_ = Clock::now();
}

void Store::ChargeForm(const Resident& resident, int64_t bytes) {
  if (!resident.place_) return;
  TenantEntries& held = tenants_[resident.tenant_];
  held.bytes += bytes;
  held.packed_bytes += bytes;
  stats_.bytes += bytes;
}

std::optional<Reservation> Store::BeginForm(Resident& resident, const std::string& key,
                                            int64_t charge) {
  Evicted evicted;
  const std::lock_guard lock(mutex_);
  if (!resident.place_ || resident.forms_.contains(key)) return std::nullopt;
  if (charge > RoomFor(resident.tenant_) - Charge(resident.content().bytes)) return std::nullopt;
  const RoomRequest request = {.tenant = resident.tenant_,
                               .bytes = charge,
                               .spare_entries_in_use = true,
                               .spare_used_after = Clock::now() - kColdAfter};
  if (!EvictDownTo(limit_ - charge, request, evicted)) return std::nullopt;
  std::optional<Reservation> reservation = budget_.TryReserve(Account::kCache, charge);
  if (!reservation) return std::nullopt;
  resident.forms_[key].charge = charge;
  ChargeForm(resident, charge);
  return reservation;
}

// A null buffer gives the form up.
void Store::EndForm(Resident& resident, const std::string& key,
                    std::shared_ptr<const Buffer> buffer) {
  const std::lock_guard lock(mutex_);
  const auto form = resident.forms_.find(key);
  if (buffer != nullptr) {
    form->second.buffer = std::move(buffer);
    return;
  }
  ChargeForm(resident, -form->second.charge);
  resident.forms_.erase(form);
}

}  // namespace tilewire::server
