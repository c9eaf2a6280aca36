#include "link/shm/ring.h"

#include <algorithm>
#include <cstring>

#include "link/causes.h"

namespace shoal {
namespace {

// Progress is published this often, so that both sides copy at once.
constexpr size_t kStride = Ring::kCapacity / 8;

}  // namespace

RingEnd::RingEnd(Ring& ring, Role role)
    : bytes_(ring.bytes.data()),
      role_(role),
      ours_(role == Role::kWriter ? ring.writer : ring.reader),
      theirs_(role == Role::kWriter ? ring.reader : ring.writer) {}

uint64_t RingEnd::Available(uint64_t their_position) const {
  const uint64_t limit = their_position + (role_ == Role::kWriter ? Ring::kCapacity : 0);
  return limit - position_.load(std::memory_order_relaxed);
}

void RingEnd::LookAtOtherSide() {
  their_position_ = theirs_.position.load(std::memory_order_acquire);
  if (role_ == Role::kReader) origin_ = theirs_.origin.load(std::memory_order_relaxed);
}

void RingEnd::RewindIfEmpty(uint64_t position) {
  LookAtOtherSide();
  if (their_position_ != position) return;
  origin_ = position;
  ours_.origin.store(position, std::memory_order_relaxed);
}

Result<size_t> RingEnd::Move(std::span<const iovec> pieces, FunctionRef<void()> doorbell) {
  const uint64_t start = position_.load(std::memory_order_relaxed);
  uint64_t position = start;
  uint64_t published = start;
  size_t offset = 0;
  if (role_ == Role::kWriter && OffsetOf(start) >= Ring::kRewindBytes) RewindIfEmpty(start);
  while (!pieces.empty()) {
    if (Available(their_position_) == 0) LookAtOtherSide();
    const uint64_t available = Available(their_position_);
    if (available > Ring::kCapacity) return BrokeProtocol("its place in a ring is impossible");
    if (available == 0) break;

    const size_t at = OffsetOf(position);
    const size_t size =
        std::min({pieces[0].iov_len - offset, available, Ring::kCapacity - at, kStride});
    char* const piece = static_cast<char*>(pieces[0].iov_base) + offset;
    if (role_ == Role::kWriter) {
      std::memcpy(bytes_ + at, piece, size);
    } else {
      std::memcpy(piece, bytes_ + at, size);
    }
    position += size;
    position_.store(position, std::memory_order_relaxed);
    offset += size;
    if (offset == pieces[0].iov_len) {
      pieces = pieces.subspan(1);
      offset = 0;
    }
    if (position - published >= kStride) Publish(published = position, doorbell);
  }
  if (position != published) Publish(position, doorbell);
  return position - start;
}

// Here and in SetAsleep, each side stores and then loads in sequential order, so at least one of
// them sees the other.
void RingEnd::Publish(uint64_t position, FunctionRef<void()> doorbell) {
  ours_.position.store(position);
  if (theirs_.asleep.load() != 0 && theirs_.asleep.exchange(0) != 0) doorbell();
}

bool RingEnd::SetAsleep(bool asleep) {
  if (!asleep) {
    if (ours_.asleep.load(std::memory_order_relaxed) != 0) {
      ours_.asleep.store(0, std::memory_order_relaxed);
    }
    return false;
  }
  ours_.asleep.store(1);
  return CanMove();
}

}  // namespace shoal
