#include "link/segments.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#include "base/parallel_for.h"
#include "base/per_process.h"
#include "base/threads.h"
#include "link/causes.h"
#include "link/frame_codec.h"

namespace shoal {
namespace {

// Less than this fits in the ring, whose memory is already warm.
constexpr size_t kMinLoanBytes = size_t{32} << 10;
constexpr int64_t kIdleNanos = 5'000'000'000;
constexpr int64_t kCopyGrain = int64_t{256} << 10;

// The size of all the segments that this process owns.
std::atomic<size_t> owned_bytes = 0;

// Counts `memory` in owned_bytes for as long as the result lives.
std::shared_ptr<SharedMemory> Counted(const std::shared_ptr<SharedMemory>& memory) {
  owned_bytes += memory->size();
  return {memory.get(), [memory](SharedMemory* /*same*/) { owned_bytes -= memory->size(); }};
}

// `offsets` has each tensor's place in `segment`, and then the end of the last.
void CopyInto(char* segment, std::span<const Tensor> tensors, const std::vector<size_t>& offsets) {
  const bool streaming = offsets.back() >= kStreamingBytes;
  ParallelFor(static_cast<int64_t>(offsets.back()), kCopyGrain, [&](size_t begin, size_t end) {
    size_t i = std::upper_bound(offsets.begin(), offsets.end(), begin) - offsets.begin() - 1;
    for (; offsets[i] < end; ++i) {
      const size_t from = std::max(begin, offsets[i]);
      const size_t to = std::min(end, offsets[i] + tensors[i].byte_size());
      const char* source = tensors[i].data<char>() + (from - offsets[i]);
      if (streaming) {
        StreamingCopy(segment + from, source, to - from);
      } else {
        std::memcpy(segment + from, source, to - from);
      }
    }
  });
}

// Keeps a borrowed segment mapped, and gives it back when it goes.
struct LoanOwner {
  LoanOwner(std::shared_ptr<SharedMemory> memory, std::shared_ptr<std::atomic<uint32_t>> on_loan)
      : memory(std::move(memory)), on_loan(std::move(on_loan)) {}
  ~LoanOwner() {
    // A forked child must not end its parent's loan.
    if (generation == ForkGeneration()) on_loan->store(0, std::memory_order_release);
  }

  std::shared_ptr<SharedMemory> memory;
  std::shared_ptr<std::atomic<uint32_t>> on_loan;
  uint32_t generation = ForkGeneration();
};

}  // namespace

uint64_t Lender::Lend(std::span<const Tensor> tensors) {
  std::vector<size_t> offsets(tensors.size() + 1);
  for (size_t i = 0; i < tensors.size(); ++i) {
    offsets[i + 1] = NextLoanOffset(offsets[i] + tensors[i].byte_size());
  }
  if (offsets.back() < kMinLoanBytes) return 0;
  // Rounding up costs nothing, since pages that are never touched take no memory.
  const Segment segment = Claim(std::bit_ceil(offsets.back()));
  if (segment.memory == nullptr) return 0;
  CopyInto(segment.memory->data(), tensors, offsets);
  return segment.ticket;
}

Lender::Segment Lender::Claim(size_t capacity) {
  auto slots = slots_.Lock();
  if (slots->closed) return {};
  const auto lend = [&](size_t slot) {
    on_loan_[slot].store(1, std::memory_order_relaxed);
    slots->segments[slot].last_lent_nanos = NowNanos();
    return slots->segments[slot];
  };
  // The first that fits, so that spare ones fall idle; else an empty slot, or the stalest.
  std::optional<size_t> vacancy;
  for (size_t slot = 0; slot < kSegmentSlots; ++slot) {
    if (on_loan_[slot].load(std::memory_order_acquire) != 0) continue;
    const Segment& segment = slots->segments[slot];
    if (segment.memory != nullptr && segment.memory->size() == capacity) return lend(slot);
    if (!vacancy || segment.last_lent_nanos < slots->segments[*vacancy].last_lent_nanos) {
      vacancy = slot;
    }
  }
  if (!vacancy || owned_bytes + capacity > PhysicalMemoryBytes() / 4) return {};
  const auto [memory, file] = SharedMemory::Create(capacity, SharedMemory::PeerMay::kRead);
  const uint64_t ticket = ++slots->serial * kSegmentSlots + *vacancy;
  if (memory == nullptr || !socket_.Send({Note::Kind::kOffer, ticket}, file)) return {};
  slots->segments[*vacancy] = {Counted(memory), ticket};
  return lend(*vacancy);
}

void Lender::DropIdle() {
  const int64_t stale = NowNanos() - kIdleNanos;
  std::vector<Segment> dropped;  // Unmapped after the lock has gone.
  auto slots = slots_.Lock();
  for (size_t slot = 0; slot < kSegmentSlots; ++slot) {
    Segment& segment = slots->segments[slot];
    if (segment.memory != nullptr && segment.last_lent_nanos < stale && on_loan_[slot] == 0 &&
        socket_.Send({Note::Kind::kWithdraw, segment.ticket})) {
      dropped.push_back(std::exchange(segment, {}));
    }
  }
}

void Lender::Close() { *slots_.Lock() = {.closed = true}; }

Status Borrower::TakeOffer(uint64_t ticket, const Descriptor& file) {
  std::shared_ptr<SharedMemory> memory = SharedMemory::Map(file, SharedMemory::PeerMay::kRead);
  if (memory == nullptr) return Unavailable("could not map the memory that the peer shared");
  segments_[ticket % kSegmentSlots] = {std::move(memory), ticket};
  return OkStatus();
}

void Borrower::Withdraw(uint64_t ticket) {
  if (Knows(ticket)) segments_[ticket % kSegmentSlots] = {};
}

Result<Loan> Borrower::Borrow(uint64_t ticket) const {
  if (!Knows(ticket)) return BrokeProtocol("it named memory that it has not shared");
  const size_t slot = ticket % kSegmentSlots;
  const std::shared_ptr<SharedMemory>& memory = segments_[slot].memory;
  std::shared_ptr<std::atomic<uint32_t>> flag(on_loan_, &(*on_loan_)[slot]);
  return Loan{{memory->data(), memory->size()},
              std::make_shared<LoanOwner>(memory, std::move(flag))};
}

}  // namespace shoal
