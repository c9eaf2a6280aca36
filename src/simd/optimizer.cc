#include "simd/optimizer.h"

#include <algorithm>
#include <cmath>

#include "simd/dispatch.h"
#include "simd/elementwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/optimizer.cc"
#include <hwy/foreach_target.h>

#include "simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shoal::simd::HWY_NAMESPACE {
namespace {

using enum UpdateRule;

template <UpdateRule kRule, typename T>
class Step {
 public:
  HWY_INLINE Step(const UpdateSettings& settings, void* const* arrays, int64_t first,
                  const void* gradient)
      : settings_(settings),
        arrays_{static_cast<T*>(arrays[0]), static_cast<T*>(arrays[1]), static_cast<T*>(arrays[2]),
                static_cast<T*>(arrays[3])},
        first_(first),
        gradient_(static_cast<const T*>(gradient)) {}

  template <typename D>
  HWY_INLINE void operator()(D d, int64_t i) const {
    const auto gradient = LoadU(d, gradient_ + i);
    i += first_;
    const auto x = Get(d, 0, i);
    if constexpr (kRule == kFtrl) {
      Put(d, 0, i, FollowLeader(d, i, x, gradient));
    } else if constexpr (kRule == kProximalGradientDescent || kRule == kProximalAdagrad) {
      Put(d, 0, i, DescendAndShrink(d, i, x, gradient));
    } else {
      Put(d, 0, i, Sub(x, Descent(d, i, gradient)));
    }
  }

 private:
  template <typename D>
  HWY_INLINE static auto All(D d, double value) {
    return Set(d, static_cast<T>(value));
  }
  template <typename D>
  HWY_INLINE auto Get(D d, int array, int64_t i) const {
    return LoadU(d, arrays_[array] + i);
  }
  template <typename D, typename V>
  HWY_INLINE V Put(D d, int array, int64_t i, V value) const {
    StoreU(value, d, arrays_[array] + i);
    return value;
  }
  template <typename D, typename V>
  HWY_INLINE V PutDecayed(D d, int array, int64_t i, V value) const {
    const auto is_denormal = Lt(Abs(value), Set(d, std::numeric_limits<T>::min()));
    return Put(d, array, i, IfThenZeroElse(is_denormal, value));
  }
  // Moves a running mean towards `sample`.
  template <typename D, typename V>
  HWY_INLINE V Average(D d, int array, int64_t i, V sample, double kept) const {
    const V mean = Get(d, array, i);
    return PutDecayed(d, array, i, Add(mean, Mul(Sub(sample, mean), All(d, 1 - kept))));
  }
  template <typename D, typename V>
  HWY_INLINE V Accelerate(D d, int array, int64_t i, V push) const {
    return PutDecayed(d, array, i, Add(Mul(Get(d, array, i), All(d, settings_.momentum)), push));
  }

  // Updates the slots, and returns what to take from the variable.
  template <typename D, typename V>
  HWY_INLINE V Descent(D d, int64_t i, V gradient) const {
    const V rate = All(d, settings_.rate);
    const V momentum = All(d, settings_.momentum);
    const V epsilon = All(d, settings_.epsilon);
    const V square = Mul(gradient, gradient);
    if constexpr (kRule == kGradientDescent) {
      return Mul(gradient, rate);
    } else if constexpr (kRule == kMomentum) {
      const V velocity = Accelerate(d, 1, i, gradient);
      if (!settings_.use_nesterov) return Mul(velocity, rate);
      return Add(Mul(gradient, rate), Mul(Mul(velocity, momentum), rate));
    } else if constexpr (kRule == kAdagrad) {
      const V sum = settings_.update_slots ? Put(d, 1, i, Add(Get(d, 1, i), square)) : Get(d, 1, i);
      return Div(Mul(gradient, rate), Add(Sqrt(sum), epsilon));
    } else if constexpr (kRule == kAdadelta) {
      const V spread = Sqrt(Add(Average(d, 1, i, square, settings_.decay), epsilon));
      const V step = Mul(Div(Sqrt(Add(Get(d, 2, i), epsilon)), spread), gradient);
      Average(d, 2, i, Mul(step, step), settings_.decay);
      return Mul(step, rate);
    } else if constexpr (kRule == kRmsProp) {
      const V spread = Average(d, 1, i, square, settings_.decay);
      return Accelerate(d, 2, i, Div(Mul(gradient, rate), Sqrt(Add(spread, epsilon))));
    } else if constexpr (kRule == kCenteredRmsProp) {
      const V mean = Average(d, 1, i, gradient, settings_.decay);
      const V spread = Sub(Average(d, 2, i, square, settings_.decay), Mul(mean, mean));
      return Accelerate(d, 3, i, Div(Mul(gradient, rate), Sqrt(Add(spread, epsilon))));
    } else {
      V mean = Average(d, 1, i, gradient, settings_.momentum);
      if (settings_.use_nesterov) {
        mean = Add(Mul(gradient, All(d, 1 - settings_.momentum)), Mul(mean, momentum));
      }
      return Div(Mul(mean, rate), Add(Sqrt(Average(d, 2, i, square, settings_.decay)), epsilon));
    }
  }

  // Updates the slot, if any, and returns the variable's new value: a step down the gradient, and
  // then towards 0 by the two penalties.
  template <typename D, typename V>
  HWY_INLINE V DescendAndShrink(D d, int64_t i, V x, V gradient) const {
    V rate = All(d, settings_.rate);
    if constexpr (kRule == kProximalAdagrad) {
      rate = Div(rate, Sqrt(Put(d, 1, i, Add(Get(d, 1, i), Mul(gradient, gradient)))));
    }
    x = Sub(x, Mul(gradient, rate));
    if (settings_.l1 > 0) {
      const V excess = Sub(Abs(x), Mul(rate, All(d, settings_.l1)));
      x = IfThenZeroElse(Le(excess, Zero(d)), CopySign(excess, x));
    }
    return Div(x, Add(All(d, 1), Mul(rate, All(d, settings_.l2))));
  }

  // x to the power -rate_power.
  template <typename D, typename V>
  HWY_INLINE V Root(D d, V x) const {
    if (settings_.rate_power == -0.5) return Sqrt(x);
    T lanes[MaxLanes(D())];
    StoreU(x, d, lanes);
    for (T& lane : lanes) lane = std::pow(lane, static_cast<T>(-settings_.rate_power));
    return LoadU(d, lanes);
  }

  // Updates the slots, and returns the variable's new value.
  template <typename D, typename V>
  HWY_INLINE V FollowLeader(D d, int64_t i, V x, V gradient) const {
    const double scale = settings_.multiply_linear_by_rate ? settings_.rate : 1;
    const V divisor = All(d, settings_.multiply_linear_by_rate ? 1 : settings_.rate);
    const V sum = Get(d, 1, i);
    const V root = Root(d, Put(d, 1, i, Add(sum, Mul(gradient, gradient))));
    if (settings_.l2_shrinkage != 0) {
      gradient = Add(gradient, Mul(All(d, 2 * settings_.l2_shrinkage), x));
    }
    const V pull = Mul(Div(Sub(root, Root(d, sum)), divisor), x);
    const V linear = Put(d, 2, i, Add(Get(d, 2, i), Sub(Mul(gradient, All(d, scale)), pull)));
    const V l1 = All(d, settings_.l1 * scale);
    const V curvature = Add(Div(root, divisor), All(d, 2 * settings_.l2 * scale));
    return IfThenZeroElse(Le(Abs(linear), l1), Div(Sub(CopySign(l1, linear), linear), curvature));
  }

  const UpdateSettings settings_;
  T* const arrays_[kMaxUpdatedArrays];
  const int64_t first_;
  const T* const gradient_;
};

template <UpdateRule kRule, typename T>
void Run(const UpdateSettings& settings, void* const* arrays, int64_t first, const void* gradient,
         int64_t count) {
  ForEachVector<T>(count, Step<kRule, T>(settings, arrays, first, gradient));
}

template <typename T>
constexpr Updater::Loop kLoops[] = {Run<kGradientDescent, T>,
                                    Run<kProximalGradientDescent, T>,
                                    Run<kMomentum, T>,
                                    Run<kAdagrad, T>,
                                    Run<kProximalAdagrad, T>,
                                    Run<kAdadelta, T>,
                                    Run<kRmsProp, T>,
                                    Run<kCenteredRmsProp, T>,
                                    Run<kAdam, T>,
                                    Run<kFtrl, T>};

Updater::Loop LoopFor(UpdateRule rule, DType dtype) {
  return (dtype == DType::kFloat64 ? kLoops<double> : kLoops<float>)[static_cast<int>(rule)];
}

}  // namespace
}  // namespace shoal::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shoal::simd {

Updater::Updater(UpdateRule rule, DType dtype, const UpdateSettings& settings, void* const* arrays,
                 int num_arrays, Target target)
    : loop_(SHOAL_FOR_TARGET(target, LoopFor)(rule, dtype)),
      dtype_(dtype),
      settings_(settings),
      num_arrays_(num_arrays) {
  std::copy_n(arrays, num_arrays, arrays_);
  if (rule == UpdateRule::kAdam) {
    settings_.rate *= std::sqrt(1 - settings.decay_power) / (1 - settings.momentum_power);
  }
}

void Updater::UpdateHalves(int64_t first, const void* gradient, int64_t count) const {
  constexpr int64_t kPiece = 256;
  const simd::Loop widen = FindCast(dtype_, DType::kFloat32);
  const simd::Loop narrow = FindCast(DType::kFloat32, dtype_);
  float pieces[kMaxUpdatedArrays + 1][kPiece];
  void* const wide[] = {pieces[0], pieces[1], pieces[2], pieces[3]};
  for (int64_t done = 0; done < count; done += kPiece) {
    const int64_t size = std::min(kPiece, count - done);
    const auto stored = [&](int array) {
      return static_cast<uint16_t*>(arrays_[array]) + first + done;
    };
    widen(pieces[kMaxUpdatedArrays], {{static_cast<const uint16_t*>(gradient) + done}}, size);
    for (int i = 0; i < num_arrays_; ++i) widen(pieces[i], {{stored(i)}}, size);
    loop_(settings_, wide, 0, pieces[kMaxUpdatedArrays], size);
    for (int i = 0; i < num_arrays_; ++i) narrow(stored(i), {{pieces[i]}}, size);
  }
}

}  // namespace shoal::simd
#endif
