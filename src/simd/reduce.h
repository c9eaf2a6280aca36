#pragma once

#include <cstdint>

#include "shoal/tensor.h"
#include "simd/elementwise.h"

namespace shoal::simd {

// A row-major array seen as three axes, of which the middle one is worked along.
struct AlongAxis {
  static AlongAxis Of(const Shape& shape, int axis) {
    return {shape.Product(0, axis), shape.dim(axis), shape.Product(axis + 1, shape.rank())};
  }

  int64_t outer;
  int64_t length;
  int64_t inner;
};

// Combines a row of at least one element into one, on this thread.
using RowReducer = void (*)(void* out, const void* row, int64_t length);
// For kAdd, kMaximum and kMinimum of float32 and float64; otherwise null.
RowReducer FindRowReducer(Op op, DType dtype, Target target = BestTarget());

// A longer column is summed in blocks of this many rows, to keep its error small.
inline constexpr int64_t kRowsSummedInOrder = 128;
// Adds up at least one row of `width` floats, in their order and on this thread.
void SumRows(float* out, const float* in, int64_t stride, int64_t rows, int64_t width,
             Target target = BestTarget());

// Combines the elements along the middle axis with an associative `op`, on all cores, into a vector
// of outer * inner elements. `x` must not be empty. The order of operations is a tree that depends
// on the sizes alone, so the error of a sum grows with the logarithm of its length.
Tensor Reduce(Op op, const Tensor& x, AlongAxis axes, Target target = BestTarget());

}  // namespace shoal::simd
