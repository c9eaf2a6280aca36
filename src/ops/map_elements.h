#pragma once

#include <algorithm>
#include <span>
#include <utility>

#include "base/errors.h"
#include "shoal/tensor.h"
#include "simd/elementwise.h"

namespace shoal {

// The shape that both stretch to by NumPy's rules, as far as it is known.
Result<PartialShape> BroadcastTogether(const PartialShape& x, const PartialShape& y);

// A loop, and what it takes to run it over tensors.
struct ElementFunction {
  // Throws Error(kUnimplemented) if `op` is not defined for operands of that type.
  static ElementFunction Of(simd::Op op, DType dtype);
  static ElementFunction Conversion(DType from, DType to);

  simd::Loop loop;
  DType result;
  // Elements in a grain of ParallelFor.
  int64_t grain;
};

// Applies `function` to the operands, broadcast together, on all cores. If one of them is exclusive
// and fits, the result takes its place and it is left empty.
Result<Tensor> MapElements(const ElementFunction& function, std::span<Tensor> operands);

// The same for kernels that build on elementwise functions. These throw Error.
Tensor MapElements(simd::Op op, Tensor x);
Tensor MapElements(simd::Op op, Tensor x, Tensor y);
// `x` itself if it has that type.
Tensor ConvertElements(Tensor x, DType dtype);
// Halves and narrow integers as float32 and int32, in which their arithmetic is done.
Tensor WidenElements(Tensor x);

// The conjugates of complex elements.
Tensor Conjugated(const Tensor& x);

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
      visit(begin, offsets, count);
      begin += count;
      Advance(offsets, axes_[0], -std::exchange(position[0], 0));
      for (int axis = 1; axis < num_axes_; ++axis) {
        Advance(offsets, axes_[axis], 1);
        if (++position[axis] < axes_[axis].size) break;
        Advance(offsets, axes_[axis], -std::exchange(position[axis], 0));
      }
    }
  }
  unsigned repeated() const { return axes_[0].repeated; }

 private:
  // Every axis but a lone one has at least two elements.
  static constexpr int kMaxAxes = 64;

  struct Axis {
    int64_t size;
    int64_t strides[simd::kMaxOperands];
    unsigned repeated;
  };

  static void Advance(int64_t* offsets, const Axis& axis, int64_t steps) {
    for (int i = 0; i < simd::kMaxOperands; ++i) offsets[i] += steps * axis.strides[i];
  }

  // Innermost first. Neighbours along which the same operands repeat are merged.
  Axis axes_[kMaxAxes];
  int num_axes_ = 0;
};

}  // namespace shoal
