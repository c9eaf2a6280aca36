#pragma once

#include <algorithm>
#include <cstdint>

#include "base/errors.h"
#include "kernel/kernel.h"

// Batches of images, and the windows that convolutions and pools slide over them. Kernels work with
// channels last; these functions convert from and to the order that the attr `data_format` names.

namespace shoal {

// Fails unless `data_format` is NHWC or NCHW.
Result<bool> HasChannelsFirst(const Attrs& attrs);

// [batch, height, width, channels]. Fails, calling the images `what`, unless they have rank 4.
Result<PartialShape> ChannelsLastShape(const Attrs& attrs, const PartialShape& images,
                                       std::string_view what);
PartialShape InDataFormat(const Attrs& attrs, const PartialShape& channels_last);

// An input with its channels last, in the type that arithmetic is done in; and the way back.
Tensor ImagesInput(const KernelContext& context, int index);
void SetImagesOutput(KernelContext& context, Tensor images);

// How a window moves along the height or the width.
struct Slide {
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

struct SlidingWindow {
  // From the attrs strides and padding, and any explicit_paddings and, without ksize, dilations.
  // `images` has its channels last.
  static Result<SlidingWindow> Of(const Attrs& attrs, const PartialShape& images, int64_t height,
                                  int64_t width);

  int64_t positions() const { return rows.output * columns.output; }

  int64_t batch = 0;
  int64_t channels = 0;
  Slide rows;
  Slide columns;
};

struct HeightAndWidth {
  int64_t height;
  int64_t width;
};

// An attr with a positive number for each axis, of which those for batch and channels must be 1.
Result<HeightAndWidth> SpatialAttr(const Attrs& attrs, std::string_view name);

}  // namespace shoal
