#include "ops/fusion/layer_pieces.h"

#include <algorithm>

#include "base/parallel_for.h"
#include "kernel/data_movement.h"

namespace shoal {
namespace {

// A product this skinny takes no longer than a copy of its operand, and has a kernel of its own.
constexpr int64_t kSkinny = 4;
constexpr int64_t kMinMeanWidth = 8;
// The floats in the widest target's vectors, to which each piece of a result is padded.
constexpr int64_t kLanes = 16;

bool PaysToRead(const simd::LayerProduct& product) {
  return std::min(product.m, product.n) > kSkinny &&
         product.a_pieces.back().end >= kMinMeanWidth * std::ssize(product.a_pieces);
}

bool PaysToWrite(const simd::LayerProduct& product) {
  const auto vectors = [](int64_t width) { return (width + kLanes - 1) / kLanes; };
  int64_t padded = 0;
  for (const simd::Piece& piece : product.c_pieces) padded += vectors(piece.end - piece.begin);
  return padded <= vectors(product.n) + vectors(product.n) / 8;
}

enum class Way : uint8_t { kToWhole, kToPieces };

void CopyColumns(Way way, std::span<const simd::Piece> pieces, Tensor& whole) {
  constexpr int64_t kBlockBytes = 16 << 10;
  const int64_t row_bytes = whole.dim(1) * int64_t{sizeof(float)};
  const int64_t block = std::max<int64_t>(16, kBlockBytes / row_bytes);
  ParallelFor(whole.dim(0), std::max(block, GrainOf(row_bytes)), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row += block) {
      const int64_t count = std::min(block, end - row);
      for (const simd::Piece& piece : pieces) {
        const RowCopier copy(whole, piece.end - piece.begin);
        char* const apart = reinterpret_cast<char*>(piece.data) + row * copy.row_bytes();
        char* const within = MutableBytesOf(whole) + row * row_bytes + piece.begin * sizeof(float);
        if (way == Way::kToWhole) {
          copy.Strided(within, row_bytes, apart, copy.row_bytes(), count);
        } else {
          copy.Strided(apart, copy.row_bytes(), within, row_bytes, count);
        }
      }
    }
  });
}

}  // namespace

std::optional<int64_t> WidthOfPart(const Shape& whole, int64_t rows, const Shape& part) {
  const auto [own, other] = std::ranges::mismatch(part.dims(), whole.dims());
  const auto axis = static_cast<int>(own - part.dims().begin());
  if (part.rank() != whole.rank() || whole.dim(0) > rows || rows % whole.dim(0) != 0) return {};
  if (axis < part.rank() &&
      (whole.Product(0, axis) != rows || !std::equal(own + 1, part.dims().end(), other + 1))) {
    return {};
  }
  return part.num_elements() / rows;
}

void MultiplyPieces(simd::LayerProduct product) {
  Tensor joined;
  if (!product.a_pieces.empty() && !PaysToRead(product)) {
    joined = Tensor(DType::kFloat32,
                    {product.a.transposed ? product.k : product.m, product.a_pieces.back().end});
    CopyColumns(Way::kToWhole, std::exchange(product.a_pieces, {}), joined);
    product.a.data = joined.raw();
  }
  if (PaysToWrite(product)) return simd::MultiplyLayer(product);
  const std::span<const simd::Piece> pieces = std::exchange(product.c_pieces, {});
  Tensor whole(DType::kFloat32, {product.m, product.n});
  product.c = whole.mutable_raw();
  simd::MultiplyLayer(product);
  CopyColumns(Way::kToPieces, pieces, whole);
}

}  // namespace shoal
