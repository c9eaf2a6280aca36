#include "kernel/broadcast_walk.h"

#include <cstring>

namespace shoal {

BroadcastWalk::BroadcastWalk(const Shape& result, std::span<const Shape* const> operands) {
  int64_t strides[simd::kMaxOperands] = {1, 1, 1};
  axes_[0] = axes_[1] = {.size = 1};
  for (int back = 1; back <= result.rank(); ++back) {
    Axis axis = {.size = result.dim(result.rank() - back)};
    if (axis.size == 1) continue;
    for (size_t i = 0; i < operands.size(); ++i) {
      const Shape& shape = *operands[i];
      if (back > shape.rank() || shape.dim(shape.rank() - back) == 1) {
        axis.repeated |= 1U << i;
      } else {
        axis.strides[i] = std::exchange(strides[i], strides[i] * axis.size);
      }
    }
    if (num_axes_ > 0 && axes_[num_axes_ - 1].repeated == axis.repeated) {
      axes_[num_axes_ - 1].size *= axis.size;
    } else {
      axes_[num_axes_++] = axis;
    }
  }
  num_axes_ = std::max(num_axes_, 2);
}

template <typename Word>
void BroadcastWalk::SpellOut(const void* data, int64_t begin, int64_t count, void* tile) const {
  constexpr int64_t kSize = sizeof(Word);
  constexpr int64_t kBlock = 16 / kSize;
  char* const out = static_cast<char*>(tile);
  // A bias comes round again after so many elements, and the rest are copies of those.
  int64_t period = 1;
  for (int axis = 0; axis < num_axes_; ++axis) {
    if (axis + 1 < num_axes_ || axes_[axis].repeated == 0) period *= axes_[axis].size;
  }
  const int64_t first = std::min(count, period);
  const bool fills = repeated() != 0;
  ForEachRun(begin, begin + first, [&](int64_t index, const int64_t* offsets, int64_t length) {
    const char* from = static_cast<const char*>(data) + offsets[0] * kSize;
    int64_t at = index - begin;
    if (!fills) {
      std::memcpy(out + at * kSize, from, length * kSize);
      return;
    }
    Word word = 0;
    std::memcpy(&word, from, kSize);
    Word block[kBlock];
    std::fill_n(block, kBlock, word);
    // A block may reach into the next run, which is written after it.
    const int64_t end = at + length;
    for (; at < end && at + kBlock <= count; at += kBlock)
      std::memcpy(out + at * kSize, block, sizeof(block));
    for (; at < end; ++at) std::memcpy(out + at * kSize, &word, kSize);
  });
  for (int64_t done = first; done < count; done *= 2)
    std::memcpy(out + done * kSize, out, std::min(done, count - done) * kSize);
}

void BroadcastWalk::Stretch(const void* data, size_t size, int64_t begin, int64_t count, void* tile,
                            simd::Operands& in, size_t i) const {
  if (begin % run_length() + count <= run_length()) {
    return ForEachRun(begin, begin + count, [&](int64_t, const int64_t* offsets, int64_t) {
      in.data[i] = static_cast<const char*>(data) + offsets[0] * size;
      in.repeated |= repeated() << i;
    });
  }
  in.data[i] = tile;
  switch (size) {
    case 1:
      return SpellOut<uint8_t>(data, begin, count, tile);
    case 2:
      return SpellOut<uint16_t>(data, begin, count, tile);
    case 4:
      return SpellOut<uint32_t>(data, begin, count, tile);
    default:
      return SpellOut<uint64_t>(data, begin, count, tile);
  }
}

}  // namespace shoal
