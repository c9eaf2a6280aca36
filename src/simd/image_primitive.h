#pragma once

#include <memory>

#include "simd/images.h"

namespace shoal::simd {

enum class ImagePass : uint8_t {
  kConvolution,
  kImagesGradient,
  kFilterGradient,
  // The pools come last.
  kMaxPool,
  kMeanPool,
  kMeanPoolGradient,
};

// One of oneDNN's kernels, made for one pass over one shape of batch. It runs on the calling
// thread, and threads may share it. Its calls throw Error.
class ImagePrimitive {
 public:
  // Null if oneDNN has no direct kernel for this. A pool has as many `filters` as channels.
  static std::shared_ptr<const ImagePrimitive> Find(ImagePass pass, const ImageWindow& window,
                                                    int64_t filters);

  virtual ~ImagePrimitive() = default;

  // A kernel takes a filter, and gives a filter's gradient, in a layout of its own.
  virtual int64_t packed_filter_size() const = 0;
  virtual void PackFilter(const float* plain, float* packed) const = 0;
  virtual void UnpackFilter(const float* packed, float* plain) const = 0;

  // Each of these may stand for its own gradient. The pass writes one, and reads the others. A
  // pool has no filter.
  virtual void Run(const float* images, const float* packed_filter, const float* result) const = 0;
};

}  // namespace shoal::simd
