// Reservations, and the pooling of buffers in size classes.
#include "tilewire/server/memory/budget.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>
#include <vector>

#include "tilewire/engine/tensor/shape.h"
#include "tilewire/server/base/errors.h"
#include "tilewire/server/base/limits.h"

namespace tilewire::server {
namespace {

// malloc reuses smaller buffers well enough, and rounding larger ones up would waste too much.
constexpr int64_t kSmallestPooled = 32 * kKiB;
constexpr int64_t kLargestPooled = kGiB;
constexpr size_t kMostIdleBuffers = 256;

bool IsPooled(int64_t bytes) { return bytes >= kSmallestPooled && bytes <= kLargestPooled; }

}  // namespace

Reservation::Reservation(Reservation&& other) noexcept
    : budget_(other.budget_), account_(other.account_), bytes_(std::exchange(other.bytes_, 0)) {}

Reservation& Reservation::operator=(Reservation&& other) noexcept {
  Reservation taken(std::move(other));
  std::swap(budget_, taken.budget_);
  std::swap(account_, taken.account_);
  std::swap(bytes_, taken.bytes_);
  return *this;
}

Reservation::~Reservation() {
  if (bytes_ > 0) budget_->Release(account_, bytes_);
}

Reservation Reservation::Split(int64_t bytes) {
  bytes = std::min(bytes, bytes_);
  bytes_ -= bytes;
  return {budget_, account_, bytes};
}

void Reservation::MoveTo(Account account) {
  if (bytes_ > 0) budget_->Transfer(account_, account, bytes_);
  account_ = account;
}

ReservedBuffer& ReservedBuffer::operator=(ReservedBuffer&& other) noexcept {
  ReservedBuffer taken(std::move(other));
  std::swap(reservation_, taken.reservation_);
  std::swap(buffer_, taken.buffer_);
  std::swap(pool_for_, taken.pool_for_);
  return *this;
}

ReservedBuffer::~ReservedBuffer() {
  if (!pool_for_ || buffer_.data() == nullptr) return;
  MemoryBudget* const budget = reservation_.budget_;
  budget->Recycle(std::move(buffer_), *pool_for_, std::move(reservation_));
}

int64_t MemoryBudget::BorrowedSize(int64_t bytes) {
  if (!IsPooled(bytes)) return RoundUp(bytes, kAlignment);
  return RoundUp(bytes, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 8));
}

MemoryBudget::~MemoryBudget() {
  constexpr std::chrono::seconds kPatience(5);
  std::unique_lock lock(mutex_);
  released_.wait_for(lock, kPatience, [this] { return usage_.reserved() == 0; });
}

MemoryBudget::Usage MemoryBudget::usage() const {
  const std::lock_guard lock(mutex_);
  return usage_;
}

std::optional<Reservation> MemoryBudget::TryReserve(Account account, int64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (bytes > capacity_ - usage_.reserved()) return std::nullopt;
  if (account == Account::kPinned && bytes > pinnable() - usage_.pinned) return std::nullopt;
  Balance(account) += bytes;
  return Reservation(this, account, bytes);
}

void MemoryBudget::WaitForRelease(const Usage& seen, Clock::duration timeout) {
  std::unique_lock lock(mutex_);
  released_.wait_for(lock, timeout, [&] { return usage_.releases != seen.releases; });
}

absl::StatusOr<ReservedBuffer> MemoryBudget::Borrow(Reservation& from, int64_t bytes,
                                                    TenantId tenant) {
  const int64_t size = BorrowedSize(bytes);
  if (size > from.bytes()) {
    return Error(Reason::kInternal, "a call reserved too little memory for ", bytes, " bytes");
  }
  if (!IsPooled(bytes)) return Allocate(from.Split(size), size);

  absl::StatusOr<ReservedBuffer> reserved = ReservedBuffer();
  if (std::optional<IdleBuffer> idle = TakeIdle(size, tenant)) {
    // Ops write every byte of a result. Should one ever not, what shows is the caller's own.
    if (idle->tenant != tenant) std::memset(idle->buffer.data(), 0, static_cast<size_t>(size));
    reserved->reservation_ = from.Split(size);
    reserved->buffer_ = std::move(idle->buffer);
  } else {
    reserved = Allocate(from.Split(size), size);
  }
  if (reserved.ok()) reserved->pool_for_ = tenant;
  return reserved;
}

absl::StatusOr<ReservedBuffer> MemoryBudget::Allocate(Reservation reservation, int64_t bytes) {
  if (bytes >= kSmallestPooled) FreeIdleBeyondCapacity();
  // A buffer is never empty, so that even a tensor without elements has an address.
  absl::StatusOr<Buffer> buffer = Buffer::Allocate(std::max<int64_t>(bytes, 1));
  if (!buffer.ok()) {
    FreeIdleSince(Clock::time_point::max());
    return Error(Reason::kAllocationFailed, "the system could not allocate ", FormatBytes(bytes),
                 ", though that is within --memory-limit");
  }
  ReservedBuffer reserved;
  reserved.reservation_ = std::move(reservation);
  reserved.buffer_ = *std::move(buffer);
  return reserved;
}

void MemoryBudget::FreeIdleSince(Clock::time_point time) {
  std::vector<Buffer> freed;  // These are unmapped after the lock is released.
  const std::lock_guard lock(mutex_);
  while (!idle_.empty() && idle_.front().since < time) freed.push_back(PopOldestIdle());
}

void MemoryBudget::FreeIdleBeyondCapacity() {
  std::vector<Buffer> freed;
  const std::lock_guard lock(mutex_);
  while (!idle_.empty() && usage_.reserved() - usage_.promised + usage_.pooled > capacity_) {
    freed.push_back(PopOldestIdle());
  }
}

int64_t& MemoryBudget::Balance(Account account) {
  if (account == Account::kRequest) return usage_.requests;
  if (account == Account::kPromised) return usage_.promised;
  if (account == Account::kPinned) return usage_.pinned;
  return account == Account::kWork ? usage_.work : usage_.cache;
}

void MemoryBudget::Release(Account account, int64_t bytes) {
  const std::lock_guard lock(mutex_);
  Balance(account) -= bytes;
  ++usage_.releases;
  released_.notify_all();
}

void MemoryBudget::Transfer(Account from, Account to, int64_t bytes) {
  const std::lock_guard lock(mutex_);
  Balance(from) -= bytes;
  Balance(to) += bytes;
}

void MemoryBudget::Recycle(Buffer buffer, TenantId tenant, Reservation /*released_last*/) {
  const int64_t most_pooled = std::min(capacity_ / 4, 2 * kLargestPooled);
  if (buffer.size() > most_pooled) return;
  std::vector<Buffer> freed;
  const std::lock_guard lock(mutex_);
  usage_.pooled += buffer.size();
  idle_.push_back({std::move(buffer), tenant, Clock::now()});
  while (usage_.pooled > most_pooled || idle_.size() > kMostIdleBuffers) {
    freed.push_back(PopOldestIdle());
  }
}

std::optional<MemoryBudget::IdleBuffer> MemoryBudget::TakeIdle(int64_t size, TenantId tenant) {
  const std::lock_guard lock(mutex_);
  const auto fits = [&](const IdleBuffer& idle) { return idle.buffer.size() == size; };
  // The newest is the likeliest to be in a cache.
  auto found = std::find_if(idle_.rbegin(), idle_.rend(), [&](const IdleBuffer& idle) {
    return fits(idle) && idle.tenant == tenant;
  });
  if (found == idle_.rend()) found = std::find_if(idle_.rbegin(), idle_.rend(), fits);
  if (found == idle_.rend()) return std::nullopt;
  IdleBuffer taken = std::move(*found);
  idle_.erase(std::next(found).base());
  usage_.pooled -= size;
  return taken;
}

Buffer MemoryBudget::PopOldestIdle() {
  Buffer buffer = std::move(idle_.front().buffer);
  idle_.pop_front();
  usage_.pooled -= buffer.size();
  return buffer;
}

}  // namespace tilewire::server
