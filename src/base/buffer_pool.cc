#include "base/buffer_pool.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <thread>
#include <vector>

#include "base/guarded.h"
#include "base/memory_limit.h"
#include "base/per_process.h"
#include "base/str_cat.h"
#include "base/threads.h"

namespace shoal {
namespace {

constexpr size_t kSmallestPooled = size_t{32} << 10;
constexpr size_t kKeptHeapBytes = size_t{16} << 20;
constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kLargestBlock = size_t{1} << 46;
// Each doubling of size has 2^kStepBits size classes.
constexpr int kStepBits = 3;

// Not per process: a forked child inherits the blocks.
constinit std::atomic<size_t> held_bytes = 0;

void Uncount(size_t bytes) { held_bytes.fetch_sub(bytes, std::memory_order_relaxed); }

bool Count(size_t bytes) {
  const size_t limit = MemoryLimit::OfProcess().bytes;
  size_t held = held_bytes.load(std::memory_order_relaxed);
  do {
    if (bytes > limit || held > limit - bytes) return false;
  } while (!held_bytes.compare_exchange_weak(held, held + bytes, std::memory_order_relaxed));
  return true;
}

// Null if `bytes` would pass the limit, or `allocate` fails.
void* AllocateCounted(size_t bytes, void* (*allocate)(size_t)) {
  if (!Count(bytes)) return nullptr;
  void* block = allocate(bytes);
  if (block == nullptr) Uncount(bytes);
  return block;
}

bool CountsSmallBlocks() {
  static const bool counts = MemoryLimit::OfProcess().is_users_choice;
  return counts;
}

// glibc shrinks its heap as soon as 128 KiB at the top are free, so each step would fault its small
// tensors in anew. That limit rises to twice the largest mapped block that has been freed, unless
// the user has set it. mallopt would override the user, and end such adjustments for good.
[[gnu::constructor]] void KeepHeapBetweenSteps() {
  void* volatile block = std::malloc(kKeptHeapBytes / 2);
  std::free(block);
}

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
        void* block = shelf.back().start;
        shelf.pop_back();
        state->bytes -= size.bytes;
        return block;
      }
    }
    return TakeNew(size.bytes, AllocateFromSystem);
  }

  // Gives up the idle blocks if that is what it takes.
  void* TakeNew(size_t bytes, void* (*allocate)(size_t)) {
    if (void* block = AllocateCounted(bytes, allocate)) return block;
    ReleaseAll();
    return AllocateCounted(bytes, allocate);
  }

  void Give(void* block, SizeClass size) {
    {
      auto state = state_.Lock();
      if (state->bytes + size.bytes <= limit_) {
        state->shelves[size.index].push_back({block, size.bytes, state->tick});
        state->bytes += size.bytes;
        if (!std::exchange(state->sweeping, true)) StartThread("shoal-sweep", [this] { Sweep(); });
        return;
      }
    }
    FreeToSystem(block, size.bytes);
  }

  void ReleaseAll() { Release(0); }
  size_t idle_bytes() const { return state_.Lock()->bytes; }

 private:
  struct Block {
    void* start;
    size_t bytes;
    uint64_t idle_since;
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

  void Release(uint64_t idle_ticks) {
    std::vector<Block> stale;
    {
      auto state = state_.Lock();
      for (std::vector<Block>& shelf : state->shelves) {
        auto end = shelf.begin();
        for (; end != shelf.end() && state->tick - end->idle_since >= idle_ticks; ++end) {
          state->bytes -= end->bytes;
          stale.push_back(*end);
        }
        shelf.erase(shelf.begin(), end);
      }
    }
    for (const Block& block : stale) FreeToSystem(block.start, block.bytes);
  }

  const size_t limit_ = std::min(MemoryLimit::OfProcess().bytes / 7, size_t{4} << 30);
  Guarded<State> state_;
};

}  // namespace

void* AllocateBuffer(size_t bytes) {
  if (bytes < kSmallestPooled) {
    return CountsSmallBlocks() ? PerProcess<Pool>().TakeNew(bytes, AllocateSmall)
                               : AllocateSmall(bytes);
  }
  return bytes > kLargestBlock ? nullptr : PerProcess<Pool>().Take(SizeClass(bytes));
}

void FreeBuffer(void* block, size_t bytes) {
  if (bytes >= kSmallestPooled) return PerProcess<Pool>().Give(block, SizeClass(bytes));
  if (CountsSmallBlocks()) Uncount(bytes);
  FreeSmall(block);
}

bool CountForeignBytes(size_t bytes) { return Count(bytes); }
void CountForeignBytesUnchecked(size_t bytes) {
  held_bytes.fetch_add(bytes, std::memory_order_relaxed);
}
void UncountForeignBytes(size_t bytes) { Uncount(bytes); }

size_t HeldBufferBytes() { return held_bytes.load(std::memory_order_relaxed); }

std::string DescribeMemory() {
  return StrCat("tensors take ", HeldBufferBytes() >> 20, " MiB of the ",
                MemoryLimit::OfProcess().bytes >> 20,
                " that they may (see --memory-limit and SHOAL_MEMORY_LIMIT)");
}

size_t IdleBufferBytes() { return PerProcess<Pool>().idle_bytes(); }

void ReleaseIdleBuffers() { PerProcess<Pool>().ReleaseAll(); }

}  // namespace shoal
