#pragma once

#include "builder/autodiff/gradient_registry.h"

namespace shoal {

// Whether it is known that a tensor of shape `x` is not stretched when it meets one of `other`.
bool KeepsShape(const PartialShape& x, const PartialShape& other);

// Sums `grad` over the axes along which `x` was stretched when it met a tensor of shape `other`.
// It adds no node, or just one, where the shapes that are known settle which axes those are.
Output SummedToShapeOf(const Output& grad, const Output& x,
                       const PartialShape& other = PartialShape::Unknown());

// For each axis of `x`, whether it is among `axes`, a scalar or a vector.
Output AxisMask(const Output& x, const Output& axes);

// `reduced`, which is shaped like a reduction's output, with an axis of size 1 for each that was
// reduced.
Output WithAxesKept(const GradientContext& c, const Output& reduced);

// The complex conjugate; a real tensor itself.
Output Conjugate(const Output& x);

}  // namespace shoal
