// Functions of vectors, compiled once for each target. They keep NaN, infinities, the sign of zero
// and denormals, which Highway's own approximations do not, and are within 3 ulp. Those that name
// V alone take any type; those that take a tag D take float.

#if defined(SHOAL_SIMD_VECTOR_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SHOAL_SIMD_VECTOR_MATH_INL_H_
#undef SHOAL_SIMD_VECTOR_MATH_INL_H_
#else
#define SHOAL_SIMD_VECTOR_MATH_INL_H_
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <limits>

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

// ln 2 in two parts, the first so short that its product with an exponent is exact.
inline constexpr float kLn2High = 0.693359375F;
inline constexpr float kLn2Low = -2.12194440e-4F;

// Splits x, which must be within ±128, as e^x = 2^power * (1 + result).
template <typename D, typename V, typename Integers>
HWY_INLINE V SplitExp(D d, V x, Integers& power) {
  // Adding 1.5 * 2^23 rounds to an integer, and leaves that in the low bits.
  const hn::RebindToSigned<D> di;
  const V shift = Set(d, 12582912.0F);
  const V shifted = MulAdd(x, Set(d, 1.44269504F), shift);
  power = Sub(BitCast(di, shifted), BitCast(di, shift));
  const V whole = Sub(shifted, shift);
  const V r = NegMulAdd(whole, Set(d, kLn2Low), NegMulAdd(whole, Set(d, kLn2High), x));
  V series = MulAdd(r, Set(d, 1.0F / 5040), Set(d, 1.0F / 720));
  series = MulAdd(r, series, Set(d, 1.0F / 120));
  series = MulAdd(r, series, Set(d, 1.0F / 24));
  series = MulAdd(r, series, Set(d, 1.0F / 6));
  series = MulAdd(r, series, Set(d, 0.5F));
  return MulAdd(Mul(r, r), series, r);
}

template <typename D, typename Integers>
HWY_INLINE auto PowerOfTwo(D d, Integers power) {
  return BitCast(d, hn::ShiftLeft<23>(Add(power, Set(hn::RebindToSigned<D>(), 127))));
}

// NaN passes through.
template <typename D, typename V>
HWY_INLINE V Within(D d, V x, float low, float high) {
  x = IfThenElse(Lt(x, Set(d, low)), Set(d, low), x);
  return IfThenElse(Gt(x, Set(d, high)), Set(d, high), x);
}

template <typename D, typename V>
HWY_INLINE V Exp(D d, V x) {
  auto power = Zero(hn::RebindToSigned<D>());
  const V fraction = Add(SplitExp(d, Within(d, x, -105, 89), power), Set(d, 1));
  // Scaling in two steps reaches the denormals and infinity.
  const auto half = hn::ShiftRight<1>(power);
  return Mul(Mul(fraction, PowerOfTwo(d, half)), PowerOfTwo(d, Sub(power, half)));
}

template <typename D, typename V>
HWY_INLINE V Expm1(D d, V x) {
  const hn::RebindToSigned<D> di;
  auto power = Zero(di);
  const V rest = SplitExp(d, Within(d, x, -20, 89), power);
  // 2^128 is no float, so this computes half of the result.
  const V scale = PowerOfTwo(d, Sub(power, Set(di, 1)));
  const V half = MulAdd(scale, rest, Sub(scale, Set(d, 0.5F)));
  return CopySign(IfThenElse(RebindMask(d, Eq(power, Zero(di))), rest, Add(half, half)), x);
}

template <typename D, typename V>
HWY_INLINE V Log(D d, V x) {
  using Limits = std::numeric_limits<float>;
  const hn::RebindToSigned<D> di;
  const auto is_denormal = Lt(x, Set(d, Limits::min()));
  const auto bits = BitCast(di, IfThenElse(is_denormal, Mul(x, Set(d, 8388608.0F)), x));
  // x = 2^power * (1 + f), with 1 + f between the roots of 1/2 and of 2.
  const auto exponent = hn::ShiftRight<23>(Sub(bits, Set(di, 0x3f3504f3)));
  const V power = Sub(ConvertTo(d, exponent), IfThenElseZero(is_denormal, Set(d, 23)));
  const V f = Sub(BitCast(d, Sub(bits, hn::ShiftLeft<23>(exponent))), Set(d, 1));
  // ln(1 + f) = 2 atanh(s) = 2s + s * series, and 2s = f - s * f.
  const V s = Div(f, Add(f, Set(d, 2)));
  const V z = Mul(s, s);
  V series = MulAdd(z, Set(d, 2.0F / 9), Set(d, 2.0F / 7));
  series = MulAdd(z, series, Set(d, 2.0F / 5));
  series = Mul(z, MulAdd(z, series, Set(d, 2.0F / 3)));
  V result = NegMulAdd(s, Sub(f, series), f);
  result = MulAdd(power, Set(d, kLn2High), MulAdd(power, Set(d, kLn2Low), result));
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
  const V growth = Expm1(d, Within(d, Add(Abs(x), Abs(x)), 0, 20));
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

}  // namespace shoal::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
