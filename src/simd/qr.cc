#include "simd/qr.h"

#include <Eigen/QR>

namespace shoal::simd {

void FactorQr(const double* a, int64_t rows, int64_t columns, int64_t inner, double* q, double* r) {
  using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const Eigen::HouseholderQR<Eigen::MatrixXd> factors(Eigen::Map<const RowMajor>(a, rows, columns));
  Eigen::MatrixXd basis = Eigen::MatrixXd::Identity(rows, inner);
  factors.householderQ().applyThisOnTheLeft(basis);
  Eigen::Map<RowMajor>(q, rows, inner) = basis;
  Eigen::Map<RowMajor>(r, inner, columns) =
      factors.matrixQR().topRows(inner).triangularView<Eigen::Upper>();
}

}  // namespace shoal::simd
