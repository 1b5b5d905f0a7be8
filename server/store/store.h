// The bounded cache of resident tensors, loaded programs and their packed forms.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tilewire/engine/runtime/operand.h"
#include "tilewire/engine/tensor/dtype.h"
#include "tilewire/engine/tensor/shape.h"
#include "tilewire/server/base/clock.h"
#include "tilewire/server/base/tenant.h"
#include "tilewire/server/memory/budget.h"

namespace tilewire::server {

class Store;
struct LoadedProgram;

// What a handle stands for: a row-major tensor or, if `program` is set, a program.
struct Content {
  std::string handle;
  int64_t bytes = 0;
  DType dtype = DType::kFloat32;
  Dims shape;
  // This holds a tensor's elements. A program has only the reservation.
  ReservedBuffer memory;
  std::shared_ptr<const LoadedProgram> program;
};

// An entry of the store. It stays valid, and counted in the memory budget, for as long as a call
// holds it, even if the store evicts it meanwhile.
class Resident final : public PackCache {
 public:
  Resident(Store& store, TenantId tenant, Content content)
      : store_(store),
        tenant_(tenant),
        content_(std::move(content)),
        original_(Storage(content_)) {}

  const Content& content() const { return content_; }
  // Reading a tensor's elements in this way keeps them in memory from then on.
  std::span<const std::byte> elements() const {
    original_.Keep();
    return Storage(content_);
  }
  // The tensor as a program's weight, which needs only its packed form if that is all a plan reads.
  Operand AsWeight() { return {content_.memory.data(), this, &original_}; }
  int64_t packed_bytes() const;
  Clock::time_point last_use() const;

  absl::StatusOr<std::shared_ptr<const Buffer>> GetOrBuild(const std::string& key, int64_t bytes,
                                                           Builder build) override;

 private:
  friend class Store;

  struct Form {
    int64_t charge = 0;
    std::shared_ptr<const Buffer> buffer;  // This is null while the form is being built.
  };

  static std::span<std::byte> Storage(const Content& content) {
    return {content.memory.data(),
            static_cast<size_t>(content.program == nullptr ? content.bytes : 0)};
  }

  Store& store_;
  const TenantId tenant_;
  Content content_;
  mutable Original original_;

  // The store's mutex guards the rest.
  std::optional<std::list<Resident*>::iterator> place_;  // Eviction unsets this.
  Clock::time_point last_use_;
  std::map<std::string, Form> forms_;
};

// Each tenant sees only its own entries. A lone tenant may fill the store; when several need the
// room, none loses anything while it holds no more than an equal share.
class Store {
 public:
  struct Stats {
    int64_t bytes = 0;
    int64_t entries = 0;
    int64_t hits = 0;
    int64_t misses = 0;
    int64_t evicted_tensors = 0;
    int64_t evicted_programs = 0;
    int64_t evicted_forms = 0;
  };

  // What an entry or a packed form of `bytes` counts as. The minimum covers the bookkeeping.
  static int64_t Charge(int64_t bytes);

  Store(MemoryBudget& budget, int64_t limit) : budget_(budget), limit_(limit) {}

  Stats stats() const;
  int64_t BytesOf(TenantId tenant) const;

  // Refuses what could not be stored even in an empty store.
  absl::Status CheckFits(int64_t bytes) const;

  // Returns null if it is not there. Finding an entry counts as using it.
  std::shared_ptr<Resident> Find(TenantId tenant, const std::string& handle);

  // The same, for a report, which does not count as a use.
  std::shared_ptr<const Resident> Peek(TenantId tenant, const std::string& handle) const;

  struct Insertion {
    // The entry with this handle, which may be an older one. It is usable whatever the status.
    std::shared_ptr<Resident> resident;
    absl::Status status;
  };
  Insertion Insert(TenantId tenant, Content content);

  bool Erase(TenantId tenant, const std::string& handle);

  enum class Kind : uint8_t { kTensor, kProgram };

  // Up to `count` entries whose handles come after `after`, in order.
  std::vector<std::shared_ptr<const Resident>> List(TenantId tenant, Kind kind,
                                                    const std::string& after, size_t count) const;

  // Frees up to `bytes` of the memory budget for a call of `tenant`, from entries that no call is
  // using.
  void Reclaim(TenantId tenant, int64_t bytes);

 private:
  friend class Resident;

  struct TenantEntries {
    std::map<std::string, std::shared_ptr<Resident>> by_handle;
    std::list<Resident*> by_use;  // The least recently used comes first.
    int64_t bytes = 0;
    int64_t packed_bytes = 0;
  };

  // A request for room, with the limits on what may be evicted for it.
  struct RoomRequest {
    TenantId tenant = 0;
    int64_t bytes = 0;
    bool spare_entries_in_use = false;
    Clock::time_point spare_used_after = Clock::time_point::max();
  };

  // What was evicted, kept until the lock is released because unmapping takes time.
  using Evicted = std::vector<std::shared_ptr<const void>>;

  int64_t FairShare(TenantId tenant) const;
  int64_t RoomFor(TenantId tenant) const;
  bool EvictDownTo(int64_t target, const RoomRequest& request, Evicted& evicted);
  bool EvictOne(TenantEntries& held, const RoomRequest& request, Evicted& evicted);
  int DropForms(Resident& resident, Evicted& evicted);
  void Remove(Resident& resident, Evicted& evicted);
  void Touch(Resident& resident);
  void ChargeForm(const Resident& resident, int64_t bytes);

  std::optional<Reservation> BeginForm(Resident& resident, const std::string& key, int64_t charge);
  void EndForm(Resident& resident, const std::string& key, std::shared_ptr<const Buffer> buffer);

  MemoryBudget& budget_;
  const int64_t limit_;
  mutable std::mutex mutex_;
  std::map<TenantId, TenantEntries> tenants_;
  Stats stats_;
};

}  // namespace tilewire::server
