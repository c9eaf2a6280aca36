#pragma once

#include <cstdint>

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

// About a grain of ParallelFor, in multiplications.
inline constexpr int64_t kGrainProducts = int64_t{1} << 20;
// How many such products make that.
inline int64_t GrainOfBatches(const MatrixProduct& each) {
  return 1 + kGrainProducts / (each.m * each.n) / (each.k + 64);
}

}  // namespace shoal::simd
