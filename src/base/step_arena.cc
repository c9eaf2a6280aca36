#include "base/step_arena.h"

#include <algorithm>
#include <utility>

#include "base/parallel_for.h"

namespace shoal {
namespace {

constinit thread_local const StepArena::Scope* current_scope = nullptr;

}  // namespace

StepArena::Scope::Scope(StepArena* arena, uint32_t node)
    : arena_(arena), node_(node), outer_(std::exchange(current_scope, this)) {}

StepArena::Scope::~Scope() { current_scope = outer_; }

StepArena::StepArena(std::shared_ptr<const ArenaLayout> layout)
    : layout_(std::move(layout)), spare_room_([this] { GiveWay(*state_.Lock()); }) {}

void* StepArena::Allocate(size_t bytes, Lease& lease) {
  const Scope* const scope = current_scope;
  if (scope == nullptr || scope->arena_ == nullptr || IsInSharedLoop())
    return AllocateBuffer(bytes);
  StepArena& arena = *scope->arena_;
  if (auto state = arena.state_.Lock(); state->uses.size() < kMaxUses) {
    const ArenaLayout::Site site = {scope->node_, state->counts[scope->node_]++};
    lease = {arena.shared_from_this(), state->uses.size()};
    Use& use = state->uses.emplace_back(Use{site, bytes, state->clock++});
    if (void* const block = arena.TakePlace(*state, use)) {
      use.was_placed = true;
      return block;
    }
  }
  return AllocateBuffer(bytes);
}

void* StepArena::TakePlace(State& state, const Use& use) const {
  const auto found = layout_->places.find(use.site);
  if (found == layout_->places.end() || found->second.bytes < use.bytes) return nullptr;
  // Nothing may throw between taking the memory and noting its first place.
  state.taken.reserve(1);
  if (state.memory == nullptr && !state.gives_way) {
    state.memory = static_cast<char*>(TryToAllocateBuffer(layout_->bytes));
    state.gives_way = state.memory == nullptr;
  }
  if (state.gives_way) return nullptr;
  const size_t offset = found->second.offset;
  const auto next = std::ranges::partition_point(
      state.taken, [&](ArenaLayout::Place each) { return each.offset + each.bytes <= offset; });
  if (next != state.taken.end() && next->offset < offset + use.bytes) return nullptr;
  state.taken.insert(next, {offset, use.bytes});
  return state.memory + offset;
}

void StepArena::Free(void* block, size_t bytes, const Lease& lease) {
  if (lease.arena != nullptr) {
    auto state = lease.arena->state_.Lock();
    if (!state->is_closed) state->uses[lease.use].end = state->clock++;
    const auto is_block = [&](ArenaLayout::Place each) {
      return state->memory + each.offset == block;
    };
    if (std::erase_if(state->taken, is_block) != 0) {
      if (state->taken.empty()) lease.arena->ReleaseMemory(*state);
      return;
    }
  }
  FreeBuffer(block, bytes);
}

std::vector<StepArena::Use> StepArena::Close() {
  auto state = state_.Lock();
  state->is_closed = true;
  GiveWay(*state);
  return std::move(state->uses);
}

void StepArena::GiveWay(State& state) const {
  if (state.memory == nullptr) return;
  state.gives_way = true;
  size_t begin = 0;
  size_t spare = 0;
  const auto discard_up_to = [&](size_t end) {
    DiscardPages(state.memory + begin, end - begin);
    spare += end - begin;
  };
  for (const auto [offset, bytes] : state.taken) {
    discard_up_to(offset);
    begin = offset + bytes;
  }
  discard_up_to(layout_->bytes);
  UncountForeignBytes(spare - std::exchange(state.discarded_bytes, spare));
}

void StepArena::ReleaseMemory(State& state) const {
  CountForeignBytes(std::exchange(state.discarded_bytes, 0), SIZE_MAX);
  FreeBuffer(std::exchange(state.memory, nullptr), layout_->bytes);
}

}  // namespace shoal
