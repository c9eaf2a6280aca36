#pragma once

#include "simd/matmul.h"
#include "simd/target.h"

namespace shoal::simd {

// Part of a product, for one thread. The strides count elements from one stored row to the next.
struct ProductTile : MatrixProduct {
  int64_t a_stride;
  int64_t b_stride;
  int64_t c_stride;
};

// For float32. False, with nothing written, if oneDNN cannot be loaded.
bool MultiplyWithOneDnn(const ProductTile& tile);
// False, with nothing written, unless the type is float32, float64 or uint32.
bool MultiplyWithVectors(DType dtype, const ProductTile& tile, Target target = BestTarget());
// For complex64 and uint64.
void MultiplyWithEigen(DType dtype, const ProductTile& tile);

}  // namespace shoal::simd
