#pragma once

#include <optional>

#include "shoal/attrs.h"
#include "shoal/tensor.h"
#include "simd/matmul.h"

// Conv2D, for the ops that do more to its result. `attrs` are those of a Conv2D node.

namespace shoal {

// The shape of the result; empty if the operands do not fit, or have their channels first.
std::optional<Shape> ChannelsLastConvolutionShape(const Attrs& attrs, const Tensor& images,
                                                  const Tensor& filter);

// For operands that have such a shape, of which neither the filter nor the result is empty. The
// epilogue has no gate.
Tensor Convolve(const Attrs& attrs, const Tensor& images, const Tensor& filter,
                const simd::Epilogue& epilogue);

}  // namespace shoal
