#pragma once

#include "simd/matmul.h"
#include "simd/target.h"

namespace shoal::simd {

// What lies from a stored row and column on, of a matrix in pieces.
struct PiecesFrom {
  std::span<const Piece> pieces;
  int64_t row = 0;
  int64_t column = 0;
};

// Part of a product, for one thread. The strides count elements from one stored row to the next.
struct ProductTile : MatrixProduct {
  int64_t a_stride;
  int64_t b_stride;
  int64_t c_stride;
  // Whether each element is summed on its own. The rows of `a` and the columns of `b` must then be
  // contiguous.
  bool by_dots = false;
  // If there are any, they stand for `a.data`. They are not for a product by dots.
  PiecesFrom a_pieces;
};

// The part of a float32 tile that adds up to `depth` terms of each sum, from `first` on.
ProductTile CutLayer(ProductTile tile, int64_t first, int64_t depth);

// For float32, without the epilogue. False, with nothing written, if oneDNN cannot be loaded.
bool MultiplyWithOneDnn(const ProductTile& tile);
// Applies the epilogue to what `tile.c` holds.
void RunEpilogue(const ProductTile& tile, Target target = BestTarget());
// False, with nothing written, unless the type is float32, float64 or uint32.
bool MultiplyWithVectors(DType dtype, const ProductTile& tile, Target target = BestTarget());
// For complex64 and uint64.
void MultiplyWithEigen(DType dtype, const ProductTile& tile);

}  // namespace shoal::simd
