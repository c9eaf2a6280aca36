#include <limits>
#include <type_traits>

#include "simd/op_traits.h"
#include "tensor/visit.h"

namespace shoal::simd {
namespace {

template <typename T>
constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

template <typename To, typename From>
To Saturate(From x) {
  using Limits = std::numeric_limits<To>;
  // Both bounds are powers of two or zero, so they are exact.
  constexpr auto kLow = static_cast<From>(Limits::min());
  constexpr From kBeyond = static_cast<From>((Limits::max() >> 1) + 1) * 2;
  if (x >= kBeyond) return Limits::max();
  return x > kLow ? static_cast<To>(x) : x <= kLow ? Limits::min() : To{0};
}

template <typename To, typename From>
To Convert(From x) {
  if constexpr (kIsHalf<From>)
    return Convert<To>(static_cast<float>(x));
  else if constexpr (std::is_same_v<From, Complex64>)
    return Convert<To>(x.real());
  else if constexpr (std::is_same_v<To, bool>)
    return x != 0;
  else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>)
    return Saturate<To>(x);
  else if constexpr (std::is_arithmetic_v<To>)
    return static_cast<To>(x);
  else
    return To(static_cast<float>(x));
}

template <typename To, typename From>
void Run(void* out, const Operands& in, int64_t count) {
  // A bool from outside may be any byte.
  using Stored = std::conditional_t<std::is_same_v<From, bool>, uint8_t, From>;
  const auto* from = static_cast<const Stored*>(in.data[0]);
  auto* to = static_cast<To*>(out);
  for (int64_t i = 0; i < count; ++i) {
    if constexpr (std::is_same_v<From, bool>) {
      // Not a comparison, which the compiler would not vectorise.
      to[i] = Convert<To>((int32_t{from[i]} + 255) >> 8);
    } else {
      to[i] = Convert<To>(from[i]);
    }
  }
}

}  // namespace

Loop FindCast(DType from, DType to, Target target) {
  if (from == to) return FindLoop(Op::kCopy, from, target);
  if (const Loop loop = FindVectorCast(from, to, target)) return loop;
  return VisitType<kPlainTypes, Loop>(from, [to]<typename From>() {
    return VisitType<kPlainTypes, Loop>(to, []<typename To>() -> Loop { return Run<To, From>; });
  });
}

}  // namespace shoal::simd
