// Large float32 products, by oneDNN's sgemm.

#include <algorithm>

#include "shoal/tensor.h"
#include "simd/matmul_tile.h"
#include "simd/onednn.h"

namespace shoal::simd {
namespace {

// Its AVX2 kernels read a tile's operands where they lie, rather than packing them.
bool ReadsInPlace() {
  const dnnl_cpu_isa_t isa = SHOAL_ONEDNN(dnnl_get_effective_cpu_isa)();
  return isa == dnnl_cpu_isa_avx2 || isa == dnnl_cpu_isa_avx2_vnni;
}

void Sgemm(const ProductTile& tile) {
  const dnnl_status_t status = SHOAL_ONEDNN(dnnl_sgemm)(
      tile.a.transposed ? 'T' : 'N', tile.b.transposed ? 'T' : 'N', tile.m, tile.n, tile.k, 1,
      static_cast<const float*>(tile.a.data), tile.a_stride, static_cast<const float*>(tile.b.data),
      tile.b_stride, tile.accumulate ? 1 : 0, static_cast<float*>(tile.c), tile.c_stride);
  CheckOneDnn(status, "a matrix product");
}

// Whether to copy an operand that is read down its columns, `uses` times over. Rows that lie a
// multiple of 1 or 2 KiB apart share a few sets of the first cache, and evict one another.
bool PaysToRespace(int64_t stride, int64_t rows, int64_t uses) {
  return rows >= 16 && uses >= 16 && stride % (uses >= 128 ? 256 : 512) == 0;
}

// Copies rows so that they lie an odd number of cache lines apart.
Tensor Respaced(const void* data, int64_t stride, int64_t rows, int64_t width) {
  constexpr int64_t kLine = 64 / sizeof(float);
  Tensor copy(DType::kFloat32, {rows, ((width + kLine - 1) / kLine | 1) * kLine});
  float* const out = copy.mutable_values<float>().data();
  for (int64_t row = 0; row < rows; ++row)
    std::copy_n(static_cast<const float*>(data) + row * stride, width, out + row * copy.dim(1));
  return copy;
}

// Works in layers, so that the copies stay in the cache.
void SgemmRespaced(const ProductTile& tile, bool copies_a, bool copies_b) {
  constexpr int64_t kDepth = 256;
  for (int64_t first = 0; first < tile.k; first += kDepth) {
    ProductTile layer = CutLayer(tile, first, kDepth);
    Tensor a;
    Tensor b;
    if (copies_a) {
      a = Respaced(layer.a.data, layer.a_stride, layer.k, layer.m);
      layer.a.data = a.raw();
      layer.a_stride = a.dim(1);
    }
    if (copies_b) {
      b = Respaced(layer.b.data, layer.b_stride, layer.k, layer.n);
      layer.b.data = b.raw();
      layer.b_stride = b.dim(1);
    }
    Sgemm(layer);
  }
}

void MultiplyDense(const ProductTile& tile) {
  static const bool kReadsInPlace = ReadsInPlace();
  const bool copies_a = tile.a.transposed && PaysToRespace(tile.a_stride, tile.k, tile.n);
  const bool copies_b = !tile.b.transposed && PaysToRespace(tile.b_stride, tile.k, tile.m);
  if (kReadsInPlace && (copies_a || copies_b)) {
    SgemmRespaced(tile, copies_a, copies_b);
  } else {
    Sgemm(tile);
  }
}

// Each piece has some of every sum's terms or, if `a` is transposed, all those of some rows.
void MultiplyPieces(const ProductTile& tile) {
  const int64_t left = tile.a_pieces.column;
  const int64_t right = left + (tile.a.transposed ? tile.m : tile.k);
  for (const Piece& piece : tile.a_pieces.pieces) {
    const int64_t begin = std::max(left, piece.begin);
    const int64_t count = std::min(right, piece.end) - begin;
    if (count <= 0) continue;
    ProductTile part = tile;
    if (tile.a.transposed) {
      part.m = count;
      part.c = static_cast<float*>(tile.c) + (begin - left) * tile.c_stride;
    } else {
      part = CutLayer(tile, begin - left, count);
    }
    part.a_pieces = {};
    part.a_stride = piece.end - piece.begin;
    part.a.data = piece.data + tile.a_pieces.row * part.a_stride + begin - piece.begin;
    MultiplyDense(part);
  }
}

}  // namespace

bool MultiplyWithOneDnn(const ProductTile& tile) {
  const OneDnnScope scope;
  if (!scope.is_open()) return false;
  tile.a_pieces.pieces.empty() ? MultiplyDense(tile) : MultiplyPieces(tile);
  return true;
}

}  // namespace shoal::simd
