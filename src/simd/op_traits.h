#pragma once

#include <array>
#include <utility>

#include "simd/elementwise.h"
#include "tensor/type_set.h"

namespace shoal::simd {

inline constexpr size_t kNumOps = static_cast<size_t>(Op::kSelect) + 1;

constexpr int Arity(Op op) {
  if (op < Op::kAdd) return 1;
  return op < Op::kLeakyReluGrad ? 2 : 3;
}

// Whether the result is a bool, whatever the operands are.
constexpr bool IsPredicate(Op op) {
  return (op >= Op::kIsFinite && op <= Op::kIsInf) || (op >= Op::kEqual && op <= Op::kGreaterEqual);
}

// Whether an element takes several times as long to compute as to move.
constexpr bool IsSlow(Op op) {
  return (op >= Op::kExp && op <= Op::kErf) || op == Op::kElu || op == Op::kSelu ||
         op == Op::kSoftplusGrad || (op >= Op::kFloorMod && op <= Op::kPow);
}

constexpr bool IsBitwise(Op op) {
  return op == Op::kInvert || (op >= Op::kBitwiseAnd && op <= Op::kBitwiseXor);
}

// The operand types for which FindLoop has a loop.
constexpr TypeSet TypesOf(Op op) {
  using enum Op;
  if (IsBitwise(op)) return kIntegerTypes;
  switch (op) {
    case kCopy:
    case kSelect:
    case kEqual:
    case kNotEqual:
      return kPlainTypes;
    case kLogicalNot:
    case kLogicalAnd:
    case kLogicalOr:
      return {DType::kBool};
    case kNeg:
    case kSign:
    case kSquare:
    case kAdd:
    case kSub:
    case kMul:
    case kDiv:
    case kPow:
    case kSquaredDifference:
      return kNumberTypes;
    case kAbs:
    case kRound:
    case kRelu:
    case kRelu6:
    case kFloorDiv:
    case kFloorMod:
    case kTruncateDiv:
    case kTruncateMod:
    case kMaximum:
    case kMinimum:
    case kLess:
    case kLessEqual:
    case kGreater:
    case kGreaterEqual:
    case kReluGrad:
    case kRelu6Grad:
      return kRealTypes;
    case kDivNoNan:
      return kFloatTypes | kComplexTypes;
    default: {
      const bool is_analytic =
          (op >= kSqrt && op <= kSigmoid) || (op >= kSqrtGrad && op <= kSigmoidGrad);
      return is_analytic ? kFloatTypes | kComplexTypes : kFloatTypes;
    }
  }
}

// Selu is kSeluScale * x above 0, and kSeluDepth * (exp(x) - 1) below.
inline constexpr double kSeluScale = 1.0507009873554805;
inline constexpr double kSeluDepth = 1.7580993408473769;

// Loops by Op, for one element type.
using LoopTable = std::array<Loop, kNumOps>;

// The table whose entries are `Loops::Get<op>()`.
template <typename Loops>
constexpr LoopTable kLoopTable = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
  return LoopTable{Loops::template Get<static_cast<Op>(kIndex)>()...};
}
(std::make_index_sequence<kNumOps>());

// The two sources behind FindLoop and FindCast. Each gives null for what it does not have.
Loop FindVectorLoop(Op op, DType dtype, Target target);
Loop FindScalarLoop(Op op, DType dtype);
Loop FindVectorCast(DType from, DType to, Target target);

// The type in which arithmetic on `dtype` is done.
constexpr DType WideTypeOf(DType dtype) {
  if (dtype == DType::kBool || !IsPlain(dtype) || SizeOf(dtype) >= 4) return dtype;
  return IsFloating(dtype) ? DType::kFloat32 : DType::kInt32;
}

}  // namespace shoal::simd
