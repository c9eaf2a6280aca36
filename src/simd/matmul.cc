#include "simd/matmul.h"

#include <algorithm>
#include <cstring>

#include "base/parallel_for.h"
#include "simd/matmul_tile.h"

namespace shoal::simd {
namespace {

// A program whose products are all this small never loads oneDNN.
constexpr double kTinyProducts = 512;

struct TileSize {
  int64_t rows;
  int64_t columns;
};

// Each tile packs its operands anew, so tiles are as large and as square as sharing the work
// allows: up to four for a small product, and more only once they outgrow the cache.
TileSize ChooseTileSize(const MatrixProduct& product) {
  constexpr int64_t kFewTiles = 4;
  constexpr int64_t kLargeArea = 256 * 512;
  constexpr int64_t kWidthStep = 16;
  TileSize size = {product.m, product.n};
  for (int64_t tiles = 1;; tiles *= 2) {
    const int64_t area = size.rows * size.columns;
    const bool is_long = area > 2 * kGrainProducts * tiles / product.k;
    int64_t& side = size.rows >= size.columns ? size.rows : size.columns;
    if (side <= kWidthStep || (area <= kLargeArea && (!is_long || tiles >= kFewTiles))) return size;
    side = (side + 2 * kWidthStep - 1) / (2 * kWidthStep) * kWidthStep;
  }
}

ProductTile CutTile(const MatrixProduct& product, int64_t element_size, TileSize size, int64_t row,
                    int64_t column) {
  ProductTile tile = {product, product.a.transposed ? product.m : product.k,
                      product.b.transposed ? product.k : product.n, product.n};
  tile.m = std::min(size.rows, product.m - row);
  tile.n = std::min(size.columns, product.n - column);
  tile.a.data = static_cast<const char*>(product.a.data) +
                row * (product.a.transposed ? 1 : product.k) * element_size;
  tile.b.data = static_cast<const char*>(product.b.data) +
                column * (product.b.transposed ? product.k : 1) * element_size;
  tile.c = static_cast<char*>(product.c) + (row * product.n + column) * element_size;
  return tile;
}

}  // namespace

void Multiply(DType dtype, const MatrixProduct& product) {
  const auto element_size = static_cast<int64_t>(SizeOf(dtype));
  if (product.m == 0 || product.n == 0) return;
  if (product.k == 0) {
    if (!product.accumulate) std::memset(product.c, 0, product.m * product.n * element_size);
    return;
  }
  // Unsigned arithmetic gives the same bits, and may overflow.
  if (IsInteger(dtype)) dtype = element_size == 4 ? DType::kUInt32 : DType::kUInt64;
  const bool suits_onednn =
      dtype == DType::kFloat32 &&
      static_cast<double>(product.m * product.n) * static_cast<double>(product.k) > kTinyProducts;
  const TileSize size = ChooseTileSize(product);
  const int64_t across = (product.n + size.columns - 1) / size.columns;
  const int64_t down = (product.m + size.rows - 1) / size.rows;
  ParallelFor(down * across, 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const ProductTile tile =
          CutTile(product, element_size, size, i / across * size.rows, i % across * size.columns);
      if (suits_onednn && MultiplyWithOneDnn(tile)) continue;
      if (!MultiplyWithVectors(dtype, tile)) MultiplyWithEigen(dtype, tile);
    }
  });
}

}  // namespace shoal::simd
