// Reductions of a contiguous row of floats or doubles, compiled once for each target.

#if defined(SHOAL_SIMD_REDUCE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SHOAL_SIMD_REDUCE_INL_H_
#undef SHOAL_SIMD_REDUCE_INL_H_
#else
#define SHOAL_SIMD_REDUCE_INL_H_
#endif

#include "simd/elementwise.h"
#include "simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shoal::simd::HWY_NAMESPACE {

template <Op kOp, typename V>
HWY_INLINE V Combine(V x, V y) {
  if constexpr (kOp == Op::kAdd) return Add(x, y);
  if constexpr (kOp == Op::kMaximum) return Greatest(x, y);
  if constexpr (kOp == Op::kMinimum) return Least(x, y);
}

template <Op kOp, typename D, typename V>
HWY_INLINE auto CombineLanes(D d, V v) {
  if constexpr (kOp == Op::kAdd) return GetLane(SumOfLanes(d, v));
  if (!AllFalse(d, IsNaN(v))) return std::numeric_limits<hn::TFromD<D>>::quiet_NaN();
  return GetLane(kOp == Op::kMaximum ? MaxOfLanes(d, v) : MinOfLanes(d, v));
}

// `length` is at least 1.
template <Op kOp, typename T>
T ReduceRow(const T* x, int64_t length) {
  const hn::ScalableTag<T> d;
  const hn::CappedTag<T, 1> single;
  const auto lanes = static_cast<int64_t>(Lanes(d));
  if (length > 128 * lanes) {
    const int64_t half = length / (8 * lanes) * (4 * lanes);
    return GetLane(Combine<kOp>(Set(single, ReduceRow<kOp>(x, half)),
                                Set(single, ReduceRow<kOp>(x + half, length - half))));
  }
  auto total = LoadU(single, x);
  int64_t i = 1;
  if (length >= lanes) {
    auto partial = LoadU(d, x);
    for (i = lanes; i + 4 * lanes <= length; i += 4 * lanes) {
      const auto first = Combine<kOp>(LoadU(d, x + i), LoadU(d, x + i + lanes));
      const auto second = Combine<kOp>(LoadU(d, x + i + 2 * lanes), LoadU(d, x + i + 3 * lanes));
      partial = Combine<kOp>(partial, Combine<kOp>(first, second));
    }
    for (; i + lanes <= length; i += lanes) partial = Combine<kOp>(partial, LoadU(d, x + i));
    total = Set(single, CombineLanes<kOp>(d, partial));
  }
  for (; i < length; ++i) total = Combine<kOp>(total, LoadU(single, x + i));
  return GetLane(total);
}

}  // namespace shoal::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
