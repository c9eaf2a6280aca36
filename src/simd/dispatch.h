#pragma once

// For the files that Highway compiles once for each Target. Include it before any Highway header.

#include "simd/target.h"

#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)

// The copy of `function` that was compiled for `target`.
#define SHOAL_FOR_TARGET(target, function)                                                     \
  ::shoal::simd::ChooseCopy(target, &HWY_STATIC_DISPATCH(function), HWY_CHOOSE_AVX2(function), \
                            HWY_CHOOSE_AVX3(function))

namespace shoal::simd {

template <typename Function>
Function ChooseCopy(Target target, Function baseline, decltype(baseline) avx2,
                    decltype(baseline) avx512) {
  if (target == Target::kAvx512 && avx512 != nullptr) return avx512;
  if (target != Target::kBaseline && avx2 != nullptr) return avx2;
  return baseline;
}

}  // namespace shoal::simd
