#include "simd/images.h"

#include <atomic>
#include <cmath>

#include "base/parallel_for.h"
#include "simd/accumulate.h"
#include "simd/image_primitive.h"
#include "simd/matmul_tile.h"
#include "simd/reduce.h"

namespace shoal::simd {
namespace {

// A batch, cut into equal groups of images, and the kernel for one group.
class ImageGroups {
 public:
  ImageGroups(ImagePass pass, const ImageWindow& window, int64_t filters, DType dtype)
      : window_(window), filters_(filters) {
    // A group's result should still be in the cache for whatever is done to it next.
    constexpr int64_t kGroupElements = 64 << 10;
    constexpr int64_t kFewestGroups = 8;
    // oneDNN counts within an image in 32 bits, and writes its loops over the taps out.
    constexpr int64_t kMaxImageElements = 1 << 28;
    constexpr int64_t kMaxTaps = 16;
    const int64_t elements = std::max(ImageSize(), ResultSize());
    const auto is_plain = [](const Slide& slide) {
      const int64_t span = (slide.taps - 1) * slide.dilation + 1;
      return slide.taps <= kMaxTaps && span <= slide.input && slide.stride <= slide.input &&
             slide.padding < span && slide.Start(slide.output - 1) < slide.input;
    };
    if (dtype != DType::kFloat32 || elements > kMaxImageElements || !is_plain(window.rows) ||
        !is_plain(window.columns)) {
      return;
    }
    size_ = std::max<int64_t>(1, std::min(kGroupElements / elements, window.batch / kFewestGroups));
    while (window.batch % size_ != 0) --size_;
    ImageWindow group = window;
    group.batch = size_;
    primitive_ = ImagePrimitive::Find(pass, group, filters);
  }

  bool has_kernel() const { return primitive_ != nullptr; }
  const ImagePrimitive& kernel() const { return *primitive_; }
  int64_t count() const { return window_.batch / size_; }
  int64_t positions() const { return size_ * window_.positions(); }

  Tensor NewImages() const {
    return {DType::kFloat32,
            {window_.batch, window_.rows.input, window_.columns.input, window_.channels}};
  }
  Tensor NewResult() const {
    return {DType::kFloat32,
            {window_.batch, window_.rows.output, window_.columns.output, filters_}};
  }
  Tensor Packed(const Tensor& filter) const {
    Tensor packed(DType::kFloat32, {kernel().packed_filter_size()});
    kernel().PackFilter(filter.data<float>(), packed.mutable_data<float>());
    return packed;
  }

  void Run(int64_t group, const Tensor& images, const float* filter, const Tensor& result) const {
    kernel().Run(images.data<float>() + group * size_ * ImageSize(), filter,
                 result.data<float>() + group * size_ * ResultSize());
  }
  void RunAll(const Tensor& images, const float* filter, const Tensor& result) const {
    ForEach([&](int64_t group) { Run(group, images, filter, result); });
  }
  void ForEach(FunctionRef<void(int64_t)> visit) const {
    ParallelFor(count(), 1, [&](int64_t begin, int64_t end) {
      for (int64_t group = begin; group < end; ++group) visit(group);
    });
  }

 private:
  int64_t ImageSize() const {
    return window_.rows.input * window_.columns.input * window_.channels;
  }
  int64_t ResultSize() const { return window_.positions() * filters_; }

  const ImageWindow window_;
  const int64_t filters_;
  int64_t size_ = 1;
  std::shared_ptr<const ImagePrimitive> primitive_;
};

}  // namespace

Tensor ConvolveDirectly(const ImageWindow& window, const Tensor& images, const Tensor& filter,
                        const Epilogue& epilogue) {
  const int64_t filters = filter.dim(3);
  const ImageGroups groups(ImagePass::kConvolution, window, filters, images.dtype());
  if (!groups.has_kernel()) return {};
  const Tensor packed = groups.Packed(filter);
  Tensor result = groups.NewResult();
  float* const values = result.mutable_data<float>();
  groups.ForEach([&](int64_t group) {
    groups.Run(group, images, packed.data<float>(), result);
    RunEpilogue({{.c = values + group * groups.positions() * filters,
                  .m = groups.positions(),
                  .n = filters,
                  .epilogue = epilogue},
                 0,
                 0,
                 filters});
  });
  return result;
}

Tensor ImagesGradientDirectly(const ImageWindow& window, const Tensor& filter,
                              const Tensor& gradient) {
  const ImageGroups groups(ImagePass::kImagesGradient, window, filter.dim(3), filter.dtype());
  if (!groups.has_kernel()) return {};
  Tensor images = groups.NewImages();
  groups.RunAll(images, groups.Packed(filter).data<float>(), gradient);
  return images;
}

Tensor FilterGradientDirectly(const ImageWindow& window, const Tensor& images,
                              const Tensor& gradient) {
  // Fixed, so that the order of the sum does not depend on the number of cores.
  constexpr int64_t kMaxShards = 8;
  const int64_t filters = gradient.dim(3);
  const ImageGroups groups(ImagePass::kFilterGradient, window, filters, images.dtype());
  if (!groups.has_kernel()) return {};
  const int64_t size = groups.kernel().packed_filter_size();
  const int64_t shards = std::min(groups.count(), kMaxShards);
  Tensor sums = Tensor::Zeros(DType::kFloat32, {shards, size});
  float* const first_sum = sums.mutable_data<float>();
  const Accumulator add(Op::kAdd, DType::kFloat32);
  ParallelFor(shards, 1, [&](int64_t begin, int64_t end) {
    Tensor part = Tensor::Zeros(DType::kFloat32, {size});
    for (int64_t shard = begin; shard < end; ++shard) {
      for (int64_t group = shard; group < groups.count(); group += shards) {
        groups.Run(group, images, part.mutable_data<float>(), gradient);
        add(first_sum + shard * size, part.raw(), size);
      }
    }
  });
  Tensor plain(DType::kFloat32, {window.rows.taps, window.columns.taps, window.channels, filters});
  groups.kernel().UnpackFilter(Reduce(Op::kAdd, sums, {1, shards, size}).data<float>(),
                               plain.mutable_data<float>());
  return plain;
}

Tensor MaxPoolDirectly(const ImageWindow& window, const Tensor& images) {
  const ImageGroups groups(ImagePass::kMaxPool, window, window.channels, images.dtype());
  if (!groups.has_kernel()) return {};
  Tensor result = groups.NewResult();
  const RowReducer add = FindRowReducer(Op::kAdd, DType::kFloat32);
  const int64_t count = images.size() / groups.count();
  std::atomic<bool> is_finite = true;
  groups.ForEach([&](int64_t group) {
    groups.Run(group, images, nullptr, result);
    float sum = 0;
    add(&sum, images.data<float>() + group * count, count);
    if (!std::isfinite(sum)) is_finite = false;
  });
  return is_finite ? result : Tensor();
}

Tensor MeanPoolDirectly(const ImageWindow& window, const Tensor& images) {
  const ImageGroups groups(ImagePass::kMeanPool, window, window.channels, images.dtype());
  if (!groups.has_kernel()) return {};
  Tensor result = groups.NewResult();
  groups.RunAll(images, nullptr, result);
  return result;
}

Tensor MeanPoolGradientDirectly(const ImageWindow& window, const Tensor& gradient) {
  const ImageGroups groups(ImagePass::kMeanPoolGradient, window, window.channels, gradient.dtype());
  if (!groups.has_kernel()) return {};
  Tensor images = groups.NewImages();
  groups.RunAll(images, nullptr, gradient);
  return images;
}

}  // namespace shoal::simd
