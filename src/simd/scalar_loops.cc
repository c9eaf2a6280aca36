// Every elementwise function in plain C++: for the types and the CPUs that have no vector loop.

#include <algorithm>
#include <cmath>
#include <complex>
#include <type_traits>

#include "simd/op_traits.h"
#include "tensor/visit.h"

namespace shoal::simd {
namespace {

using enum Op;

// A bool from outside may be any byte.
struct Truth {
  uint8_t byte;
};

template <typename T>
T IntegerPower(T base, T exponent) {
  std::make_unsigned_t<T> result = 1;
  for (auto factor = static_cast<decltype(result)>(base); exponent > 0; exponent /= 2) {
    if (exponent % 2 != 0) result *= factor;
    factor *= factor;
  }
  return static_cast<T>(result);
}

template <Op kOp, typename T>
T DivideIntegers(T x, T y) {
  constexpr bool kIsRemainder = kOp == kFloorMod || kOp == kTruncateMod;
  if (y == 0) return 0;
  if constexpr (sizeof(T) == 8) {
    // Ids are usually small, and many CPUs divide 32 bits several times as fast.
    if (static_cast<uint64_t>(x | y) >> 32 == 0) return DivideIntegers<kOp, uint32_t>(x, y);
  }
  if constexpr (std::is_signed_v<T>) {
    // The lowest value divided by -1 would trap.
    if (y == -1) return kIsRemainder ? 0 : static_cast<T>(-static_cast<std::make_unsigned_t<T>>(x));
    if ((kOp == kFloorDiv || kOp == kFloorMod) && x % y != 0 && (x < 0) != (y < 0)) {
      return kIsRemainder ? x % y + y : x / y - 1;
    }
  }
  return kIsRemainder ? x % y : x / y;
}

template <Op kOp, typename T>
bool Test(T x, T y) {
  if constexpr (kOp == kIsFinite) return std::isfinite(x);
  if constexpr (kOp == kIsNan) return std::isnan(x);
  if constexpr (kOp == kIsInf) return std::isinf(x);
  if constexpr (kOp == kEqual) return x == y;
  if constexpr (kOp == kNotEqual) return x != y;
  if constexpr (kOp == kLess) return x < y;
  if constexpr (kOp == kLessEqual) return x <= y;
  if constexpr (kOp == kGreater) return x > y;
  if constexpr (kOp == kGreaterEqual) return x >= y;
}

// What integers and floats do alike.
template <Op kOp, typename T>
T ApplyOrdered(T x, T y) {
  if constexpr (kOp == kSign) return x > 0 ? T{1} : x == 0 ? T{0} : std::isnan(x) ? x : T(-1);
  if constexpr (kOp == kRelu) return x <= 0 ? T{0} : x;
  if constexpr (kOp == kRelu6) return x <= 0 ? T{0} : x > 6 ? T{6} : x;
  if constexpr (kOp == kMaximum) return x < y || std::isnan(y) ? y : x;
  if constexpr (kOp == kMinimum) return y < x || std::isnan(y) ? y : x;
  if constexpr (kOp == kReluGrad) return x * static_cast<T>(y > 0);
  if constexpr (kOp == kRelu6Grad) return x * static_cast<T>(y > 0 && y < 6);
}

template <Op kOp, typename T>
T ApplyToIntegers(T x, T y) {
  using Bits = std::make_unsigned_t<T>;
  const auto a = static_cast<Bits>(x);
  const auto b = static_cast<Bits>(y);
  if constexpr (kOp == kNeg)
    return -a;
  else if constexpr (kOp == kAbs)
    return x > 0 || std::is_unsigned_v<T> ? a : -a;
  else if constexpr (kOp == kSquare)
    return a * a;
  else if constexpr (kOp == kRound)
    return x;
  else if constexpr (kOp == kAdd)
    return a + b;
  else if constexpr (kOp == kSub)
    return a - b;
  else if constexpr (kOp == kMul)
    return a * b;
  else if constexpr (kOp == kInvert)
    return ~a;
  else if constexpr (kOp == kBitwiseAnd)
    return a & b;
  else if constexpr (kOp == kBitwiseOr)
    return a | b;
  else if constexpr (kOp == kBitwiseXor)
    return a ^ b;
  else if constexpr (kOp == kSquaredDifference)
    return (a - b) * (a - b);
  else if constexpr (kOp == kPow)
    return IntegerPower(x, y);
  else if constexpr (kOp >= kDiv && kOp <= kTruncateMod)
    return DivideIntegers<kOp>(x, y);
  else
    return ApplyOrdered<kOp>(x, y);
}

template <typename T>
T Conjugate(T x) {
  if constexpr (std::is_same_v<T, Complex64>) return std::conj(x);
  return x;
}

template <typename T>
T Power(T x, T y) {
  // These are common, and products round as well as the far slower pow does.
  if constexpr (std::is_floating_point_v<T>) {
    if (y == 2) return x * x;
  }
  if constexpr (std::is_same_v<T, float>) {
    if (y == 3) return static_cast<float>(double{x} * x * x);
  }
  return y == T{0} ? T{1} : std::pow(x, y);
}

// What real and complex floats do alike.
template <Op kOp, typename T>
T ApplyAnalytic(T x, T y) {
  const T one = 1;
  const T half = 0.5;
  if constexpr (kOp == kNeg) return -x;
  if constexpr (kOp == kSquare) return x * x;
  if constexpr (kOp == kSqrt) return std::sqrt(x);
  if constexpr (kOp == kRsqrt) return one / std::sqrt(x);
  if constexpr (kOp == kReciprocal) return one / x;
  if constexpr (kOp == kExp) return std::exp(x);
  if constexpr (kOp == kLog) return std::log(x);
  if constexpr (kOp == kSin) return std::sin(x);
  if constexpr (kOp == kCos) return std::cos(x);
  if constexpr (kOp == kTanh) return std::tanh(x);
  if constexpr (kOp == kAdd) return x + y;
  if constexpr (kOp == kSub) return x - y;
  if constexpr (kOp == kMul) return x * y;
  if constexpr (kOp == kDiv) return x / y;
  if constexpr (kOp == kDivNoNan) return y == T{0} ? T{0} : x / y;
  if constexpr (kOp == kPow) return Power(x, y);
  if constexpr (kOp == kSquaredDifference) return Conjugate(x - y) * (x - y);
  if constexpr (kOp == kTanhGrad) return y * (one - x * x);
  if constexpr (kOp == kSigmoidGrad) return y * (x * (one - x));
  // No gradient stays none, even where the slope is infinite.
  if (y == T{0}) return T{0};
  x = Conjugate(x);
  if constexpr (kOp == kSqrtGrad) return half * y / x;
  if constexpr (kOp == kRsqrtGrad) return -half * (y * x) * (x * x);
  if constexpr (kOp == kReciprocalGrad) return -y * (x * x);
}

template <Op kOp>
Complex64 ApplyToComplex(Complex64 x, Complex64 y) {
  // Double precision absorbs the cancellation near 0.
  const std::complex<double> wide = x;
  if constexpr (kOp == kSign)
    return x == Complex64() ? x : x / std::abs(x);
  else if constexpr (kOp == kExpm1)
    return Complex64(std::exp(wide) - 1.0);
  else if constexpr (kOp == kLog1p)
    return Complex64(std::log(wide + 1.0));
  else if constexpr (kOp == kSigmoid)
    return Complex64(1.0 / (1.0 + std::exp(-wide)));
  else
    return ApplyAnalytic<kOp>(x, y);
}

template <typename T>
T Sigmoid(T x) {
  const T small = std::exp(-std::abs(x));
  return (x < 0 ? small : T{1}) / (1 + small);
}

template <typename T>
T FloorMod(T x, T y) {
  const T rest = std::fmod(x, y);
  return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

template <Op kOp, typename T>
T ApplyToFloats(T x, T y, T z) {
  if constexpr (kOp == kAbs)
    return std::abs(x);
  else if constexpr (kOp == kExpm1)
    return std::expm1(x);
  else if constexpr (kOp == kLog1p)
    return std::log1p(x);
  else if constexpr (kOp == kSigmoid)
    return Sigmoid(x);
  else if constexpr (kOp == kSoftplus)
    return (x > 0 ? x : 0) + std::log1p(std::exp(-std::abs(x)));
  else if constexpr (kOp == kErf)
    return std::erf(x);
  else if constexpr (kOp == kFloor)
    return std::floor(x);
  else if constexpr (kOp == kCeil)
    return std::ceil(x);
  else if constexpr (kOp == kRound)
    return std::nearbyint(x);
  else if constexpr (kOp == kElu)
    return x < 0 ? std::expm1(x) : x;
  else if constexpr (kOp == kSelu)
    return x < 0 ? T{kSeluDepth} * std::expm1(x) : T{kSeluScale} * x;
  else if constexpr (kOp == kSoftsign)
    return x / (1 + std::abs(x));
  else if constexpr (kOp == kFloorDiv)
    return std::floor(x / y);
  else if constexpr (kOp == kFloorMod)
    return FloorMod(x, y);
  else if constexpr (kOp == kTruncateDiv)
    return std::trunc(x / y);
  else if constexpr (kOp == kTruncateMod)
    return std::fmod(x, y);
  else if constexpr (kOp == kEluGrad)
    return y < 0 ? (y + 1) * x : x;
  else if constexpr (kOp == kSeluGrad)
    return x * (y >= 0 ? T{kSeluScale} : y + T{kSeluDepth});
  else if constexpr (kOp == kSoftsignGrad)
    return x / ((1 + std::abs(y)) * (1 + std::abs(y)));
  else if constexpr (kOp == kSoftplusGrad)
    return x * Sigmoid(y);
  else if constexpr (kOp == kLeakyRelu)
    return x > 0 ? x : x * y;
  else if constexpr (kOp == kLeakyReluGrad)
    return y > 0 ? x : x * z;
  else if constexpr (TypesOf(kOp).Has(DType::kComplex64) && kOp != kSign)
    return ApplyAnalytic<kOp>(x, y);
  else
    return ApplyOrdered<kOp>(x, y);
}

template <Op kOp>
bool ApplyToBools(bool x, bool y) {
  if constexpr (kOp == kLogicalNot)
    return !x;
  else if constexpr (kOp == kLogicalAnd)
    return x && y;
  else if constexpr (kOp == kLogicalOr)
    return x || y;
  else
    return Test<kOp>(x, y);
}

template <Op kOp, typename X, typename T>
auto Apply(X x, T y, T z) {
  if constexpr (kOp == kCopy)
    return x;
  else if constexpr (kOp == kSelect)
    return x.byte != 0 ? y : z;
  else if constexpr (std::is_same_v<T, Truth>)
    return ApplyToBools<kOp>(x.byte != 0, y.byte != 0);
  else if constexpr (IsPredicate(kOp))
    return Test<kOp>(x, y);
  else if constexpr (std::is_integral_v<T>)
    return ApplyToIntegers<kOp>(x, y);
  else if constexpr (std::is_floating_point_v<T>)
    return ApplyToFloats<kOp>(x, y, z);
  else
    return ApplyToComplex<kOp>(x, y);
}

template <typename T>
T OperandAt(const Operands& in, int operand, int64_t index) {
  return static_cast<const T*>(in.data[operand])[((in.repeated >> operand) & 1U) != 0 ? 0 : index];
}

// A loop of its own, so that the compiler can make vectors of it.
template <int kExponent, typename T>
void RaiseAll(void* out, const Operands& in, int64_t count) {
  const auto* bases = static_cast<const T*>(in.data[0]);
  std::transform(bases, bases + count, static_cast<T*>(out),
                 [](T base) { return Power(base, T{kExponent}); });
}

template <Op kOp, typename T>
void Run(void* out, const Operands& operands, int64_t count) {
  using X = std::conditional_t<kOp == kSelect, Truth, T>;
  const Operands in = operands;
  if constexpr (kOp == kPow && std::is_floating_point_v<T>) {
    const bool has_one_exponent = in.repeated == 0b10;
    if (has_one_exponent && OperandAt<T>(in, 1, 0) == 2) return RaiseAll<2, T>(out, in, count);
    if (has_one_exponent && OperandAt<T>(in, 1, 0) == 3) return RaiseAll<3, T>(out, in, count);
  }
  for (int64_t i = 0; i < count; ++i) {
    auto result = Apply<kOp>(OperandAt<X>(in, 0, i), Arity(kOp) > 1 ? OperandAt<T>(in, 1, i) : T{},
                             Arity(kOp) > 2 ? OperandAt<T>(in, 2, i) : T{});
    static_cast<decltype(result)*>(out)[i] = result;
  }
}

template <typename T>
struct ScalarLoops {
  template <Op kOp>
  static constexpr Loop Get() {
    constexpr DType kType = DTypeOf<T>();
    constexpr bool kIsUnsigned = kUnsignedTypes.Has(kType);
    constexpr bool kMovesBits = kOp == kCopy || kOp == kSelect;
    if constexpr (kMovesBits ? kIsUnsigned
                             : TypesOf(kOp).Has(kType) && WideTypeOf(kType) == kType) {
      return Run<kOp, std::conditional_t<kType == DType::kBool, Truth, T>>;
    }
    return nullptr;
  }
};

}  // namespace

Loop FindScalarLoop(Op op, DType dtype) {
  return VisitType<kPlainTypes, Loop>(
      dtype, [op]<typename T>() { return kLoopTable<ScalarLoops<T>>[static_cast<size_t>(op)]; });
}

}  // namespace shoal::simd
