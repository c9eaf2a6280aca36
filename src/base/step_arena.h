#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "base/buffer_pool.h"
#include "base/guarded.h"

namespace shoal {

// Smaller blocks are better off in the pool, which hands out the one that is warmest in the cache.
inline constexpr size_t kSmallestPlannedBytes = size_t{256} << 10;

// Where the large blocks of a step go within one block of `bytes`.
struct ArenaLayout {
  // A block's name from step to step: the node that asks for it, and how many it asked for before.
  struct Site {
    auto operator<=>(const Site&) const = default;

    uint32_t node;
    uint32_t ordinal;
  };
  struct Place {
    size_t offset;
    size_t bytes;
  };

  std::map<Site, Place> places;
  size_t bytes = 0;
};

// The large blocks of one step. Each gets the place that the layout gives it, unless that is too
// small or still in use, and otherwise comes from the pool. So a layout that does not fit the step
// costs only time. When memory is short, the arena gives back all but the places in use. It notes
// how long each block was held, for the next layout. Thread-safe.
class StepArena : public std::enable_shared_from_this<StepArena> {
 public:
  static constexpr size_t kMaxUses = 1024;

  struct Use {
    static constexpr int64_t kStillHeld = INT64_MAX;

    ArenaLayout::Site site;
    size_t bytes = 0;
    // These count the blocks that were taken or given back before.
    int64_t begin = 0;
    int64_t end = kStillHeld;
    bool was_placed = false;
  };

  // While it lives, the blocks that this thread takes are a node's. What it takes in a parallel
  // loop is not, as that would differ from step to step.
  class Scope {
   public:
    Scope(StepArena* arena, uint32_t node);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    friend class StepArena;
    StepArena* const arena_;
    const uint32_t node_;
    const Scope* const outer_;
  };

  // What the holder of a block keeps, to give it back. It may outlive the step.
  struct Lease {
    std::shared_ptr<StepArena> arena;
    size_t use = 0;
  };

  explicit StepArena(std::shared_ptr<const ArenaLayout> layout);

  // Like AllocateBuffer and FreeBuffer, for this thread's Scope if it has one.
  static void* Allocate(size_t bytes, Lease& lease);
  static void Free(void* block, size_t bytes, const Lease& lease);

  // Call it once, when the step's nodes have run. It gives the first kMaxUses blocks. One that is
  // still held in the arena keeps only its own pages.
  std::vector<Use> Close();

 private:
  struct State {
    std::vector<Use> uses;
    int64_t clock = 0;
    // By node.
    std::map<uint32_t, uint32_t> counts;
    // It is held only while some place is in use.
    char* memory = nullptr;
    // Memory has been short, so no more places are given out.
    bool gives_way = false;
    // The places in use, in order.
    std::vector<ArenaLayout::Place> taken;
    bool is_closed = false;
    size_t discarded_bytes = 0;
  };

  void* TakePlace(State& state, const Use& use) const;
  // Gives back the pages between the places in use.
  void GiveWay(State& state) const;
  void ReleaseMemory(State& state) const;

  const std::shared_ptr<const ArenaLayout> layout_;
  Guarded<State> state_;
  const SpareRoom spare_room_;
};

}  // namespace shoal
