#pragma once

#include <algorithm>
#include <span>
#include <utility>

#include "shoal/tensor.h"
#include "simd/elementwise.h"

namespace shoal {

// The places in each operand that make up a broadcast result, walked in row-major order.
class BroadcastWalk {
 public:
  // Each shape must stretch to `result`, which must not be empty.
  BroadcastWalk(const Shape& result, std::span<const Shape* const> operands);

  // Calls visit(index, offsets, count) for runs of the result that cover [begin, end). Along a run
  // each operand is either contiguous from its offset or, by repeated(), one element.
  template <typename Visit>
  void ForEachRun(int64_t begin, int64_t end, const Visit& visit) const {
    int64_t position[kMaxAxes];
    int64_t offsets[simd::kMaxOperands] = {};
    for (int64_t axis = 0, rest = begin; axis < num_axes_; rest /= axes_[axis++].size) {
      position[axis] = rest % axes_[axis].size;
      Advance(offsets, axes_[axis], position[axis]);
    }
    while (begin < end) {
      const int64_t count = std::min(axes_[0].size - position[0], end - begin);
      // Whole runs follow one another along the next axis.
      int64_t steps =
          count < axes_[0].size ? 1 : std::min(axes_[1].size - position[1], (end - begin) / count);
      const Axis next = axes_[1];
      for (int64_t i = 0; i < steps; ++i, begin += count) {
        const int64_t at[] = {offsets[0] + i * next.strides[0], offsets[1] + i * next.strides[1],
                              offsets[2] + i * next.strides[2]};
        visit(begin, at, count);
      }
      Advance(offsets, axes_[0], -std::exchange(position[0], 0));
      for (int axis = 1; axis < num_axes_; ++axis, steps = 1) {
        Advance(offsets, axes_[axis], steps);
        position[axis] += steps;
        if (position[axis] < axes_[axis].size) break;
        Advance(offsets, axes_[axis], -std::exchange(position[axis], 0));
      }
    }
  }
  unsigned repeated() const { return axes_[0].repeated; }
  int64_t run_length() const { return axes_[0].size; }

  // For a walk of one operand, `data`, with plain elements of `size` bytes. Makes operand `i` of
  // `in` the part of it that lies under elements [begin, begin + count) of the result. That is
  // spelled out in `tile` unless it is one run.
  void Stretch(const void* data, size_t size, int64_t begin, int64_t count, void* tile,
               simd::Operands& in, size_t i) const;

 private:
  // Every axis past the first two has at least two elements.
  static constexpr int kMaxAxes = 64;

  struct Axis {
    int64_t size;
    int64_t strides[simd::kMaxOperands];
    unsigned repeated;
  };

  static void Advance(int64_t* offsets, const Axis& axis, int64_t steps) {
    for (int i = 0; i < simd::kMaxOperands; ++i) offsets[i] += steps * axis.strides[i];
  }

  template <typename Word>
  void SpellOut(const void* data, int64_t begin, int64_t count, void* tile) const;

  // Innermost first, and at least two. Neighbours along which the same operands repeat are merged.
  Axis axes_[kMaxAxes];
  int num_axes_ = 0;
};

}  // namespace shoal
