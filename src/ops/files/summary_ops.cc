#include <algorithm>
#include <cmath>

#include "kernel/op_registry.h"
#include "ops/files/families.h"
#include "storage/events/summaries.h"
#include "tensor/visit.h"

namespace shoal {
namespace {

constexpr TypeSet kScaledImageTypes = {DType::kFloat16, DType::kFloat32, DType::kFloat64};

// Elements [begin, begin + count) of a tensor of real numbers.
template <typename To>
std::vector<To> Converted(const Tensor& tensor, int64_t begin, int64_t count) {
  return VisitType<kRealTypes, std::vector<To>>(tensor.dtype(), [&]<typename T>() {
    return std::vector<To>(tensor.data<T>() + begin, tensor.data<T>() + begin + count);
  });
}

Status SetSummary(KernelContext& context, Result<std::string> summary) {
  SHOAL_RETURN_IF_ERROR(summary.status());
  context.SetOutput(0, Tensor::Scalar(*std::move(summary)));
  return OkStatus();
}

Status ScalarSummary(KernelContext& context) {
  const Tensor& tags = context.input(0);
  const Tensor& values = context.input(1);
  if (tags.shape() != values.shape()) {
    return InvalidArgument("the tags ", tags, " need values of their own shape, not of ",
                           values.shape());
  }
  return SetSummary(context,
                    SummarizeScalars(tags.strings(), Converted<float>(values, 0, values.size())));
}

Status HistogramSummary(KernelContext& context) {
  constexpr int64_t kBatch = 4096;
  if (context.input(0).rank() != 0) return InvalidArgument("the tag must be a scalar");
  const std::string tag = context.input(0).scalar<std::string>();
  const Tensor& values = context.input(1);
  Histogram histogram;
  for (int64_t begin = 0; begin < values.size(); begin += kBatch) {
    for (const double value :
         Converted<double>(values, begin, std::min(kBatch, values.size() - begin))) {
      if (!std::isfinite(value)) {
        return InvalidArgument(std::isnan(value) ? "Nan" : "Infinity",
                               " in summary histogram for: ", tag);
      }
      histogram.Add(value);
    }
  }
  return SetSummary(context, histogram.ToSummary(tag));
}

Status MergeSummary(KernelContext& context) {
  std::vector<std::string_view> summaries;
  for (int i = 0; i < context.num_inputs(); ++i) {
    const auto strings = context.input(i).strings();
    summaries.insert(summaries.end(), strings.begin(), strings.end());
  }
  return SetSummary(context, MergeSummaries(summaries));
}

// Stretches one image so that its largest value is 255 or, if any is negative, so that 0 is 128
// and the largest magnitude 127 away. A pixel with a non-finite channel becomes `bad_color`.
template <typename T>
ScratchVector<uint8_t> ToPixels(std::span<const T> values, int channels, const uint8_t* bad_color) {
  constexpr float kNegligible = 1e-6F;
  const auto is_good = [&](size_t pixel) {
    return std::all_of(&values[pixel], &values[pixel] + channels,
                       [](float value) { return std::isfinite(value); });
  };
  float lowest = 0;
  float magnitude = 0;
  for (size_t pixel = 0; pixel < values.size(); pixel += channels) {
    if (!is_good(pixel)) continue;
    for (const float value : values.subspan(pixel, channels)) {
      lowest = std::min(lowest, value);
      magnitude = std::max(magnitude, std::abs(value));
    }
  }
  const float zero = lowest < 0 ? 128 : 0;
  const T scale(magnitude < kNegligible ? 0 : (255 - zero) / magnitude);
  // Every step rounds to T, as TensorFlow's does; a float16 may overflow.
  const auto shade = [&](T value) {
    const double level = T(T(value * scale) + zero);
    return static_cast<uint8_t>(level > 0 ? std::min(level, 255.0) : 0);
  };
  ScratchVector<uint8_t> pixels(values.size());
  for (size_t pixel = 0; pixel < values.size(); pixel += channels) {
    const bool good = is_good(pixel);
    for (int c = 0; c < channels; ++c) {
      pixels[pixel + c] = good ? shade(values[pixel + c]) : bad_color[c];
    }
  }
  return pixels;
}

Status CheckImages(const Tensor& images, const Tensor& bad_color) {
  constexpr int64_t kMaxPixels = int64_t{1} << 29;
  if (images.rank() != 4 || images.dim(3) == 2 || images.dim(3) < 1 || images.dim(3) > 4) {
    return InvalidArgument("images must be [count, height, width, 1, 3 or 4], not ",
                           images.shape());
  }
  if (images.dim(1) == 0 || images.dim(2) == 0 || images.dim(1) >= kMaxPixels / images.dim(2)) {
    return InvalidArgument("images of shape ", images.shape(), " are empty or too large");
  }
  if (bad_color.dtype() != DType::kUInt8 || bad_color.rank() != 1 ||
      bad_color.size() < images.dim(3)) {
    return InvalidArgument("bad_color must have a uint8 for each channel, but is ", bad_color);
  }
  return OkStatus();
}

Status ImageSummary(KernelContext& context) {
  if (context.input(0).rank() != 0) return InvalidArgument("the tag must be a scalar");
  const Tensor& images = context.input(1);
  const Tensor& bad_color = context.attrs()["bad_color"].AsTensor();
  SHOAL_RETURN_IF_ERROR(CheckImages(images, bad_color));
  const int64_t max_images = context.attrs()["max_images"].AsInt();
  const int64_t size = images.shape().Product(1, 4);
  std::vector<Picture> pictures;
  for (int64_t i = 0; i < std::min(max_images, images.dim(0)); ++i) {
    Picture picture = {.tag = context.input(0).scalar<std::string>() + "/image",
                       .height = static_cast<int32_t>(images.dim(1)),
                       .width = static_cast<int32_t>(images.dim(2)),
                       .channels = static_cast<int32_t>(images.dim(3))};
    if (max_images > 1) picture.tag += StrCat("/", i);
    if (images.dtype() == DType::kUInt8) {
      const uint8_t* first = images.data<uint8_t>() + i * size;
      picture.pixels.assign(first, first + size);
    } else {
      VisitType<kScaledImageTypes>(images.dtype(), [&]<typename T>() {
        picture.pixels = ToPixels(images.values<T>().subspan(i * size, size), picture.channels,
                                  bad_color.data<uint8_t>());
      });
    }
    pictures.push_back(std::move(picture));
  }
  return SetSummary(context, SummarizePictures(pictures));
}

Status ImageSummaryShape(ShapeContext& context) {
  const int64_t max_images = context.attrs()["max_images"].AsInt();
  if (max_images < 1) return InvalidArgument("max_images must be at least 1, not ", max_images);
  return ScalarOutputs(context);
}

// Compressing an element takes far longer than adding one.
int64_t ImageSummaryCost(const KernelContext& context) { return 64 * context.input(1).size(); }

}  // namespace

void DefineSummaryOps(OpRegistry& ops) {
  const auto define = [&](const char* name, std::string_view doc) {
    return ops.Define(name, doc).Out("summary", DType::kString).Shape(ScalarOutputs);
  };
  define("ScalarSummary", "A Summary with one number for each tag.")
      .In("tags", DType::kString)
      .In("values", "T")
      .TypeAttr("T", kRealTypes)
      .Cpu(ScalarSummary);
  define("HistogramSummary", "A Summary with a histogram of `values`, which must be finite.")
      .In("tag", DType::kString)
      .In("values", "T")
      .TypeAttr("T", kRealTypes, DType::kFloat32)
      .Cpu(HistogramSummary);
  define("ImageSummary", "A Summary with the first images of a batch, as PNG.")
      .In("tag", DType::kString)
      .In("tensor", "T")
      .Attr("max_images", 3)
      .TypeAttr("T", kScaledImageTypes | TypeSet{DType::kUInt8}, DType::kFloat32)
      .Attr("bad_color", Tensor::Vector<uint8_t>({255, 0, 0, 255}))
      .Shape(ImageSummaryShape)
      .Cost(ImageSummaryCost)
      .Cpu(ImageSummary);
  define("MergeSummary", "One Summary with the values of several, whose tags must differ.")
      .In("inputs", Repeated("N", DType::kString))
      .CountAttr("N")
      .Cpu(MergeSummary);
}

}  // namespace shoal
