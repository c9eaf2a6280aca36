#include "link/shm/segments.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#include "base/buffer_pool.h"
#include "base/parallel_for.h"
#include "base/per_process.h"
#include "base/threads.h"
#include "link/causes.h"
#include "link/frame_codec.h"
#include "tensor/storage.h"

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

size_t Aligned(size_t offset) {
  return (offset + kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment;
}

// `offsets` has each tensor's place in `segment`, and then the end of the last.
void CopyInto(char* segment, std::span<const Tensor* const> tensors,
              const std::vector<size_t>& offsets) {
  const bool streaming = offsets.back() >= kStreamingBytes;
  ParallelFor(static_cast<int64_t>(offsets.back()), kCopyGrain, [&](size_t begin, size_t end) {
    size_t i = std::upper_bound(offsets.begin(), offsets.end(), begin) - offsets.begin() - 1;
    for (; offsets[i] < end; ++i) {
      const size_t from = std::max(begin, offsets[i]);
      const size_t to = std::min(end, offsets[i] + tensors[i]->byte_size());
      const char* source = tensors[i]->data<char>() + (from - offsets[i]);
      if (streaming) {
        StreamingCopy(segment + from, source, to - from);
      } else {
        std::memcpy(segment + from, source, to - from);
      }
    }
  });
}

// Keeps a borrowed segment mapped, and returns the loan when it goes.
struct LoanOwner {
  LoanOwner(std::shared_ptr<SharedMemory> memory, std::shared_ptr<SharedBlock::LoanCount> count)
      : memory(std::move(memory)), count(std::move(count)) {}
  ~LoanOwner() {
    // A forked child must not end its parent's loan.
    if (generation == ForkGeneration()) count->fetch_sub(1, std::memory_order_release);
  }

  std::shared_ptr<SharedMemory> memory;
  std::shared_ptr<SharedBlock::LoanCount> count;
  uint32_t generation = ForkGeneration();
};

}  // namespace

std::vector<LoanPlace> Lender::Lend(std::span<const Tensor> tensors) {
  std::vector<LoanPlace> places;
  std::vector<const Tensor*> to_copy;
  std::vector<size_t> offsets = {0};
  for (const Tensor& tensor : tensors) {
    if (places.emplace_back(LendInPlace(tensor)).ticket != 0) continue;
    to_copy.push_back(&tensor);
    offsets.push_back(Aligned(offsets.back() + tensor.byte_size()));
  }
  if (offsets.back() < kMinLoanBytes) return places;
  // Rounding up costs nothing, since pages that are never touched take no memory.
  const Segment segment = Claim(std::bit_ceil(offsets.back()), to_copy.size());
  if (segment.memory == nullptr) return places;
  CopyInto(segment.memory->data(), to_copy, offsets);
  for (size_t i = 0; i < to_copy.size(); ++i) {
    places[to_copy[i] - tensors.data()] = {segment.ticket, offsets[i]};
    TensorStorage::NoteCopyForPeer(*to_copy[i]);
  }
  return places;
}

LoanPlace Lender::LendInPlace(const Tensor& tensor) {
  const std::shared_ptr<SharedBlock>& block = TensorStorage::BlockOf(tensor);
  if (block == nullptr || block->is_inherited()) return {};
  const size_t slot = kCopySlots + block->number();
  auto slots = slots_.Lock();
  if (slots->closed) return {};
  // A slot holds its block, so no other can have taken the number.
  if (slots->segments[slot].memory == nullptr &&
      !Offer(*slots, slot, {block, &block->memory()}, block->file())) {
    return {};
  }
  const uint64_t ticket = CountLoans(*slots, slot, 1).ticket;
  block->NoteLoan({loans_, &(*loans_)[slot]});
  return {ticket, static_cast<size_t>(tensor.data<char>() - block->memory().data())};
}

Lender::Segment Lender::Claim(size_t capacity, size_t count) {
  auto slots = slots_.Lock();
  if (slots->closed) return {};
  // The first that fits, so that spare ones fall idle; else an empty slot, or the stalest.
  std::optional<size_t> vacancy;
  for (size_t slot = 0; slot < kCopySlots; ++slot) {
    if ((*loans_)[slot].load(std::memory_order_acquire) != 0) continue;
    const Segment& segment = slots->segments[slot];
    if (segment.memory != nullptr && segment.memory->size() == capacity) {
      return CountLoans(*slots, slot, count);
    }
    if (!vacancy || segment.last_lent_nanos < slots->segments[*vacancy].last_lent_nanos) {
      vacancy = slot;
    }
  }
  if (!vacancy || owned_bytes + capacity > PhysicalMemoryBytes() / 4) return {};
  const auto [memory, file] = SharedMemory::Create(capacity, SharedMemory::PeerMay::kRead);
  if (memory == nullptr || !Offer(*slots, *vacancy, Counted(memory), file)) return {};
  return CountLoans(*slots, *vacancy, count);
}

bool Lender::Offer(Slots& slots, size_t slot, std::shared_ptr<const SharedMemory> memory,
                   const Descriptor& file) {
  const uint64_t ticket = ++slots.serial * kSegmentSlots + slot;
  if (!socket_.Send({Note::Kind::kOffer, ticket}, file)) return false;
  slots.segments[slot] = {std::move(memory), ticket};
  return true;
}

const Lender::Segment& Lender::CountLoans(Slots& slots, size_t slot, size_t count) {
  (*loans_)[slot].fetch_add(static_cast<uint32_t>(count), std::memory_order_relaxed);
  slots.segments[slot].last_lent_nanos = NowNanos();
  return slots.segments[slot];
}

void Lender::DropIdle() {
  const int64_t stale = NowNanos() - kIdleNanos;
  std::vector<Segment> dropped;  // Unmapped after the lock has gone.
  auto slots = slots_.Lock();
  for (size_t slot = 0; slot < kSegmentSlots; ++slot) {
    Segment& segment = slots->segments[slot];
    if (segment.memory != nullptr && segment.last_lent_nanos < stale && (*loans_)[slot] == 0 &&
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
  std::shared_ptr<SharedBlock::LoanCount> count(loans_, &(*loans_)[slot]);
  return Loan{{memory->data(), memory->size()},
              std::make_shared<LoanOwner>(memory, std::move(count))};
}

}  // namespace shoal
