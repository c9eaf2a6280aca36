#include <Eigen/Core>

#include "simd/matmul_tile.h"
#include "tensor/visit.h"

namespace shoal::simd {
namespace {

template <typename T>
using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// A dense copy, so that Eigen's product is compiled for one layout instead of four.
template <typename T>
Matrix<T> Gather(MatrixOperand operand, int64_t stride, int64_t rows, int64_t columns) {
  using Strides = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;
  return Eigen::Map<const Matrix<T>, Eigen::Unaligned, Strides>(
      static_cast<const T*>(operand.data), rows, columns,
      operand.transposed ? Strides(1, stride) : Strides(stride, 1));
}

template <typename T>
void MultiplyAs(const ProductTile& tile) {
  Matrix<T> product = Matrix<T>::Zero(tile.m, tile.n);
  product.noalias() += Gather<T>(tile.a, tile.a_stride, tile.m, tile.k) *
                       Gather<T>(tile.b, tile.b_stride, tile.k, tile.n);
  for (int64_t row = 0; row < tile.m; ++row) {
    T* out = static_cast<T*>(tile.c) + row * tile.c_stride;
    for (int64_t i = 0; i < tile.n; ++i)
      out[i] = (tile.accumulate ? out[i] : T()) + product(row, i);
  }
}

}  // namespace

void MultiplyWithEigen(DType dtype, const ProductTile& tile) {
  constexpr TypeSet kTypes = {DType::kComplex64, DType::kUInt64};
  VisitType<kTypes>(dtype, [&]<typename T>() { MultiplyAs<T>(tile); });
}

}  // namespace shoal::simd
