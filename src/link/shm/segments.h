#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "base/guarded.h"
#include "base/shared_block.h"
#include "link/channel.h"
#include "link/shm/side_socket.h"

// Large tensors cross a shared-memory link in segments that the sender owns: the SharedBlock in
// which one lies already, or else a segment of the link's own, into which it is copied. Touching
// fresh memory costs ten times more than copying into it, so both sides keep a segment mapped from
// loan to loan. A ticket names a segment: its slot, and a serial number that tells it from earlier
// ones there.

namespace shoal {

// The link's own segments come first, and then the blocks by their numbers.
inline constexpr size_t kCopySlots = 64;
inline constexpr size_t kSegmentSlots = kCopySlots + SharedBlock::kMaxBlocks;

// In shared memory, by slot: raised by the lender for each tensor, and lowered by the borrower.
using LoanCounts = std::array<SharedBlock::LoanCount, kSegmentSlots>;

// The sending side. Thread-safe.
class Lender {
 public:
  Lender(std::shared_ptr<LoanCounts> loans, const SideSocket& socket)
      : loans_(std::move(loans)), socket_(socket) {}

  // See Channel::Lend. Copies are made with no lock held.
  std::vector<LoanPlace> Lend(std::span<const Tensor> tensors);
  // Lets go of the segments that have not been lent for a few seconds.
  void DropIdle();
  // Ends all loans. Nothing is written to their segments again, so the borrower's views stay good.
  void Close();

 private:
  struct Segment {
    std::shared_ptr<const SharedMemory> memory;
    uint64_t ticket = 0;
    int64_t last_lent_nanos = 0;
  };
  struct Slots {
    std::array<Segment, kSegmentSlots> segments;
    uint64_t serial = 0;
    bool closed = false;
  };

  // Without a ticket unless `tensor` lies in a block that the peer can be given.
  LoanPlace LendInPlace(const Tensor& tensor);
  // A segment of `capacity` bytes, lent `count` times; without memory if there is none to be had.
  Segment Claim(size_t capacity, size_t count);
  bool Offer(Slots& slots, size_t slot, std::shared_ptr<const SharedMemory> memory,
             const Descriptor& file);
  const Segment& CountLoans(Slots& slots, size_t slot, size_t count);

  const std::shared_ptr<LoanCounts> loans_;
  const SideSocket& socket_;
  Guarded<Slots> slots_;
};

// The receiving side. Not thread-safe, but a loan may end on any thread, and outlive this object.
class Borrower {
 public:
  explicit Borrower(std::shared_ptr<LoanCounts> loans) : loans_(std::move(loans)) {}

  Status TakeOffer(uint64_t ticket, const Descriptor& file);
  void Withdraw(uint64_t ticket);
  bool Knows(uint64_t ticket) const { return segments_[ticket % kSegmentSlots].ticket == ticket; }
  Result<Loan> Borrow(uint64_t ticket) const;
  void Close() { segments_ = {}; }

 private:
  struct Segment {
    std::shared_ptr<SharedMemory> memory;
    uint64_t ticket = 0;
  };

  std::shared_ptr<LoanCounts> loans_;
  std::array<Segment, kSegmentSlots> segments_;
};

}  // namespace shoal
