#pragma once

#include <bitset>

#include "shoal/tensor.h"
#include "simd/elementwise.h"

namespace shoal {

using AxisSet = std::bitset<kMaxRank>;

// Combines the elements along `axes` with kAdd, kMul, kMaximum, kMinimum, kLogicalAnd or
// kLogicalOr, into a tensor of shape `result`, which must have the size of the other axes.
Tensor ReduceAxes(simd::Op op, Tensor x, const AxisSet& axes, const Shape& result);

}  // namespace shoal
