#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>

#include "shoal/tensor.h"
#include "simd/matmul.h"

// Convolutions and mean pools by oneDNN's direct kernels, on all cores; how many there are does not
// affect the result. Images have their channels last, and no operand or result is empty.
//
// Each function gives a tensor that holds nothing unless the type is float32 and oneDNN has such a
// kernel for the shape on this processor. Max pools are not here, because oneDNN's drop NaNs.
namespace shoal::simd {

// How a window moves along the height or the width.
struct Slide {
  auto operator<=>(const Slide& other) const = default;

  // The input index of a window's first tap, which may lie in the padding.
  int64_t Start(int64_t position) const { return position * stride - padding; }
  // The input indices that a window without dilation covers.
  int64_t Begin(int64_t position) const { return std::max<int64_t>(Start(position), 0); }
  int64_t End(int64_t position) const { return std::min(Start(position) + taps, input); }

  int64_t input = 0;
  int64_t taps = 0;
  int64_t stride = 0;
  int64_t dilation = 0;
  int64_t padding = 0;
  // Unknown if `input` or `taps` is.
  int64_t output = 0;
};

struct ImageWindow {
  auto operator<=>(const ImageWindow& other) const = default;
  int64_t positions() const { return rows.output * columns.output; }

  int64_t batch = 0;
  int64_t channels = 0;
  Slide rows;
  Slide columns;
};

// A filter is [height, width, in, out]. The epilogue has no gate.
Tensor ConvolveDirectly(const ImageWindow& window, const Tensor& images, const Tensor& filter,
                        const Epilogue& epilogue);
Tensor ImagesGradientDirectly(const ImageWindow& window, const Tensor& filter,
                              const Tensor& gradient);
Tensor FilterGradientDirectly(const ImageWindow& window, const Tensor& images,
                              const Tensor& gradient);

// It also has no value if an element may not be finite, since oneDNN loses NaN and -infinity.
Tensor MaxPoolDirectly(const ImageWindow& window, const Tensor& images);
// The mean leaves the padding out.
Tensor MeanPoolDirectly(const ImageWindow& window, const Tensor& images);
Tensor MeanPoolGradientDirectly(const ImageWindow& window, const Tensor& gradient);

}  // namespace shoal::simd
