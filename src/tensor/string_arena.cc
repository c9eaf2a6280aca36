#include "tensor/string_arena.h"

#include <algorithm>
#include <cstring>
#include <new>

#include "base/buffer_pool.h"
#include "base/errors.h"
#include "tensor/owned_buffer.h"
#include "tensor/storage.h"

namespace shoal {
namespace {

// The most room that an arena, and a writer, takes ahead of need.
constexpr size_t kMaxSpareBlockBytes = size_t{1} << 20;
constexpr size_t kMaxPortionBytes = size_t{32} << 10;
// Less waste than this is not worth a compaction.
constexpr size_t kToleratedWasteBytes = 4096;

}  // namespace

StringArena& StringArena::Of(Tensor& tensor) {
  return *static_cast<StringArena*>(TensorStorage::Owned(tensor)->trailer());
}

const StringArena& StringArena::Of(const Tensor& tensor) {
  return *static_cast<const StringArena*>(TensorStorage::Owned(tensor)->trailer());
}

size_t StringArena::OutsideBytes(const Tensor& tensor) {
  const StringArena& arena = Of(tensor);
  const size_t live = arena.live_.load(std::memory_order_relaxed);
  const bool is_whole = tensor.size() == std::ssize(arena.elements_);
  return is_whole || live == 0 ? live : CountOutside(tensor.strings());
}

StringArena::~StringArena() { FreeBlocks(state_.Lock()->last); }

void StringArena::Copy(TensorString* to, const TensorString* from, int64_t count) {
  const size_t added = CountOutside({from, from + count});
  char* const room = added == 0 ? nullptr : Allocate(added);
  AddLive(added - CountOutside({to, to + count}));
  for (int64_t i = 0; i < count; ++i) to[i] = from[i];
  if (added != 0) Relocate({to, to + count}, room);
}

void StringArena::Adopt(TensorString* elements, int64_t count) try {
  const size_t added = CountOutside({elements, elements + count});
  if (added == 0) return;
  Relocate({elements, elements + count}, Allocate(added));
  AddLive(added);
} catch (...) {
  for (int64_t i = 0; i < count; ++i) elements[i] = TensorString();
  throw;
}

void StringArena::Reserve(size_t bytes) {
  auto state = state_.Lock();
  if (bytes <= state->room.size()) return;
  state->room = AddBlock(*state, std::max(bytes, std::min(state->held / 2, kMaxSpareBlockBytes)));
}

void StringArena::Compact() try {
  const size_t live = live_.load(std::memory_order_relaxed);
  auto state = state_.Lock();
  // The waste pays for the walk over all elements, too.
  if (state->held <= 2 * live + elements_.size_bytes() + kToleratedWasteBytes) return;
  State compact;
  if (live != 0) Relocate(elements_, AddBlock(compact, live).data());
  FreeBlocks(state->last);
  *state = std::move(compact);
} catch (const Error&) {
  // The strings stay where they are, and the next update tries again.
}

size_t StringArena::CountOutside(std::span<const TensorString> elements) {
  size_t bytes = 0;
  for (const TensorString& element : elements) bytes += element.outside();
  return bytes;
}

void StringArena::Relocate(std::span<TensorString> elements, char* room) {
  for (TensorString& element : elements) {
    if (element.is_inline()) continue;
    const size_t size = element.size();
    std::memcpy(room, element.data(), size);
    element.PointAt(room, size);
    room += size;
  }
}

std::span<char> StringArena::AddBlock(State& state, size_t bytes) {
  const size_t total = sizeof(Block) + bytes;
  void* memory = AllocateBufferOrThrow(total, "strings");
  state.last = new (memory) Block{state.last, total};
  state.held += total;
  return {static_cast<char*>(memory) + sizeof(Block), bytes};
}

void StringArena::FreeBlocks(Block* last) {
  while (last != nullptr) {
    const Block block = *last;
    FreeBuffer(last, block.bytes);
    last = block.previous;
  }
}

char* StringArena::Allocate(size_t bytes) {
  auto state = state_.Lock();
  if (bytes > state->room.size()) {
    const size_t usual = std::min(state->held / 2, kMaxSpareBlockBytes);
    // A request that would leave much of a block unused gets one of its own.
    if (bytes > usual / 8) return AddBlock(*state, bytes).data();
    state->room = AddBlock(*state, usual);
  }
  return std::exchange(state->room, state->room.subspan(bytes)).data();
}

void StringArena::Retain(Tensor record) {
  SHOAL_CHECK(!record.IsBorrowed());
  const size_t bytes = TensorStorage::HeldBytes(record);
  auto state = state_.Lock();
  state->records.push_back(std::move(record));
  state->held += bytes;
}

char* StringWriter::Resize(int64_t index, size_t size) {
  if (size <= TensorString::kMaxInline) {
    TensorString& element = Vacated(index);
    element.head_ = 0;
    element.tail_ = uint64_t{size} << TensorString::kTagShift;
    return reinterpret_cast<char*>(&element);
  }
  const size_t portion = std::min(taken_ / 2, kMaxPortionBytes);
  if (size > room_.size() && size <= portion / 8) room_ = {arena_.Allocate(portion), portion};
  char* const bytes = size > room_.size() ? arena_.Allocate(size)
                                          : std::exchange(room_, room_.subspan(size)).data();
  taken_ += size;
  change_ += size;
  Vacated(index).PointAt(bytes, size);
  return bytes;
}

}  // namespace shoal
