#pragma once

#include <cstdint>

#include "shoal/dtype.h"
#include "simd/target.h"

namespace shoal::simd {

// A rectangle of an image's pixels. Offsets count elements, and a pixel's channels lie together.
struct PixelWindow {
  int64_t first;
  int64_t height;
  int64_t width;
  int64_t row_stride;
  int64_t channels;
};

// For each channel, finds the window's first greatest pixel of `images`, or its last NaN. Then it
// adds that channel of the one pixel `from` to that pixel of `to` or, going forward, sets that
// channel of the one pixel `to` to that pixel of `from`.
using GreatestMover = void (*)(const PixelWindow& window, const void* images, const void* from,
                               void* to);

enum class PoolDirection : uint8_t { kBackward, kForward };

// For float32 or float64.
GreatestMover FindGreatestMover(DType dtype, PoolDirection direction, Target target = BestTarget());

}  // namespace shoal::simd
