#pragma once

#include <cstdint>
#include <span>

#include "shoal/dtype.h"

namespace shoal::simd {

// A dense row-major matrix, or the transpose of one.
struct MatrixOperand {
  const void* data;
  bool transposed = false;
};

// What is done to a float32 product before it is stored, in this order, and with the rounding of
// the ops that it stands for.
struct Epilogue {
  // BiasAdd: one for each column, or null.
  const float* bias = nullptr;
  // Relu.
  bool rectifies = false;
  // ReluGrad: the activations, laid out as the result is, or null.
  const float* gate = nullptr;
};

// c[m, n] = a[m, k] * b[k, n], where `a` and `b` have those sizes after any transposition.
struct MatrixProduct {
  MatrixOperand a;
  MatrixOperand b;
  void* c;
  int64_t m;
  int64_t n;
  int64_t k;
  // Whether to add to `c` rather than replace it.
  bool accumulate = false;
  Epilogue epilogue;
};

// Multiplies on all cores; how many there are does not affect the result. The type is float32,
// float64, complex64, or an integer of 32 or 64 bits, which wraps around.
void Multiply(DType dtype, const MatrixProduct& product);

// The elements from one stored row of a matrix to the next.
struct RowStrides {
  int64_t a;
  int64_t b;
  int64_t c;
};
// The same for matrices that lie within larger arrays. Each of m, n and k must be more than 1.
void Multiply(DType dtype, const MatrixProduct& product, RowStrides strides);

// Columns [begin, end) of a float32 matrix as it is stored, which lie in a dense one of their own.
struct Piece {
  float* data;
  int64_t begin;
  int64_t end;
};

// A float32 product, with what else a layer asks of it. None of m, n and k is 0.
struct LayerProduct : MatrixProduct {
  // Unless empty, these stand for `a.data`. They are in order, and leave no gap.
  std::span<const Piece> a_pieces;
  // Unless empty, these stand for `c`, and other columns are not made. There is then no gate.
  std::span<const Piece> c_pieces;
  // Null, or room for the n sums of the rows of `c`, which are taken while each tile is in the
  // cache. They are not for a `c` in pieces, or an `a` that is transposed.
  float* sums = nullptr;
};
void MultiplyLayer(const LayerProduct& product);

// About a grain of ParallelFor, in multiplications.
inline constexpr int64_t kGrainProducts = int64_t{1} << 20;
// How many such products make that.
inline int64_t GrainOfBatches(const MatrixProduct& each) {
  return 1 + kGrainProducts / (each.m * each.n) / (each.k + 64);
}

}  // namespace shoal::simd
