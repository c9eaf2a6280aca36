#pragma once

#include <cstdint>

namespace shoal::simd {

// Factors the row-major matrix `a` by Householder reflections. `q` is rows x inner, and `r` is
// inner x columns, where `inner` is `rows` or the lesser of the two sizes.
void FactorQr(const double* a, int64_t rows, int64_t columns, int64_t inner, double* q, double* r);

}  // namespace shoal::simd
