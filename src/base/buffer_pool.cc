#include "base/buffer_pool.h"

#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <optional>
#include <set>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "base/guarded.h"
#include "base/memory_limit.h"
#include "base/per_process.h"
#include "base/threads.h"

namespace shoal {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kLargestBlock = size_t{1} << 46;
// Each doubling of size has 2^kStepBits size classes.
constexpr int kStepBits = 3;

// What aligning a small block, and malloc's own header, add to it.
constexpr size_t kSmallOverhead = kBufferAlignment + 16;

// Not per process: a forked child inherits the blocks. It may be negative for a time, since one
// thread can report that it freed a block before another reports that it took it.
constinit std::atomic<int64_t> held_bytes = 0;

void Uncount(size_t bytes) {
  held_bytes.fetch_sub(static_cast<int64_t>(bytes), std::memory_order_relaxed);
}

// Under `ulimit -v`, or without overcommit, the system refuses memory before the limit does. What
// is counted must fail first, and leave this much for threads, messages and the error itself.
constexpr int64_t kHeadroomBytes = int64_t{64} << 20;
constexpr int64_t kBytesPerProbe = int64_t{8} << 20;
// The system has been found to have that headroom while no more than this is held.
constinit std::atomic<int64_t> probed_bytes = kBytesPerProbe;

bool LeavesHeadroom(int64_t held, int64_t added) {
  const int64_t probed = probed_bytes.load(std::memory_order_relaxed);
  const int64_t total = held + added;
  if (total > probed) {
    const size_t bytes = added + kHeadroomBytes;
    void* probe = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (probe == MAP_FAILED) return false;
    munmap(probe, bytes);
  }
  if (total > probed || total + 2 * kBytesPerProbe < probed) {
    probed_bytes.store(total + kBytesPerProbe, std::memory_order_relaxed);
  }
  return true;
}

bool Count(size_t bytes, size_t limit = MemoryLimit::OfProcess().bytes) {
  if (bytes > kLargestBlock) return false;
  const auto added = static_cast<int64_t>(bytes);
  int64_t held = held_bytes.load(std::memory_order_relaxed);
  do {
    if (std::cmp_greater(held + added, limit)) return false;
  } while (!held_bytes.compare_exchange_weak(held, held + added, std::memory_order_relaxed));
  if (limit == SIZE_MAX || LeavesHeadroom(held, added)) return true;
  Uncount(bytes);
  return false;
}

// The small blocks that one thread has taken or freed since it last told `held_bytes`. Telling it
// of each would make the threads fight over that cache line.
class SmallTally {
 public:
  // False, with nothing added, if that would pass the limit.
  bool Add(int64_t bytes) {
    const int64_t total = unreported_ + bytes;
    if (std::abs(total) < slack_) [[likely]] {
      unreported_ = total;
      return true;
    }
    return Report(total, /*may_refuse=*/bytes > 0);
  }

 private:
  static constexpr int64_t kSlackBytes = 256 << 10;

  struct LastReport {
    ~LastReport() {
      tally.slack_ = 0;
      tally.Report(tally.unreported_, /*may_refuse=*/false);
    }
    SmallTally& tally;
  };

  [[gnu::noinline]] bool Report(int64_t total, bool may_refuse) {
    if (!std::exchange(has_begun_, true) && !MemoryLimit::OfProcess().is_users_choice) {
      thread_local const LastReport at_exit{*this};
      slack_ = kSlackBytes;
    }
    if (!may_refuse || total <= 0) {
      held_bytes.fetch_add(total, std::memory_order_relaxed);
    } else if (!Count(total)) {
      return false;
    }
    unreported_ = 0;
    return true;
  }

  int64_t unreported_ = 0;
  int64_t slack_ = 0;
  bool has_begun_ = false;
};
constinit thread_local SmallTally small_tally;

// aligned_alloc is several times slower than malloc, so over-allocate and note the offset.
void* AllocateSmall(size_t bytes) {
  auto* start = static_cast<uint8_t*>(std::malloc(bytes + kBufferAlignment));
  if (start == nullptr) return nullptr;
  const size_t offset = kBufferAlignment - reinterpret_cast<uintptr_t>(start) % kBufferAlignment;
  start[offset - 1] = static_cast<uint8_t>(offset);
  return start + offset;
}

void FreeSmall(void* block) {
  auto* aligned = static_cast<uint8_t*>(block);
  std::free(aligned - aligned[-1]);
}

struct SizeClass {
  explicit SizeClass(size_t wanted) {
    const int shift = static_cast<int>(std::bit_width(wanted - 1)) - 1 - kStepBits;
    const size_t steps = ((wanted - 1) >> shift) + 1;
    bytes = steps << shift;
    index = (static_cast<size_t>(shift) << kStepBits) + steps;
  }

  size_t bytes;
  size_t index;
};

void* AllocateFromSystem(size_t bytes) {
  if (bytes < kHugePage) return AllocateSmall(bytes);
  void* mapped =
      mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const size_t head = -reinterpret_cast<uintptr_t>(mapped) % kHugePage;
  char* block = static_cast<char*>(mapped) + head;
  if (head != 0) munmap(mapped, head);
  munmap(block + bytes, kHugePage - head);
  madvise(block, bytes, MADV_HUGEPAGE);
  return block;
}

// Null if `bytes` would pass the limit, or the system refuses.
void* AllocateCounted(size_t bytes) {
  if (!Count(bytes)) return nullptr;
  void* block = AllocateFromSystem(bytes);
  if (block == nullptr) Uncount(bytes);
  return block;
}

void* AllocateTallied(size_t bytes) {
  const auto counted = static_cast<int64_t>(bytes + kSmallOverhead);
  if (!small_tally.Add(counted)) return nullptr;
  void* block = AllocateSmall(bytes);
  if (block == nullptr) small_tally.Add(-counted);
  return block;
}

void FreeToSystem(void* block, size_t bytes) {
  Uncount(bytes);
  if (bytes < kHugePage) {
    FreeSmall(block);
  } else {
    munmap(block, bytes);
  }
}

class Pool {
 public:
  void* Take(SizeClass size) {
    {
      auto state = state_.Lock();
      if (std::vector<Block>& shelf = state->shelves[size.index]; !shelf.empty()) {
        // A block that this core has just used is still in its cache, and in no other's.
        constexpr ptrdiff_t kSearched = 8;
        const auto end = shelf.rbegin() + std::min(kSearched, std::ssize(shelf));
        const auto own = std::ranges::find(shelf.rbegin(), end, sched_getcpu(), &Block::core);
        const auto found = (own != end ? own : shelf.rbegin()).base() - 1;
        void* block = found->start;
        shelf.erase(found);
        state->bytes -= size.bytes;
        return block;
      }
    }
    return AllocateCounted(size.bytes);
  }

  // It is called by destructors, so it must not throw.
  void Give(void* block, SizeClass size) {
    try {
      auto state = state_.Lock();
      if (state->bytes + size.bytes <= limit_) {
        if (!state->sweeping) StartThread("shoal-sweep", [this] { Sweep(); });
        state->sweeping = true;
        state->shelves[size.index].push_back({block, size.bytes, state->tick, sched_getcpu()});
        state->bytes += size.bytes;
        return;
      }
    } catch (const std::exception&) {
      // There is no memory for the thread or the shelf, so the block is not worth keeping.
    }
    FreeToSystem(block, size.bytes);
  }

  void ReleaseAll() { Release(0); }
  void ReleaseAll(SizeClass size) { Release(0, size.index); }
  size_t limit() const { return limit_; }
  size_t idle_bytes() const { return state_.Lock()->bytes; }

 private:
  struct Block {
    void* start;
    size_t bytes;
    uint64_t idle_since;
    int core;
  };
  struct State {
    // Oldest first.
    std::array<std::vector<Block>, 64 << kStepBits> shelves;
    size_t bytes = 0;
    uint64_t tick = 0;
    bool sweeping = false;
  };

  // The thread ends once the pool is empty, so an idle process does not wake.
  void Sweep() {
    constexpr uint64_t kIdleTicks = 3;
    while (true) {
      std::this_thread::sleep_for(std::chrono::seconds(1));
      Release(kIdleTicks);
      auto state = state_.Lock();
      ++state->tick;
      state->sweeping = state->bytes != 0;
      if (!state->sweeping) return;
    }
  }

  // It allocates nothing, since it runs when memory is short.
  void Release(uint64_t idle_ticks, std::optional<size_t> only_shelf = {}) {
    struct Stale {
      Stale* next;
      size_t bytes;
    };
    Stale* stale = nullptr;
    if (auto state = state_.Lock(); state->bytes != 0) {
      const std::span<std::vector<Block>> shelves = state->shelves;
      for (std::vector<Block>& shelf : only_shelf ? shelves.subspan(*only_shelf, 1) : shelves) {
        auto end = shelf.begin();
        for (; end != shelf.end() && state->tick - end->idle_since >= idle_ticks; ++end) {
          state->bytes -= end->bytes;
          stale = new (end->start) Stale{stale, end->bytes};
        }
        shelf.erase(shelf.begin(), end);
      }
    }
    while (stale != nullptr) {
      const Stale block = *stale;
      // malloc would keep the pages.
      if (block.bytes < kHugePage) DiscardPages(stale, block.bytes);
      FreeToSystem(std::exchange(stale, block.next), block.bytes);
    }
  }

  const size_t limit_ = std::min(MemoryLimit::OfProcess().bytes / 7, size_t{4} << 30);
  Guarded<State> state_;
};

struct SpareRooms : Guarded<std::set<const std::function<void()>*>> {};

}  // namespace

void* TryToAllocateBuffer(size_t bytes) {
  if (bytes < kSmallestPooledBytes) return AllocateTallied(bytes);
  return bytes > kLargestBlock ? nullptr : PerProcess<Pool>().Take(SizeClass(bytes));
}

void* AllocateBuffer(size_t bytes) {
  if (void* block = TryToAllocateBuffer(bytes)) return block;
  ReleaseIdleBuffers();
  return TryToAllocateBuffer(bytes);
}

void* AllocateBufferOrThrow(size_t bytes, std::string_view what) {
  if (void* block = AllocateBuffer(bytes)) return block;
  throw Error(
      ResourceExhausted("out of memory for ", what, " (", bytes, " bytes); ", DescribeMemory()));
}

void FreeBuffer(void* block, size_t bytes) {
  if (bytes >= kSmallestPooledBytes) return PerProcess<Pool>().Give(block, SizeClass(bytes));
  small_tally.Add(-static_cast<int64_t>(bytes + kSmallOverhead));
  FreeSmall(block);
}

bool CountForeignBytes(size_t bytes, size_t limit) { return Count(bytes, limit); }
void UncountForeignBytes(size_t bytes) { Uncount(bytes); }

size_t HeldBufferBytes() {
  return std::max<int64_t>(0, held_bytes.load(std::memory_order_relaxed));
}

std::string DescribeMemory() {
  return StrCat("tensors take ", HeldBufferBytes() >> 20, " MiB of the ",
                MemoryLimit::OfProcess().bytes >> 20,
                " that they may (see --memory-limit and SHOAL_MEMORY_LIMIT)");
}

size_t IdleBufferBytes() { return PerProcess<Pool>().idle_bytes(); }

size_t MaxIdleBufferBytes() { return PerProcess<Pool>().limit(); }

void ReleaseIdleBuffers() {
  const auto rooms = PerProcess<SpareRooms>().Lock();
  for (const std::function<void()>* release : *rooms) (*release)();
  PerProcess<Pool>().ReleaseAll();
}

void ReleaseIdleBuffers(size_t bytes) {
  if (bytes >= kSmallestPooledBytes && bytes <= kLargestBlock)
    PerProcess<Pool>().ReleaseAll(SizeClass(bytes));
}

void DiscardPages(void* start, size_t bytes) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t head = -reinterpret_cast<uintptr_t>(start) % page;
  if (bytes >= head + page)
    madvise(static_cast<char*>(start) + head, (bytes - head) / page * page, MADV_DONTNEED);
}

SpareRoom::SpareRoom(std::function<void()> release) : release_(std::move(release)) {
  PerProcess<SpareRooms>().Lock()->insert(&release_);
}

SpareRoom::~SpareRoom() { PerProcess<SpareRooms>().Lock()->erase(&release_); }

}  // namespace shoal
