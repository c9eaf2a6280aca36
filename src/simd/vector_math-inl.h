// Functions of vectors, compiled once for each target. They keep NaN, infinities, the sign of zero
// and denormals, which Highway's own approximations do not, and are within 3 ulp. Those that name
// V alone take any type; those that take a tag D take float or double.

#if defined(SHOAL_SIMD_VECTOR_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SHOAL_SIMD_VECTOR_MATH_INL_H_
#undef SHOAL_SIMD_VECTOR_MATH_INL_H_
#else
#define SHOAL_SIMD_VECTOR_MATH_INL_H_
#endif

#include <hwy/highway.h>

#include <array>
#include <cstdint>
#include <limits>
#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace shoal::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Calls body(tag, index) on whole vectors, then on one lane at a time. The same instructions serve
// both, so a result does not depend on its position.
template <typename T, typename Body>
HWY_INLINE void ForEachVector(int64_t count, const Body& body) {
  const hn::ScalableTag<T> whole;
  const auto lanes = static_cast<int64_t>(Lanes(whole));
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) body(whole, i);
  for (; i < count; ++i) body(hn::CappedTag<T, 1>(), i);
}

// The greater and the lesser, or NaN if either is.
template <typename V>
HWY_INLINE V Greatest(V x, V y) {
  if constexpr (!hwy::IsFloat<hn::TFromV<V>>())
    return Max(x, y);
  else
    return IfThenElse(Or(Lt(x, y), IsNaN(y)), y, x);
}
template <typename V>
HWY_INLINE V Least(V x, V y) {
  if constexpr (!hwy::IsFloat<hn::TFromV<V>>())
    return Min(x, y);
  else
    return IfThenElse(Or(Lt(y, x), IsNaN(y)), y, x);
}

template <typename T>
struct Format;

template <>
struct Format<float> {
  // ln 2 in two parts, the first so short that its product with an exponent is exact.
  static constexpr float kLn2High = 0.693359375F;
  static constexpr float kLn2Low = -2.12194440e-4F;
  // e^x is 0 below the first, nothing beside 1 below the second, and infinite above the third.
  static constexpr float kUnderflow = -105;
  static constexpr float kNegligible = -20;
  static constexpr float kOverflow = 89;
  static constexpr size_t kExpTerms = 6;
  static constexpr size_t kLogTerms = 4;
};

template <>
struct Format<double> {
  static constexpr double kLn2High = 0x1.62e42feep-1;
  static constexpr double kLn2Low = 0x1.a39ef35793c76p-33;
  static constexpr double kUnderflow = -746;
  static constexpr double kNegligible = -40;
  static constexpr double kOverflow = 710;
  static constexpr size_t kExpTerms = 12;
  static constexpr size_t kLogTerms = 10;
};

template <typename T>
inline constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;

// The polynomial whose coefficients these are, from the highest power down.
template <typename D, typename V, typename T, size_t kCount>
HWY_INLINE V Polynomial(D d, V x, const std::array<T, kCount>& coefficients) {
  V sum = Set(d, coefficients[0]);
#pragma GCC unroll 16
  for (size_t i = 1; i < kCount; ++i) sum = MulAdd(x, sum, Set(d, coefficients[i]));
  return sum;
}

// The series of (e^x - 1 - x) / x^2.
template <typename T>
inline constexpr auto kExpSeries = [] {
  std::array<T, Format<T>::kExpTerms> series = {};
  T factorial = 1;
  for (size_t i = 0; i < series.size(); ++i) {
    factorial *= static_cast<T>(i + 2);
    series[series.size() - 1 - i] = 1 / factorial;
  }
  return series;
}();

// The series in s^2 of (2 atanh(s) - 2s) / s^3.
template <typename T>
inline constexpr auto kLogSeries = [] {
  std::array<T, Format<T>::kLogTerms> series = {};
  for (size_t i = 0; i < series.size(); ++i)
    series[series.size() - 1 - i] = 2 / static_cast<T>(2 * i + 3);
  return series;
}();

// Splits x, which must be within the Format's bounds, as e^x = 2^power * (1 + result).
template <typename D, typename V, typename Integers, typename T = hn::TFromD<D>>
HWY_INLINE V SplitExp(D d, V x, Integers& power) {
  // Adding this rounds to an integer, and leaves that in the low bits.
  const V shift = Set(d, static_cast<T>(1.5) / std::numeric_limits<T>::epsilon());
  const hn::RebindToSigned<D> di;
  const V shifted = MulAdd(x, Set(d, std::numbers::log2e_v<T>), shift);
  power = Sub(BitCast(di, shifted), BitCast(di, shift));
  const V whole = Sub(shifted, shift);
  const V r = NegMulAdd(whole, Set(d, Format<T>::kLn2Low),
                        NegMulAdd(whole, Set(d, Format<T>::kLn2High), x));
  return MulAdd(Mul(r, r), Polynomial(d, r, kExpSeries<T>), r);
}

template <typename D, typename Integers, typename T = hn::TFromD<D>>
HWY_INLINE auto PowerOfTwo(D d, Integers power) {
  const auto bias = Set(hn::RebindToSigned<D>(), std::numeric_limits<T>::max_exponent - 1);
  return BitCast(d, hn::ShiftLeft<kFractionBits<T>>(Add(power, bias)));
}

// NaN passes through.
template <typename D, typename V>
HWY_INLINE V Within(D d, V x, hn::TFromD<D> low, hn::TFromD<D> high) {
  x = IfThenElse(Lt(x, Set(d, low)), Set(d, low), x);
  return IfThenElse(Gt(x, Set(d, high)), Set(d, high), x);
}

template <typename D, typename V, typename T = hn::TFromD<D>>
HWY_INLINE V Exp(D d, V x) {
  auto power = Zero(hn::RebindToSigned<D>());
  const V bounded = Within(d, x, Format<T>::kUnderflow, Format<T>::kOverflow);
  const V fraction = Add(SplitExp(d, bounded, power), Set(d, 1));
  // Scaling in two steps reaches the denormals and infinity.
  const auto half = hn::ShiftRight<1>(power);
  return Mul(Mul(fraction, PowerOfTwo(d, half)), PowerOfTwo(d, Sub(power, half)));
}

template <typename D, typename V, typename T = hn::TFromD<D>>
HWY_INLINE V Expm1(D d, V x) {
  const hn::RebindToSigned<D> di;
  auto power = Zero(di);
  const V rest = SplitExp(d, Within(d, x, Format<T>::kNegligible, Format<T>::kOverflow), power);
  // The highest power of two is out of range, so this computes half of the result.
  const V scale = PowerOfTwo(d, Sub(power, Set(di, 1)));
  const V half = MulAdd(scale, rest, Sub(scale, Set(d, 0.5F)));
  return CopySign(IfThenElse(RebindMask(d, Eq(power, Zero(di))), rest, Add(half, half)), x);
}

template <typename D, typename V, typename T = hn::TFromD<D>>
HWY_INLINE V Log(D d, V x) {
  using Limits = std::numeric_limits<T>;
  constexpr int kBits = kFractionBits<T>;
  const hn::RebindToSigned<D> di;
  const auto is_denormal = Lt(x, Set(d, Limits::min()));
  const auto bits = BitCast(di, IfThenElse(is_denormal, Mul(x, Set(d, 1 / Limits::epsilon())), x));
  // x = 2^power * (1 + f), with 1 + f between the roots of 1/2 and of 2.
  const auto least = BitCast(di, Set(d, std::numbers::sqrt2_v<T> / 2));
  const auto exponent = hn::ShiftRight<kBits>(Sub(bits, least));
  const V power = Sub(ConvertTo(d, exponent), IfThenElseZero(is_denormal, Set(d, kBits)));
  const V f = Sub(BitCast(d, Sub(bits, hn::ShiftLeft<kBits>(exponent))), Set(d, 1));
  // ln(1 + f) = 2 atanh(s) = 2s + s * series, and 2s = f - s * f.
  const V s = Div(f, Add(f, Set(d, 2)));
  const V z = Mul(s, s);
  const V series = Mul(z, Polynomial(d, z, kLogSeries<T>));
  V result = MulAdd(power, Set(d, Format<T>::kLn2Low), NegMulAdd(s, Sub(f, series), f));
  result = MulAdd(power, Set(d, Format<T>::kLn2High), result);
  result = IfThenElse(Lt(x, Set(d, Limits::infinity())), result, x);
  result = IfThenElse(Lt(x, Zero(d)), Set(d, Limits::quiet_NaN()), result);
  return IfThenElse(Eq(x, Zero(d)), Set(d, -Limits::infinity()), result);
}

template <typename D, typename V>
HWY_INLINE V Log1p(D d, V x) {
  const V one = Set(d, 1);
  const V sum = Add(x, one);
  const V log = Log(d, sum);
  // What the sum rounded away, times the slope there.
  const V correction = Div(Sub(x, Sub(sum, one)), sum);
  return IfThenElse(Eq(sum, one), x, Add(log, IfThenElseZero(IsFinite(log), correction)));
}

template <typename D, typename V>
HWY_INLINE V Tanh(D d, V x) {
  const V growth = Expm1(d, Within(d, Add(Abs(x), Abs(x)), 0, -Format<hn::TFromD<D>>::kNegligible));
  return CopySign(Div(growth, Add(growth, Set(d, 2))), x);
}

template <typename D, typename V>
HWY_INLINE V Sigmoid(D d, V x) {
  const V one = Set(d, 1);
  const V small = Exp(d, Neg(Abs(x)));
  return Div(IfThenElse(Lt(x, Zero(d)), small, one), Add(one, small));
}

template <typename D, typename V>
HWY_INLINE V Softplus(D d, V x) {
  return Add(IfThenElseZero(Gt(x, Zero(d)), x), Log1p(d, Exp(d, Neg(Abs(x)))));
}

// For float only. The polynomials are minimax fits: of erf(x) / x - 1 in x^2 up to 1, and of
// ln(1 - erf(x)) in x - 1 from there to 4, where erf rounds to 1.
template <typename D, typename V>
HWY_INLINE V Erf(D d, V x) {
  static constexpr std::array kNear = {7.853774e-05F, -0.0008010169F, 0.005188325F, -0.026853811F,
                                       0.112835854F,  -0.37612626F,   0.12837917F};
  static constexpr std::array kFar = {0.0001542335F, -0.0017136252F, 0.009749352F, -0.041424558F,
                                      -0.84313536F,  -2.6389656F,    -1.8496056F};
  const V one = Set(d, 1);
  const V size = Within(d, Abs(x), 0, 4);
  const V near = MulAdd(size, Polynomial(d, Mul(size, size), kNear), size);
  const V far = Sub(one, Exp(d, Polynomial(d, Sub(size, one), kFar)));
  return CopySign(IfThenElse(Gt(size, one), far, near), x);
}

// The series in x^2 of sin(x) / x, as far as a float needs it up to pi / 2.
inline constexpr auto kSineSeries = [] {
  std::array<double, 7> series = {};
  double term = 1;
  for (size_t i = 0; i < series.size(); ++i) {
    series[series.size() - 1 - i] = term;
    term /= -static_cast<double>((2 * i + 2) * (2 * i + 3));
  }
  return series;
}();

inline constexpr double kLargestAngle = 1e9;

// sin(x + phase * pi), for x up to kLargestAngle. It takes doubles, but is only as good as a float.
template <typename D, typename V>
HWY_INLINE V ShiftedSine(D d, V x, double phase) {
  constexpr double kRestOfPi = 0x1.1a62633145c07p-53;
  // Adding this rounds to an integer, and leaves that in the low bits.
  const V shift = Set(d, 0x1.8p52);
  const V shifted = Add(MulAdd(x, Set(d, std::numbers::inv_pi), Set(d, phase)), shift);
  const V half_turns = Sub(Sub(shifted, shift), Set(d, phase));
  const V r =
      NegMulAdd(half_turns, Set(d, kRestOfPi), NegMulAdd(half_turns, Set(d, std::numbers::pi), x));
  const V sign = BitCast(d, hn::ShiftLeft<63>(BitCast(hn::RebindToUnsigned<D>(), shifted)));
  return Xor(Mul(r, Polynomial(d, Mul(r, r), kSineSeries)), sign);
}

}  // namespace shoal::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
