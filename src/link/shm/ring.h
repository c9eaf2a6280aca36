#pragma once

#include <sys/uio.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <span>

#include "base/function_ref.h"
#include "shoal/status.h"

namespace shoal {

// A stream of bytes from one process to another, as it lies in their shared memory. It starts as
// zeros. Each side must expect the other to have written anything anywhere.
struct Ring {
  static constexpr size_t kCapacity = size_t{256} << 10;
  // A writer that is this far in and finds the ring empty goes back to its beginning. So a link
  // with small frames keeps little of the caches, and of memory, to itself.
  static constexpr size_t kRewindBytes = size_t{16} << 10;

  struct Side {
    // The bytes that this side has moved since the start.
    alignas(128) std::atomic<uint64_t> position;
    // The writer's: a position that lies at the beginning. It changes only in an empty ring.
    std::atomic<uint64_t> origin;
    // Set by this side to ask for the doorbell, and cleared by the other as it rings.
    alignas(128) std::atomic<uint32_t> asleep;
  };

  Side writer;
  Side reader;
  alignas(128) std::array<char, kCapacity> bytes;
};

// One process's use of a ring. One thread at a time moves bytes; any may call the rest.
class RingEnd {
 public:
  enum class Role { kWriter, kReader };

  RingEnd(Ring& ring, Role role);

  // Writes from `pieces` or reads into them, as far as it can, and calls `doorbell` if the other
  // side sleeps. Fails if that side's position is impossible.
  Result<size_t> Move(std::span<const iovec> pieces, FunctionRef<void()> doorbell);
  bool CanMove() const { return Available(theirs_.position.load()) != 0; }
  // Asks for the doorbell, or withdraws the request. True if it asked too late: it can move now.
  bool SetAsleep(bool asleep);

 private:
  uint64_t Available(uint64_t their_position) const;
  size_t OffsetOf(uint64_t position) const { return (position - origin_) % Ring::kCapacity; }
  void LookAtOtherSide();
  void RewindIfEmpty(uint64_t position);
  void Publish(uint64_t position, FunctionRef<void()> doorbell);

  char* const bytes_;
  const Role role_;
  Ring::Side& ours_;
  Ring::Side& theirs_;
  // Private copies. The other side's is fetched again only when it seems to be in the way.
  std::atomic<uint64_t> position_ = 0;
  uint64_t their_position_ = 0;
  uint64_t origin_ = 0;
};

}  // namespace shoal
