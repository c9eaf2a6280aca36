#pragma once

#include "simd/matmul.h"

namespace shoal::simd {

// Part of a product, for one thread. The strides count elements from one stored row to the next.
struct ProductTile : MatrixProduct {
  int64_t a_stride;
  int64_t b_stride;
  int64_t c_stride;
};

// For float32. False, with nothing written, if oneDNN cannot be loaded.
bool MultiplyWithOneDnn(const ProductTile& tile);
void MultiplyWithEigen(DType dtype, const ProductTile& tile);

}  // namespace shoal::simd
