#include "tensor/packed_strings.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <memory>

#include "base/parallel_for.h"
#include "tensor/storage.h"
#include "tensor/string_arena.h"

namespace shoal {
namespace {

using Words = std::array<uint64_t, 2>;
static_assert(sizeof(Words) == sizeof(TensorString));

// For each size of an inline string, the bits that it and that size may set.
constexpr auto kInlineMasks = [] {
  std::array<Words, TensorString::kMaxInline + 1> masks = {};
  for (size_t size = 0; size < masks.size(); ++size) {
    for (size_t i = 0; i < size; ++i) masks[size][i / 8] |= uint64_t{0xFF} << (8 * (i % 8));
    masks[size][1] |= uint64_t{TensorString::kMaxInline} << 56;
  }
  return masks;
}();

Tensor BytesAt(const void* data, size_t size, const Tensor& owner) {
  return TensorStorage::ShareBytes(data, size, std::make_shared<const Tensor>(owner));
}

// The peer may be writing, so each word is read once.
Words ReadOnce(const char* bytes) {
  Words words;
  std::memcpy(words.data(), bytes, sizeof(words));
  asm("" : "+r"(words[0]), "+r"(words[1]));
  return words;
}

}  // namespace

PackedStrings PackedStrings::Pack(const Tensor& strings) {
  const std::span<const TensorString> from = strings.strings();
  const size_t outside_bytes = StringArena::OutsideBytes(strings);
  if (outside_bytes == 0) {
    return {BytesAt(from.data(), from.size_bytes(), strings), Tensor(DType::kUInt8, {0})};
  }
  Tensor elements(DType::kUInt8, {static_cast<int64_t>(from.size_bytes())});
  char* to = elements.mutable_data<char>();
  const char* const start = std::ranges::find_if_not(from, &TensorString::is_inline)->data();
  auto next = reinterpret_cast<uintptr_t>(start);
  bool is_one_run = true;
  for (const TensorString& element : from) {
    const Words words = {element.is_inline() ? element.head_ : 0, element.tail_};
    std::memcpy(to, words.data(), sizeof(words));
    to += sizeof(words);
    is_one_run &= element.is_inline() || element.head_ == next;
    next += element.outside();
  }
  if (is_one_run) return {std::move(elements), BytesAt(start, outside_bytes, strings)};
  Tensor outside(DType::kUInt8, {static_cast<int64_t>(outside_bytes)});
  to = outside.mutable_data<char>();
  for (const TensorString& element : from) to = std::copy_n(element.data(), element.outside(), to);
  return {std::move(elements), std::move(outside)};
}

std::optional<Tensor> PackedStrings::Unpack(Shape shape) const {
  constexpr int64_t kGrain = 16 << 10;
  const int64_t count = shape.num_elements();
  if (elements.size() % sizeof(Words) != 0 || elements.size() / sizeof(Words) != count) return {};
  Tensor strings(DType::kString, std::move(shape));
  TensorString* const to = strings.mutable_data<TensorString>();
  std::atomic<bool> is_valid = true;
  // Returns what is left of `rest`, from which the long strings take their bytes.
  const auto unpack = [&](int64_t begin, int64_t end, std::string_view rest) {
    const char* const from = elements.data<char>();
    for (int64_t i = begin; i < end; ++i) {
      const auto [head, tail] = ReadOnce(from + i * sizeof(Words));
      const size_t tag = tail >> TensorString::kTagShift;
      const size_t size = tail ^ ~TensorString::kSizeMask;
      if (tag <= TensorString::kMaxInline) {
        to[i].head_ = head & kInlineMasks[tag][0];
        to[i].tail_ = tail & kInlineMasks[tag][1];
      } else if (size > TensorString::kMaxInline && size <= rest.size()) {
        to[i].PointAt(rest.data(), size);
        rest.remove_prefix(size);
      } else {
        is_valid = false;
        break;
      }
    }
    return rest;
  };
  if (outside.size() == 0) {
    ParallelFor(count, kGrain, [&](int64_t begin, int64_t end) { unpack(begin, end, {}); });
  } else {
    StringArena& arena = StringArena::Of(strings);
    arena.Retain(outside);
    arena.AddLive(outside.byte_size());
    if (!unpack(0, count, {outside.data<char>(), outside.byte_size()}).empty()) return {};
  }
  if (!is_valid) return {};
  return strings;
}

}  // namespace shoal
