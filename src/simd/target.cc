#include "simd/target.h"

namespace shoal::simd {
namespace {

// Highway's library would answer this too, but merely loading it calibrates a timer for 6 ms.
Target Detect() {
#ifdef __x86_64__
  __builtin_cpu_init();
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi2");
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  if (avx2) return avx512 ? Target::kAvx512 : Target::kAvx2;
#endif
  return Target::kBaseline;
}

}  // namespace

Target BestTarget() {
  static const Target kBest = Detect();
  return kBest;
}

}  // namespace shoal::simd
