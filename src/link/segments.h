#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <span>

#include "base/guarded.h"
#include "link/channel.h"
#include "link/shared_memory.h"
#include "link/side_socket.h"

// Large tensors cross a shared-memory link in segments that the sender owns. Touching fresh memory
// costs ten times more than copying into it, so both sides keep a segment mapped from loan to loan.
// A ticket names a segment: its slot, and a serial number that tells it from earlier ones there.

namespace shoal {

inline constexpr size_t kSegmentSlots = 64;

// In shared memory, by slot: set by the lender, and cleared by the borrower when it is done.
using LoanFlags = std::array<std::atomic<uint32_t>, kSegmentSlots>;

// The sending side. Thread-safe.
class Lender {
 public:
  Lender(LoanFlags& on_loan, const SideSocket& socket) : on_loan_(on_loan), socket_(socket) {}

  // See Channel::Lend. The copy is made with no lock held.
  uint64_t Lend(std::span<const Tensor> tensors);
  // Frees the segments that have not been lent for a few seconds.
  void DropIdle();
  // Ends all loans. Nothing is written to their segments again, so the borrower's views stay good.
  void Close();

 private:
  struct Segment {
    std::shared_ptr<SharedMemory> memory;
    uint64_t ticket = 0;
    int64_t last_lent_nanos = 0;
  };
  struct Slots {
    std::array<Segment, kSegmentSlots> segments;
    uint64_t serial = 0;
    bool closed = false;
  };

  // A segment of `capacity` bytes, marked as lent; without memory if there is none to be had.
  Segment Claim(size_t capacity);

  LoanFlags& on_loan_;
  const SideSocket& socket_;
  Guarded<Slots> slots_;
};

// The receiving side. Not thread-safe, but a loan may end on any thread, and outlive this object.
class Borrower {
 public:
  explicit Borrower(std::shared_ptr<LoanFlags> on_loan) : on_loan_(std::move(on_loan)) {}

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

  std::shared_ptr<LoanFlags> on_loan_;
  std::array<Segment, kSegmentSlots> segments_;
};

}  // namespace shoal
