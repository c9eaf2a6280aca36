#pragma once

#include <cstdint>

#include "shoal/dtype.h"
#include "simd/target.h"

namespace shoal::simd {

// A function of one element of each operand. The names are those of the graph's ops.
enum class Op : uint8_t {
  // Of x.
  kCopy,
  kNeg,
  kAbs,
  kSign,
  kSquare,
  kSqrt,
  kRsqrt,
  kReciprocal,
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kSin,
  kCos,
  kTanh,
  kSigmoid,
  kSoftplus,
  kErf,
  kFloor,
  kCeil,
  kRound,
  kRelu,
  kRelu6,
  kElu,
  kSelu,
  kSoftsign,
  kIsFinite,
  kIsNan,
  kIsInf,
  kLogicalNot,
  kInvert,
  // Of x and y. Integers wrap around, and an integer division by zero gives 0.
  kAdd,
  kSub,
  kMul,
  kDiv,
  kDivNoNan,
  kFloorDiv,
  kFloorMod,
  kTruncateDiv,
  kTruncateMod,
  kPow,
  kMaximum,
  kMinimum,
  kSquaredDifference,
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kGreater,
  kGreaterEqual,
  kLogicalAnd,
  kLogicalOr,
  kBitwiseAnd,
  kBitwiseOr,
  kBitwiseXor,
  // Of a function's result and that result's gradient.
  kSqrtGrad,
  kRsqrtGrad,
  kReciprocalGrad,
  kTanhGrad,
  kSigmoidGrad,
  // Of a gradient and the activation's input (for kEluGrad and kSeluGrad, its output).
  kReluGrad,
  kRelu6Grad,
  kEluGrad,
  kSeluGrad,
  kSoftsignGrad,
  kSoftplusGrad,
  // Of x and alpha; of a gradient, x and alpha.
  kLeakyRelu,
  kLeakyReluGrad,
  // Of a bool, the element for true and the element for false.
  kSelect,
};

inline constexpr int kMaxOperands = 3;

struct Operands {
  const void* data[kMaxOperands] = {};
  // Bit i is set if operand i is one element that stands for all.
  unsigned repeated = 0;
};

// Writes `count` results, on this thread. `out` may be the very array of an operand whose elements
// have its size, and must not overlap one in any other way. An element's result does not depend on
// its position or on any alignment.
using Loop = void (*)(void* out, const Operands& in, int64_t count);

// Null if `op` is not defined for operands of type `dtype`.
Loop FindLoop(Op op, DType dtype, Target target = BestTarget());

// The conversion between any two plain types. Integers wrap around. A float that an integer type
// cannot hold gives the nearest value that it can, and NaN gives 0. The operand is not repeated.
Loop FindCast(DType from, DType to, Target target = BestTarget());

// Bytes of output that make about one grain of ParallelFor for a loop that memory bounds.
inline constexpr int64_t kGrainBytes = 128 << 10;

}  // namespace shoal::simd
