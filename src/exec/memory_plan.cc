#include "exec/memory_plan.h"

#include <algorithm>
#include <new>

#include "base/buffer_pool.h"

namespace shoal {
namespace {

using Use = StepArena::Use;

// After so many steps that need less than half of their places, the larger ones are forgotten.
constexpr int64_t kMaxSlackSteps = 64;

bool IsSlack(const ArenaLayout& layout, std::span<const Use> uses) {
  size_t planned = 0;
  size_t used = 0;
  for (const auto& [site, place] : layout.places) planned += place.bytes;
  for (const Use& use : uses) used += use.bytes;
  return used < planned / 2;
}

// Arrays whose addresses differ by a multiple of a page compete for the sets of the first cache.
size_t RoomFor(size_t bytes) {
  constexpr size_t kPage = 4096;
  constexpr size_t kStagger = 11 * kBufferAlignment;
  return (bytes + kPage - 1) / kPage * kPage + kStagger;
}

}  // namespace

std::shared_ptr<StepArena> MemoryPlan::BeginStep() const {
  return std::make_shared<StepArena>(state_.Lock()->layout);
}

void MemoryPlan::EndStep(StepArena& arena, bool has_succeeded) try {
  const std::vector<Use> uses = arena.Close();
  if (!has_succeeded) return;
  auto state = state_.Lock();
  state->slack_steps = IsSlack(*state->layout, uses) ? state->slack_steps + 1 : 0;
  if (state->slack_steps > kMaxSlackSteps) *state = State();
  Learn(*state, uses);
  if (++state->steps < state->next_layout_step || !state->is_stale) return;

  const size_t old_bytes = state->layout->bytes;
  ArenaLayout layout = LayOut(state->needs);
  // The pool would not keep a larger block, so each step would take fresh pages.
  if (layout.bytes > MaxIdleBufferBytes() / 2) layout = {};
  state->layout = std::make_shared<ArenaLayout>(std::move(layout));
  state->next_layout_step = 2 * state->steps;
  state->is_stale = false;
  // The arena takes over from these blocks, and must not add to them.
  if (state->layout->bytes != old_bytes) ReleaseIdleBuffers(old_bytes);
  for (const Use& use : uses) {
    if (!use.was_placed && state->layout->places.contains(use.site)) ReleaseIdleBuffers(use.bytes);
  }
} catch (const std::bad_alloc&) {
  // The old layout still serves.
}

void MemoryPlan::Learn(State& state, std::span<const Use> uses) {
  const auto is_foreseen = [&](const Use& use) {
    if (use.was_placed) return use.end != Use::kStillHeld;
    const auto found = state.needs.find(use.site);
    return found == state.needs.end() ? state.needs.size() >= StepArena::kMaxUses
                                      : found->second.end == Use::kStillHeld;
  };
  if (std::ranges::all_of(uses, is_foreseen)) return;
  state.is_stale = true;
  for (const Use& use : uses) {
    if (state.needs.size() >= StepArena::kMaxUses && !state.needs.contains(use.site)) continue;
    Need& need = state.needs[use.site];
    // A size that has grown once, as the number of distinct ids does, will grow again.
    if (use.bytes > need.bytes) need.bytes = use.bytes + (need.bytes == 0 ? 0 : use.bytes / 16);
    need.begin = std::min(need.begin, use.begin);
    need.end = std::max(need.end, use.end);
    // Each further step would leave an arena behind.
    if (use.was_placed && use.end == Use::kStillHeld) state.next_layout_step = 0;
  }
}

// The largest goes first, and each into the lowest gap among those that it is held with.
ArenaLayout MemoryPlan::LayOut(const Needs& needs) {
  std::vector<const Needs::value_type*> order;
  for (const Needs::value_type& each : needs) {
    if (each.second.end != Use::kStillHeld) order.push_back(&each);
  }
  std::ranges::stable_sort(order, std::greater(),
                           [](const auto* each) { return each->second.bytes; });
  ArenaLayout layout;
  std::multimap<size_t, const Need*> by_offset;
  for (const auto* each : order) {
    const auto& [site, need] = *each;
    size_t offset = 0;
    for (const auto& [start, other] : by_offset) {
      if (start >= offset + RoomFor(need.bytes)) break;
      if (other->begin <= need.end && need.begin <= other->end) {
        offset = std::max(offset, start + RoomFor(other->bytes));
      }
    }
    by_offset.emplace(offset, &need);
    layout.places[site] = {offset, need.bytes};
    layout.bytes = std::max(layout.bytes, offset + need.bytes);
  }
  return layout;
}

}  // namespace shoal
