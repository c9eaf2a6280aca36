#pragma once

#include "shoal/graph.h"

namespace shoal {

// Sums `grad` over the axes along which `x` was stretched when it met a tensor of shape `other`.
// It adds no node, or just one, where the shapes that are known settle which axes those are.
Output SummedToShapeOf(const Output& grad, const Output& x,
                       const PartialShape& other = PartialShape::Unknown());

// The complex conjugate; a real tensor itself.
Output Conjugate(const Output& x);

}  // namespace shoal
