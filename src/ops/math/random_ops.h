#pragma once

#include <cstdint>

#include "kernel/kernel.h"
#include "simd/philox.h"

// What the stateful and the stateless random ops share. Input 0 of each is the shape to draw.

namespace shoal {

enum class Distribution : uint8_t { kUniform, kNormal, kTruncatedNormal };

inline constexpr TypeSet kDrawnIntegerTypes = kIndexTypes | TypeSet{DType::kUInt32, DType::kUInt64};

// These set the output to values of the stream from `start` on.
void DrawFloats(KernelContext& context, simd::Philox start, Distribution distribution);
// The last two inputs are the bounds.
Status DrawIntegers(KernelContext& context, simd::Philox start);
// Integers from the whole range of their type.
void DrawBits(KernelContext& context, simd::Philox start);

Status ShapeOfDraw(ShapeContext& context, bool has_bounds);
int64_t DrawCost(const KernelContext& context);

}  // namespace shoal
