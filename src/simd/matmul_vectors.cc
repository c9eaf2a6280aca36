// Products that oneDNN lacks, or that are too small to repay a call to it. Eigen has them, but only
// with the vectors that every CPU has.

#include <algorithm>

#include "simd/dispatch.h"
#include "simd/matmul_tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/matmul_vectors.cc"
#include <hwy/foreach_target.h>

#include "simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shoal::simd::HWY_NAMESPACE {
namespace {

// The result is made in blocks of so many rows and two vectors, which stay in registers while up to
// kDepth terms are added.
constexpr int kRows = 6;
constexpr int64_t kDepth = 256;
template <typename T>
constexpr int64_t kWidth = 2 * MaxLanes(hn::ScalableTag<T>());

// An operand, whichever way it is stored.
template <typename T>
struct View {
  View(MatrixOperand operand, int64_t stride)
      : data(static_cast<const T*>(operand.data)),
        down(operand.transposed ? 1 : stride),
        across(operand.transposed ? stride : 1) {}

  HWY_INLINE T operator()(int64_t row, int64_t column) const {
    return data[row * down + column * across];
  }
  View From(int64_t row, int64_t column) const {
    View rest = *this;
    rest.data += row * down + column * across;
    return rest;
  }

  const T* data;
  int64_t down;
  int64_t across;
};

template <typename V>
HWY_INLINE V AddProduct(V x, V y, V sum) {
  if constexpr (hwy::IsFloat<hn::TFromV<V>>())
    return MulAdd(x, y, sum);
  else
    return Add(Mul(x, y), sum);
}

// Copies a strip of `b` into rows of kWidth, and fills them up with zeros.
template <typename T>
void Pack(View<T> b, int64_t depth, int64_t columns, T* HWY_RESTRICT strip) {
  if (columns < kWidth<T>) std::fill_n(strip, depth * kWidth<T>, T{0});
  for (int64_t i = 0; i < depth; ++i) {
    for (int64_t column = 0; column < columns; ++column)
      strip[i * kWidth<T> + column] = b(i, column);
  }
}

template <int kHeight, typename T>
HWY_NOINLINE void MultiplyBlock(View<T> a, const T* strip, int64_t depth, T* block) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kLanes = kWidth<T> / 2;
  decltype(Zero(d)) sums[kHeight][2];
#pragma GCC unroll 8
  for (int row = 0; row < kHeight; ++row) sums[row][0] = sums[row][1] = Zero(d);
  for (int64_t i = 0; i < depth; ++i, strip += kWidth<T>) {
    const auto left = Load(d, strip);
    const auto right = Load(d, strip + kLanes);
#pragma GCC unroll 8
    for (int row = 0; row < kHeight; ++row) {
      const auto factor = Set(d, a(row, i));
      sums[row][0] = AddProduct(factor, left, sums[row][0]);
      sums[row][1] = AddProduct(factor, right, sums[row][1]);
    }
  }
#pragma GCC unroll 8
  for (int row = 0; row < kHeight; ++row) {
    Store(sums[row][0], d, block + row * kWidth<T>);
    Store(sums[row][1], d, block + row * kWidth<T> + kLanes);
  }
}

template <typename T>
void MultiplyAs(const ProductTile& tile) {
  const View<T> a(tile.a, tile.a_stride);
  const View<T> b(tile.b, tile.b_stride);
  HWY_ALIGN T strip[kDepth * kWidth<T>];
  HWY_ALIGN T block[kRows * kWidth<T>];
  for (int64_t first = 0; first < tile.k; first += kDepth) {
    const int64_t depth = std::min(kDepth, tile.k - first);
    const bool adds = tile.accumulate || first > 0;
    for (int64_t column = 0; column < tile.n; column += kWidth<T>) {
      const int64_t columns = std::min(kWidth<T>, tile.n - column);
      Pack(b.From(first, column), depth, columns, strip);
      for (int64_t row = 0; row < tile.m;) {
        const int rows = tile.m - row >= kRows ? kRows : 1;
        const auto multiply = rows == 1 ? MultiplyBlock<1, T> : MultiplyBlock<kRows, T>;
        multiply(a.From(row, first), strip, depth, block);
        for (int i = 0; i < rows; ++i, ++row) {
          T* out = static_cast<T*>(tile.c) + row * tile.c_stride + column;
          for (int64_t j = 0; j < columns; ++j)
            out[j] = (adds ? out[j] : T{0}) + block[i * kWidth<T> + j];
        }
      }
    }
  }
}

bool MultiplyTile(DType dtype, const ProductTile& tile) {
  switch (dtype) {
    case DType::kFloat32:
      MultiplyAs<float>(tile);
      return true;
    case DType::kFloat64:
      MultiplyAs<double>(tile);
      return true;
    case DType::kUInt32:
      MultiplyAs<uint32_t>(tile);
      return true;
    default:
      return false;
  }
}

}  // namespace
}  // namespace shoal::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shoal::simd {

bool MultiplyWithVectors(DType dtype, const ProductTile& tile, Target target) {
  return SHOAL_FOR_TARGET(target, MultiplyTile)(dtype, tile);
}

}  // namespace shoal::simd
#endif
