#pragma once

#include <algorithm>
#include <cstdint>

#include "base/errors.h"
#include "kernel/kernel.h"

// Batches of images, and the windows that convolutions and pools slide over them. Kernels work with
// channels last; these functions convert from and to the order that the attr `data_format` names.
#include "simd/images.h"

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

using simd::Slide;

struct SlidingWindow : simd::ImageWindow {
  // From the attrs strides and padding, and any explicit_paddings and, without ksize, dilations.
  // `images` has its channels last.
  static Result<SlidingWindow> Of(const Attrs& attrs, const PartialShape& images, int64_t height,
                                  int64_t width);
};

struct HeightAndWidth {
  int64_t height;
  int64_t width;
};

// An attr with a positive number for each axis, of which those for batch and channels must be 1.
Result<HeightAndWidth> SpatialAttr(const Attrs& attrs, std::string_view name);

}  // namespace shoal
