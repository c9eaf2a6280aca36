#pragma once

#include <optional>
#include <string_view>

#include "shoal/attrs.h"
#include "shoal/status.h"
#include "simd/elementwise.h"

namespace shoal {

// Fails if a function is not defined for one of these values of its second operand.
using DomainCheck = Status (*)(const void* elements, int64_t count);

struct PureFunction {
  simd::Op function;
  // Whether inputs of different shapes stretch to fit.
  bool broadcasts;
  // Null if no value can make it fail.
  DomainCheck check_domain = nullptr;
};

// The function that a node applies to its inputs, if that is all it does and its types are
// plain. Such a node may be fused with others.
std::optional<PureFunction> PureFunctionOf(std::string_view op, const Attrs& attrs);

// The scalar of type `dtype` nearest to `value`.
Tensor ScalarOfType(double value, DType dtype);

}  // namespace shoal
