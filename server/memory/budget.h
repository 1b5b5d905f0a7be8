// The one account of the server's memory, and the pool of buffers that lives inside it.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>

#include "absl/status/statusor.h"
#include "tilewire/engine/runtime/buffer.h"
#include "tilewire/server/base/clock.h"
#include "tilewire/server/base/tenant.h"

namespace tilewire::server {

class MemoryBudget;

// What memory is held for.
enum class Account : uint8_t {
  // Calls hold parsed requests and uncached plans here, even while they wait for more memory.
  kRequest,
  // Calls hold operands, results and scratch here, and return them without waiting for more.
  kWork,
  // Calls that wait for workers hold their scratch here. Idle buffers may use the room meanwhile.
  kPromised,
  // The store and the plan cache hold memory here until they evict.
  kCache,
  // Served models hold memory here for as long as they are served.
  kPinned,
};

// The right to allocate a number of bytes. It goes back to the budget when this is destroyed.
class Reservation {
 public:
  Reservation() = default;
  Reservation(Reservation&& other) noexcept;
  Reservation& operator=(Reservation&& other) noexcept;
  ~Reservation();

  int64_t bytes() const { return bytes_; }

  // Moves `bytes`, or all that there is, into a reservation of their own.
  Reservation Split(int64_t bytes);
  void MoveTo(Account account);

 private:
  friend class MemoryBudget;
  friend class ReservedBuffer;

  Reservation(MemoryBudget* budget, Account account, int64_t bytes)
      : budget_(budget), account_(account), bytes_(bytes) {}

  MemoryBudget* budget_ = nullptr;
  Account account_ = Account::kWork;
  int64_t bytes_ = 0;
};

// Uninitialized, aligned memory together with its reservation.
class ReservedBuffer {
 public:
  ReservedBuffer() = default;
  ReservedBuffer(ReservedBuffer&&) noexcept = default;
  ReservedBuffer& operator=(ReservedBuffer&& other) noexcept;
  ~ReservedBuffer();

  std::byte* data() const { return buffer_.data(); }
  const Buffer& buffer() const { return buffer_; }
  Reservation& reservation() { return reservation_; }

 private:
  friend class MemoryBudget;

  Reservation reservation_;
  Buffer buffer_;
  std::optional<TenantId> pool_for_;
};

class MemoryBudget {
 public:
  struct Usage {
    int64_t requests = 0;
    int64_t work = 0;
    int64_t promised = 0;
    int64_t cache = 0;
    int64_t pinned = 0;
    int64_t pooled = 0;
    // This rises whenever memory is returned.
    uint64_t releases = 0;

    int64_t of_calls() const { return requests + work + promised; }
    int64_t reserved() const { return of_calls() + cache + pinned; }
  };

  // What Borrow takes from a reservation for `bytes`: at most an eighth more, or a cache line.
  static int64_t BorrowedSize(int64_t bytes);

  explicit MemoryBudget(int64_t capacity) : capacity_(capacity) {}

  // Waits for what is still reserved, since gRPC may let go of a reply after its call has ended.
  ~MemoryBudget();

  int64_t capacity() const { return capacity_; }
  // What served models may hold in all. The rest is kept for calls.
  int64_t pinnable() const { return capacity_ / 4 * 3; }
  Usage usage() const;

  // Idle buffers never stand in the way: they are freed when the memory is allocated.
  std::optional<Reservation> TryReserve(Account account, int64_t bytes);

  // Returns once memory has been returned since `seen` was taken, or after `timeout`.
  void WaitForRelease(const Usage& seen, Clock::duration timeout);

  // A buffer from the pool, which spares the page faults of a fresh one. It may hold what an
  // earlier call of the same tenant left, but nothing of another's.
  absl::StatusOr<ReservedBuffer> Borrow(Reservation& from, int64_t bytes, TenantId tenant);

  // Allocates exactly `bytes`, for what outlives its call.
  absl::StatusOr<ReservedBuffer> Allocate(Reservation reservation, int64_t bytes);

  // Gives the buffers that have been idle since before `time` back to the system.
  void FreeIdleSince(Clock::time_point time);

 private:
  friend class Reservation;
  friend class ReservedBuffer;

  struct IdleBuffer {
    Buffer buffer;
    TenantId tenant = 0;
    Clock::time_point since;
  };

  int64_t& Balance(Account account);
  void Release(Account account, int64_t bytes);
  void Transfer(Account from, Account to, int64_t bytes);
  void Recycle(Buffer buffer, TenantId tenant, Reservation reservation);
  std::optional<IdleBuffer> TakeIdle(int64_t size, TenantId tenant);
  Buffer PopOldestIdle();
  void FreeIdleBeyondCapacity();

  const int64_t capacity_;
  mutable std::mutex mutex_;
  std::condition_variable released_;
  Usage usage_;
  std::deque<IdleBuffer> idle_;  // The oldest comes first.
};

}  // namespace tilewire::server
