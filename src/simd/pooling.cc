#include "simd/pooling.h"

#include "simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/pooling.cc"
#include <hwy/foreach_target.h>

#include "simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shoal::simd::HWY_NAMESPACE {
namespace {

template <typename T, PoolDirection kDirection>
HWY_FLATTEN void MoveGreatest(const PixelWindow& given, const void* images, const void* source,
                              void* target) {
  const PixelWindow window = given;
  const auto* const from = static_cast<const T*>(source);
  auto* const to = static_cast<T*>(target);
  ForEachVector<T>(window.channels, [&](auto d, int64_t channel) HWY_ATTR {
    const hn::RebindToSigned<decltype(d)> numbers;
    const auto for_each_pixel = [&](const auto& visit) HWY_ATTR {
      auto number = Zero(numbers);
      for (int64_t y = 0; y < window.height; ++y) {
        for (int64_t x = 0; x < window.width; ++x, number = Add(number, Set(numbers, 1))) {
          visit(window.first + y * window.row_stride + x * window.channels + channel, number);
        }
      }
    };
    auto greatest = LoadU(d, static_cast<const T*>(images) + window.first + channel);
    auto winner = Zero(numbers);
    for_each_pixel([&](int64_t at, auto number) HWY_ATTR {
      const auto x = LoadU(d, static_cast<const T*>(images) + at);
      const auto is_better = Or(Gt(x, greatest), IsNaN(x));
      greatest = IfThenElse(is_better, x, greatest);
      winner = IfThenElse(RebindMask(numbers, is_better), number, winner);
    });
    constexpr bool kIsForward = kDirection == PoolDirection::kForward;
    auto pooled = kIsForward ? Zero(d) : LoadU(d, from + channel);
    for_each_pixel([&](int64_t at, auto number) HWY_ATTR {
      const auto won = RebindMask(d, Eq(number, winner));
      if constexpr (kIsForward) {
        pooled = IfThenElse(won, LoadU(d, from + at), pooled);
      } else {
        StoreU(Add(LoadU(d, to + at), IfThenElseZero(won, pooled)), d, to + at);
      }
    });
    if constexpr (kIsForward) StoreU(pooled, d, to + channel);
  });
}

template <typename T>
GreatestMover MoverOf(PoolDirection direction) {
  return direction == PoolDirection::kForward ? MoveGreatest<T, PoolDirection::kForward>
                                              : MoveGreatest<T, PoolDirection::kBackward>;
}

GreatestMover MoverFor(DType dtype, PoolDirection direction) {
  return dtype == DType::kFloat32 ? MoverOf<float>(direction) : MoverOf<double>(direction);
}

}  // namespace
}  // namespace shoal::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shoal::simd {

GreatestMover FindGreatestMover(DType dtype, PoolDirection direction, Target target) {
  return SHOAL_FOR_TARGET(target, MoverFor)(dtype, direction);
}

}  // namespace shoal::simd
#endif
