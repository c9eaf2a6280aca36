// The elementwise functions that have a vector form. Their twins are in scalar_loops.cc.

#include <cmath>

#include "simd/dispatch.h"
#include "simd/op_traits.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/vector_loops.cc"
#include <hwy/foreach_target.h>

#include "simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shoal::simd::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128

Loop LoopFor(Op /*op*/, DType /*dtype*/) { return nullptr; }
Loop CastFor(DType /*from*/, DType /*to*/) { return nullptr; }

#else

using enum Op;

constexpr bool HasVectorForm(Op op, DType dtype) {
  const bool is_comparison = op >= kEqual && op <= kGreaterEqual;
  const bool is_extreme = op == kMaximum || op == kMinimum;
  const bool is_logical = op == kLogicalNot || op == kLogicalAnd || op == kLogicalOr;
  const bool moves_bits = op == kCopy || op == kSelect;
  const bool has_approximation =
      IsSlow(op) && op != kSin && op != kCos && (op < kFloorMod || op > kPow);
  if (IsBitwise(op)) return kUnsignedTypes.Has(dtype);
  switch (dtype) {
    case DType::kFloat32:
      return !is_logical && !moves_bits && (!IsSlow(op) || has_approximation);
    case DType::kFloat64:
      return !is_logical && !moves_bits && (!IsSlow(op) || (has_approximation && op != kErf));
    case DType::kInt32:
      return is_comparison || is_extreme || op == kMul;
    case DType::kInt64:
      return is_comparison || is_extreme;
    case DType::kBool:
      return is_logical;
    default:
      return op == kAdd || op == kSub || op == kCopy || (op == kSelect && SizeOf(dtype) >= 4);
  }
}

template <Op kOp, typename V>
HWY_INLINE auto Test(V x, V y) {
  constexpr bool kIsFloat = hwy::IsFloat<hn::TFromV<V>>();
  if constexpr (kOp == kIsFinite)
    return IsFinite(x);
  else if constexpr (kOp == kIsNan)
    return IsNaN(x);
  else if constexpr (kOp == kIsInf)
    return IsInf(x);
  else if constexpr (kOp == kEqual)
    return Eq(x, y);
  else if constexpr (kOp == kNotEqual)
    return Not(Eq(x, y));
  else if constexpr (kOp == kLess)
    return Lt(x, y);
  else if constexpr (kOp == kGreater)
    return Lt(y, x);
  else if constexpr (kOp == kGreaterEqual)
    return Test<kLessEqual>(y, x);
  else if constexpr (kIsFloat)
    return Le(x, y);
  else
    return Not(Lt(y, x));
}

template <Op kOp, typename D, typename V>
HWY_INLINE V ApplyToOne(D d, V x) {
  const V zero = Zero(d);
  const V one = Set(d, 1);
  if constexpr (kOp == kCopy) return x;
  if constexpr (kOp == kNeg) return Neg(x);
  if constexpr (kOp == kAbs) return Abs(x);
  if constexpr (kOp == kSign) {
    return IfThenElse(IsNaN(x), x, IfThenZeroElse(Eq(x, zero), CopySign(one, x)));
  }
  if constexpr (kOp == kSquare) return Mul(x, x);
  if constexpr (kOp == kSqrt) return Sqrt(x);
  if constexpr (kOp == kRsqrt) return Div(one, Sqrt(x));
  if constexpr (kOp == kReciprocal) return Div(one, x);
  if constexpr (kOp == kExp) return Exp(d, x);
  if constexpr (kOp == kExpm1) return Expm1(d, x);
  if constexpr (kOp == kLog) return Log(d, x);
  if constexpr (kOp == kLog1p) return Log1p(d, x);
  if constexpr (kOp == kTanh) return Tanh(d, x);
  if constexpr (kOp == kSigmoid) return Sigmoid(d, x);
  if constexpr (kOp == kSoftplus) return Softplus(d, x);
  if constexpr (kOp == kErf) return Erf(d, x);
  if constexpr (kOp == kFloor) return Floor(x);
  if constexpr (kOp == kCeil) return Ceil(x);
  if constexpr (kOp == kRound) return Round(x);
  if constexpr (kOp == kRelu) return IfThenZeroElse(Le(x, zero), x);
  if constexpr (kOp == kRelu6) return Least(IfThenZeroElse(Le(x, zero), x), Set(d, 6));
  if constexpr (kOp == kElu) return IfThenElse(Lt(x, zero), Expm1(d, x), x);
  if constexpr (kOp == kSelu) {
    return IfThenElse(Lt(x, zero), Mul(Set(d, kSeluDepth), Expm1(d, x)),
                      Mul(Set(d, kSeluScale), x));
  }
  if constexpr (kOp == kSoftsign) return Div(x, Add(one, Abs(x)));
  if constexpr (kOp == kInvert) return Not(x);
  if constexpr (kOp == kLogicalNot) return IfThenElseZero(Eq(x, zero), one);
}

template <Op kOp, typename D, typename V>
HWY_INLINE V ApplyToMany(D d, V x, V y, V z) {
  const V zero = Zero(d);
  const V one = Set(d, 1);
  if constexpr (kOp == kAdd) return Add(x, y);
  if constexpr (kOp == kSub) return Sub(x, y);
  if constexpr (kOp == kMul) return Mul(x, y);
  if constexpr (kOp == kDiv) return Div(x, y);
  if constexpr (kOp == kDivNoNan) return IfThenZeroElse(Eq(y, zero), Div(x, y));
  if constexpr (kOp == kFloorDiv) return Floor(Div(x, y));
  if constexpr (kOp == kMaximum) return Greatest(x, y);
  if constexpr (kOp == kMinimum) return Least(x, y);
  if constexpr (kOp == kSquaredDifference) return Mul(Sub(x, y), Sub(x, y));
  if constexpr (kOp == kLogicalAnd) return IfThenZeroElse(Eq(Min(x, y), zero), one);
  if constexpr (kOp == kLogicalOr) return IfThenZeroElse(Eq(Or(x, y), zero), one);
  if constexpr (kOp == kBitwiseAnd) return And(x, y);
  if constexpr (kOp == kBitwiseOr) return Or(x, y);
  if constexpr (kOp == kBitwiseXor) return Xor(x, y);
  if constexpr (kOp == kSqrtGrad) return IfThenZeroElse(Eq(y, zero), Div(Mul(Set(d, 0.5), y), x));
  if constexpr (kOp == kRsqrtGrad) {
    return IfThenZeroElse(Eq(y, zero), Mul(Mul(Set(d, -0.5), Mul(y, x)), Mul(x, x)));
  }
  if constexpr (kOp == kReciprocalGrad) return IfThenZeroElse(Eq(y, zero), Mul(Neg(y), Mul(x, x)));
  if constexpr (kOp == kTanhGrad) return Mul(y, Sub(one, Mul(x, x)));
  if constexpr (kOp == kSigmoidGrad) return Mul(y, Mul(x, Sub(one, x)));
  if constexpr (kOp == kReluGrad) return Mul(x, IfThenElseZero(Gt(y, zero), one));
  if constexpr (kOp == kRelu6Grad) {
    return Mul(x, IfThenElseZero(And(Gt(y, zero), Lt(y, Set(d, 6))), one));
  }
  if constexpr (kOp == kEluGrad) return IfThenElse(Lt(y, zero), Mul(Add(y, one), x), x);
  if constexpr (kOp == kSeluGrad) {
    return Mul(x, IfThenElse(Ge(y, zero), Set(d, kSeluScale), Add(y, Set(d, kSeluDepth))));
  }
  if constexpr (kOp == kSoftsignGrad) return Div(x, Mul(Add(one, Abs(y)), Add(one, Abs(y))));
  if constexpr (kOp == kSoftplusGrad) return Mul(x, Sigmoid(d, y));
  if constexpr (kOp == kLeakyRelu) return IfThenElse(Gt(x, zero), x, Mul(x, y));
  if constexpr (kOp == kLeakyReluGrad) return IfThenElse(Gt(y, zero), x, Mul(x, z));
  if constexpr (kOp == kSelect) return IfThenElse(Eq(x, zero), z, y);
}

template <typename D>
HWY_INLINE auto LoadOperand(D d, const Operands& in, int operand, int64_t index) {
  const auto* data = static_cast<const hn::TFromD<D>*>(in.data[operand]);
  return ((in.repeated >> operand) & 1U) != 0 ? Set(d, *data) : LoadU(d, data + index);
}

// Operand 0, a bool, widened to the unsigned lanes of D.
template <typename D>
HWY_INLINE auto LoadCondition(D d, const Operands& in, int64_t index) {
  const auto words =
      PromoteTo(hn::Rebind<uint32_t, D>(), LoadOperand(hn::Rebind<uint8_t, D>(), in, 0, index));
  if constexpr (sizeof(hn::TFromD<D>) == 4)
    return words;
  else
    return PromoteTo(d, words);
}

template <Op kOp>
struct Step {
  template <typename D>
  HWY_INLINE void operator()(D d, int64_t i) const {
    auto x = Zero(d);
    if constexpr (kOp == kSelect)
      x = LoadCondition(d, in, i);
    else
      x = LoadOperand(d, in, 0, i);
    const auto y = Arity(kOp) > 1 ? LoadOperand(d, in, 1, i) : x;
    const auto z = Arity(kOp) > 2 ? LoadOperand(d, in, 2, i) : x;
    if constexpr (IsPredicate(kOp)) {
      const hn::RebindToUnsigned<D> du;
      const hn::Rebind<uint8_t, D> bytes;
      const auto truth = And(BitCast(du, VecFromMask(d, Test<kOp>(x, y))), Set(du, 1));
      StoreU(TruncateTo(bytes, truth), bytes, static_cast<uint8_t*>(out) + i);
    } else if constexpr (Arity(kOp) == 1) {
      StoreU(ApplyToOne<kOp>(d, x), d, static_cast<hn::TFromD<D>*>(out) + i);
    } else {
      StoreU(ApplyToMany<kOp>(d, x, y, z), d, static_cast<hn::TFromD<D>*>(out) + i);
    }
  }

  void* out;
  Operands in;
};

template <Op kOp, typename T>
void Run(void* out, const Operands& in, int64_t count) {
  ForEachVector<T>(count, Step<kOp>{out, {{in.data[0], in.data[1], in.data[2]}, in.repeated}});
}

// Of floats, computed in doubles.
template <Op kOp>
struct SineStep {
  template <typename D>
  HWY_INLINE void operator()(D d, int64_t i) const {
    const hn::Rebind<float, D> floats;
    const auto x = PromoteTo(d, LoadOperand(floats, in, 0, i));
    StoreU(DemoteTo(floats, ShiftedSine(d, x, kOp == kSin ? 0 : 0.5)), floats, out + i);
    if (AllFalse(d, Gt(Abs(x), Set(d, kLargestAngle)))) return;
    std::array<double, MaxLanes(D())> angles;
    StoreU(x, d, angles.data());
    for (size_t lane = 0; lane < angles.size(); ++lane) {
      if (std::abs(angles[lane]) <= kLargestAngle) continue;
      out[i + lane] =
          static_cast<float>(kOp == kSin ? std::sin(angles[lane]) : std::cos(angles[lane]));
    }
  }

  float* out;
  Operands in;
};

template <Op kOp>
void RunSine(void* out, const Operands& in, int64_t count) {
  ForEachVector<double>(count, SineStep<kOp>{static_cast<float*>(out), in});
}

template <typename T>
struct VectorLoops {
  template <Op kOp>
  static constexpr Loop Get() {
    using Lane = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
    if constexpr (HasVectorForm(kOp, DTypeOf<T>())) return Run<kOp, Lane>;
    if constexpr (std::is_same_v<T, float> && (kOp == kSin || kOp == kCos)) return RunSine<kOp>;
    return nullptr;
  }
};

template <typename... Types>
Loop LoopAmong(Op op, DType dtype) {
  Loop loop = nullptr;
  ((loop =
        dtype == DTypeOf<Types>() ? kLoopTable<VectorLoops<Types>>[static_cast<size_t>(op)] : loop),
   ...);
  return loop;
}

Loop LoopFor(Op op, DType dtype) {
  return LoopAmong<float, double, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, bool>(
      op, dtype);
}

template <typename From, typename To>
struct ConversionStep {
  template <typename D>
  HWY_INLINE void operator()(D d, int64_t i) const {
    const hn::Rebind<hwy::float16_t, D> halves;
    if constexpr (std::is_same_v<To, float>) {
      StoreU(PromoteTo(d, LoadU(halves, from + i)), d, to + i);
    } else {
      StoreU(DemoteTo(halves, LoadU(d, from + i)), halves, to + i);
    }
  }

  const From* from;
  To* to;
};

template <typename From, typename To>
void Convert(void* out, const Operands& in, int64_t count) {
  ForEachVector<float>(
      count, ConversionStep<From, To>{static_cast<const From*>(in.data[0]), static_cast<To*>(out)});
}

Loop CastFor(DType from, DType to) {
  if (from == DType::kFloat16 && to == DType::kFloat32) return Convert<hwy::float16_t, float>;
  if (from == DType::kFloat32 && to == DType::kFloat16) return Convert<float, hwy::float16_t>;
  return nullptr;
}

#endif

}  // namespace
}  // namespace shoal::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shoal::simd {

Loop FindVectorLoop(Op op, DType dtype, Target target) {
  return SHOAL_FOR_TARGET(target, LoopFor)(op, dtype);
}

Loop FindVectorCast(DType from, DType to, Target target) {
  return SHOAL_FOR_TARGET(target, CastFor)(from, to);
}

}  // namespace shoal::simd
#endif
