#include "simd/matmul.h"

#include <algorithm>
#include <cstring>

#include "base/parallel_for.h"
#include "simd/matmul_tile.h"
#include "simd/reduce.h"

namespace shoal::simd {
namespace {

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
    // A skinny product takes as long as reading its operands does.
    const int64_t work = area + 16 * (size.rows + size.columns);
    const bool is_long = work > 2 * kGrainProducts * tiles / product.k;
    int64_t& side = size.rows >= size.columns ? size.rows : size.columns;
    if (side <= kWidthStep || (area <= kLargeArea && (!is_long || tiles >= kFewTiles))) return size;
    side = (side + 2 * kWidthStep - 1) / (2 * kWidthStep) * kWidthStep;
  }
}

// Makes `a` begin at that row and that term of the sums.
void SkipInA(ProductTile& tile, int64_t element_size, int64_t row, int64_t term) {
  if (tile.a.transposed) std::swap(row, term);
  if (tile.a_pieces.pieces.empty()) {
    tile.a.data =
        static_cast<const char*>(tile.a.data) + (row * tile.a_stride + term) * element_size;
  } else {
    tile.a_pieces.row += row;
    tile.a_pieces.column += term;
  }
}

ProductTile CutTile(ProductTile tile, int64_t element_size, TileSize size, int64_t row,
                    int64_t column) {
  tile.m = std::min(size.rows, tile.m - row);
  tile.n = std::min(size.columns, tile.n - column);
  SkipInA(tile, element_size, row, 0);
  tile.b.data = static_cast<const char*>(tile.b.data) +
                column * (tile.b.transposed ? tile.b_stride : 1) * element_size;
  tile.c = static_cast<char*>(tile.c) + (row * tile.c_stride + column) * element_size;
  if (tile.epilogue.bias != nullptr) tile.epilogue.bias += column;
  if (tile.epilogue.gate != nullptr) tile.epilogue.gate += row * tile.c_stride + column;
  return tile;
}

ProductTile AsTile(const MatrixProduct& product, RowStrides strides) {
  constexpr int64_t kFewForDots = 2;
  return {product, strides.a, strides.b, strides.c,
          !product.a.transposed && product.b.transposed &&
              std::min(product.m, product.n) <= kFewForDots};
}

ProductTile AsDenseTile(const MatrixProduct& product) {
  return AsTile(product, {product.a.transposed ? product.m : product.k,
                          product.b.transposed ? product.k : product.n, product.n});
}

// A vector is stored alike whether it is a row or a column, so it is taken as the one that suits.
ProductTile Oriented(MatrixProduct product) {
  if (product.n == 1 && product.a.transposed && product.epilogue.bias == nullptr) {
    product = {{product.b.data}, {product.a.data}, product.c,          1,
               product.m,        product.k,        product.accumulate, product.epilogue};
  }
  if (product.m == 1) product.a.transposed = false;
  if (product.n == 1) product.b.transposed = true;
  if (product.k == 1) product.b.transposed = false;
  return AsDenseTile(product);
}

// oneDNN takes a call for each piece, which packs the other operand or goes over `c` again. Only a
// piece of this width repays that.
constexpr int64_t kWidePiece = 128;

// A program whose products are all small never loads oneDNN.
bool SuitsOneDnn(DType dtype, const ProductTile& tile) {
  constexpr int64_t kSkinny = 4;
  constexpr int64_t kNarrow = 128;
  constexpr int64_t kSmallB = 16 << 10;
  const std::span<const Piece> pieces = tile.a_pieces.pieces;
  if (!pieces.empty() && pieces.back().end < kWidePiece * std::ssize(pieces)) return false;
  return dtype == DType::kFloat32 && std::min(tile.m, tile.n) > kSkinny &&
         (tile.n * tile.k > kSmallB || (tile.n > kNarrow && tile.m > kNarrow));
}

void MultiplyTile(DType dtype, const ProductTile& tile, bool suits_onednn) {
  if (suits_onednn && MultiplyWithOneDnn(tile)) return RunEpilogue(tile);
  if (!MultiplyWithVectors(dtype, tile)) MultiplyWithEigen(dtype, tile);
}

// The gradient of a small layer's weights is a few sums over a long batch. Tiles would each read a
// whole operand, so the batch is shared out instead.
bool MultiplyInShards(const ProductTile& whole) {
  constexpr int64_t kMaxShards = 8;
  constexpr int64_t kMaxArea = 32 << 10;
  const int64_t area = whole.m * whole.n;
  if (area > kMaxArea || whole.accumulate || whole.c_stride != whole.n) return false;
  const int64_t terms = std::max({int64_t{512}, 4 * std::max(whole.m, whole.n),
                                  kGrainProducts / (area + 16 * (whole.m + whole.n))});
  const int64_t shards = std::min(whole.k / terms, kMaxShards) & ~int64_t{1};
  if (shards == 0) return false;
  Tensor sums(DType::kFloat32, {shards, area});
  ParallelFor(shards, 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t first = whole.k * i / shards;
      ProductTile shard = CutLayer(whole, first, whole.k * (i + 1) / shards - first);
      shard.c = sums.mutable_data<float>() + i * area;
      shard.accumulate = false;
      shard.epilogue = {};
      MultiplyTile(DType::kFloat32, shard, SuitsOneDnn(DType::kFloat32, whole));
    }
  });
  const Tensor sum = Reduce(Op::kAdd, sums, {1, shards, area});
  std::memcpy(whole.c, sum.raw(), sum.byte_size());
  RunEpilogue(whole);
  return true;
}

// Calls body(row, column) for the corner of each tile, on all cores.
void ForEachTile(const MatrixProduct& whole, TileSize size,
                 FunctionRef<void(int64_t, int64_t)> body) {
  const int64_t across = (whole.n + size.columns - 1) / size.columns;
  const int64_t down = (whole.m + size.rows - 1) / size.rows;
  ParallelFor(down * across, 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) body(i / across * size.rows, i % across * size.columns);
  });
}

void MultiplyWhole(DType dtype, const ProductTile& whole) {
  const auto element_size = static_cast<int64_t>(SizeOf(dtype));
  // Unsigned arithmetic gives the same bits, and may overflow.
  if (IsInteger(dtype)) dtype = element_size == 4 ? DType::kUInt32 : DType::kUInt64;
  const bool suits_onednn = SuitsOneDnn(dtype, whole);
  if (whole.m * whole.n <= kGrainProducts / 16 / whole.k) {
    return MultiplyTile(dtype, whole, suits_onednn);
  }
  if (dtype == DType::kFloat32 && MultiplyInShards(whole)) return;
  // The libraries' sums depend on the tiles, but ours do not.
  if (AreCoresTaken() && dtype == DType::kFloat32 && !suits_onednn)
    return MultiplyTile(dtype, whole, false);
  const TileSize size = ChooseTileSize(whole);
  ForEachTile(whole, size, [&](int64_t row, int64_t column) {
    MultiplyTile(dtype, CutTile(whole, element_size, size, row, column), suits_onednn);
  });
}

// The product that makes one piece of the result.
ProductTile CutPiece(ProductTile tile, const Piece& piece) {
  tile.b.data = static_cast<const float*>(tile.b.data) +
                piece.begin * (tile.b.transposed ? tile.b_stride : 1);
  if (tile.epilogue.bias != nullptr) tile.epilogue.bias += piece.begin;
  tile.c = piece.data;
  tile.n = tile.c_stride = piece.end - piece.begin;
  return tile;
}

// The pieces that one tile covers are made one after another, from rows of `a` in the cache.
void MultiplyIntoPieces(const ProductTile& whole, std::span<const Piece> pieces) {
  const bool suits_onednn = SuitsOneDnn(DType::kFloat32, whole);
  const TileSize size =
      AreCoresTaken() && !suits_onednn ? TileSize{whole.m, whole.n} : ChooseTileSize(whole);
  ForEachTile(whole, size, [&](int64_t row, int64_t column) {
    for (const Piece& piece : pieces) {
      const int64_t first = std::max(column, piece.begin);
      const int64_t width = std::min(column + size.columns, piece.end) - first;
      if (width <= 0) continue;
      const ProductTile tile = CutTile(CutPiece(whole, piece), sizeof(float), {size.rows, width},
                                       row, first - piece.begin);
      MultiplyTile(DType::kFloat32, tile, suits_onednn && tile.n >= kWidePiece);
    }
  });
}

void MultiplyAndSum(const ProductTile& whole, float* sums) {
  const bool suits_onednn = SuitsOneDnn(DType::kFloat32, whole);
  const TileSize size = ChooseTileSize(whole);
  const int64_t each = (size.rows + kRowsSummedInOrder - 1) / kRowsSummedInOrder;
  const int64_t count = (whole.m + size.rows - 1) / size.rows * each;
  Tensor partial = Tensor::Zeros(DType::kFloat32, {count, whole.n});
  ForEachTile(whole, size, [&](int64_t row, int64_t column) {
    const ProductTile tile = CutTile(whole, sizeof(float), size, row, column);
    MultiplyTile(DType::kFloat32, tile, suits_onednn);
    for (int64_t first = 0; first < tile.m; first += kRowsSummedInOrder) {
      const int64_t index = row / size.rows * each + first / kRowsSummedInOrder;
      SumRows(partial.mutable_data<float>() + index * whole.n + column,
              static_cast<const float*>(tile.c) + first * tile.c_stride, tile.c_stride,
              std::min(kRowsSummedInOrder, tile.m - first), tile.n);
    }
  });
  const Tensor total = Reduce(Op::kAdd, partial, {1, count, whole.n});
  std::memcpy(sums, total.raw(), total.byte_size());
}

}  // namespace

ProductTile CutLayer(ProductTile tile, int64_t first, int64_t depth) {
  SkipInA(tile, sizeof(float), 0, first);
  tile.b.data =
      static_cast<const float*>(tile.b.data) + first * (tile.b.transposed ? 1 : tile.b_stride);
  tile.k = std::min(depth, tile.k - first);
  tile.accumulate = tile.accumulate || first > 0;
  return tile;
}

void Multiply(DType dtype, const MatrixProduct& product) {
  if (product.m == 0 || product.n == 0) return;
  const ProductTile whole = Oriented(product);
  if (whole.k > 0) return MultiplyWhole(dtype, whole);
  if (!whole.accumulate) std::memset(whole.c, 0, whole.m * whole.n * SizeOf(dtype));
  RunEpilogue(whole);
}

void Multiply(DType dtype, const MatrixProduct& product, RowStrides strides) {
  MultiplyWhole(dtype, AsTile(product, strides));
}

void MultiplyLayer(const LayerProduct& product) {
  const bool is_dense = product.a_pieces.empty() && product.c_pieces.empty();
  ProductTile whole = is_dense ? Oriented(product) : AsDenseTile(product);
  whole.a_pieces = {product.a_pieces};
  whole.by_dots &= product.a_pieces.empty();
  if (!product.c_pieces.empty()) return MultiplyIntoPieces(whole, product.c_pieces);
  if (product.sums != nullptr) return MultiplyAndSum(whole, product.sums);
  MultiplyWhole(DType::kFloat32, whole);
}

}  // namespace shoal::simd
