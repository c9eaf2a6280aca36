#include "ops/nn/image_layout.h"

#include <array>
#include <limits>

#include "kernel/array_shapes.h"
#include "kernel/map_elements.h"
#include "kernel/window.h"

namespace shoal {
namespace {

using Order = std::array<int, 4>;
constexpr Order kUnchanged = {0, 1, 2, 3};
constexpr Order kToChannelsLast = {0, 2, 3, 1};
constexpr Order kToChannelsFirst = {0, 3, 1, 2};

// Small enough that sums and products of two do not overflow.
constexpr int64_t kMaxSetting = std::numeric_limits<int32_t>::max();

const Order& OrderFor(const Attrs& attrs, const Order& if_channels_first) {
  return HasChannelsFirst(attrs).ValueOrThrow() ? if_channels_first : kUnchanged;
}

PartialShape Permuted(const PartialShape& shape, const Order& order) {
  return {shape.dim(order[0]), shape.dim(order[1]), shape.dim(order[2]), shape.dim(order[3])};
}

Tensor Permuted(const Tensor& images, const Order& order) {
  if (order == kUnchanged) return images;
  const Window whole(images.shape());
  Window permuted = whole;
  for (size_t axis = 0; axis < order.size(); ++axis) permuted.axes[axis] = whole.axes[order[axis]];
  return ReadWindow(images, permuted, Permuted(images.shape(), order).ToShape());
}

// The padding before and after each axis, channels last.
Result<std::array<int64_t, 8>> ExplicitPaddings(const Attrs& attrs) {
  const AttrValue* attr = attrs.Find("explicit_paddings");
  const std::string& padding = attrs["padding"].AsString();
  const size_t count = attr == nullptr ? 0 : attr->list_size();
  std::array<int64_t, 8> paddings = {};
  if ((padding == "SAME" || padding == "VALID") && count == 0) return paddings;
  if (padding != "EXPLICIT" || count != paddings.size()) {
    return InvalidArgument(
        "padding must be SAME, VALID, or EXPLICIT with 8 explicit_paddings, not ", padding,
        " with ", count);
  }
  for (size_t i = 0; i < paddings.size(); ++i) {
    paddings[i] = attr->AsInts()[2 * OrderFor(attrs, kToChannelsLast)[i / 2] + i % 2];
    if (paddings[i] < 0 || paddings[i] > (i < 2 || i >= 6 ? 0 : kMaxSetting)) {
      return InvalidArgument("explicit_paddings [", StrJoin(attr->AsInts()),
                             "] must not be negative, and may pad only height and width");
    }
  }
  return paddings;
}

Status Finish(Slide& slide, bool is_same, int64_t before, int64_t after) {
  if (slide.taps == 0) return InvalidArgument("the window must not be empty");
  slide.output = kUnknownDim;
  if (slide.input == kUnknownDim) return OkStatus();
  if (is_same) slide.output = (slide.input + slide.stride - 1) / slide.stride;
  if (slide.taps == kUnknownDim) return OkStatus();
  const int64_t extent = AddSizes(MultiplySizes(slide.taps - 1, slide.dilation), 1);
  if (is_same) {
    const int64_t last = std::max<int64_t>(slide.output - 1, 0) * slide.stride;
    slide.padding = std::max<int64_t>(AddSizes(last, extent) - slide.input, 0) / 2;
    return OkStatus();
  }
  if (slide.input + before + after < extent) {
    return InvalidArgument("a window of size ", extent, " does not fit in an image of size ",
                           slide.input + before + after);
  }
  slide.padding = before;
  slide.output = (slide.input + before + after - extent) / slide.stride + 1;
  return OkStatus();
}

}  // namespace

Result<bool> HasChannelsFirst(const Attrs& attrs) {
  const std::string& format = attrs["data_format"].AsString();
  if (format == "NHWC" || format == "NCHW") return format == "NCHW";
  return InvalidArgument("data_format must be NHWC or NCHW, not '", format, "'");
}

Result<PartialShape> ChannelsLastShape(const Attrs& attrs, const PartialShape& images,
                                       std::string_view what) {
  SHOAL_RETURN_IF_ERROR(HasChannelsFirst(attrs).status());
  if (images.has_rank() && images.rank() != 4) {
    return InvalidArgument(what, " must have rank 4, but its shape is ", images);
  }
  return Permuted(images, OrderFor(attrs, kToChannelsLast));
}

PartialShape InDataFormat(const Attrs& attrs, const PartialShape& channels_last) {
  return Permuted(channels_last, OrderFor(attrs, kToChannelsFirst));
}

Tensor ImagesInput(const KernelContext& context, int index) {
  return WidenElements(Permuted(context.input(index), OrderFor(context.attrs(), kToChannelsLast)));
}

void SetImagesOutput(KernelContext& context, Tensor images) {
  context.SetOutput(0, Permuted(ConvertElements(std::move(images), OutputType(context)),
                                OrderFor(context.attrs(), kToChannelsFirst)));
}

Result<HeightAndWidth> SpatialAttr(const Attrs& attrs, std::string_view name) {
  const std::vector<int64_t>& values = attrs[name].AsInts();
  const auto is_fit = [](int64_t value) { return value > 0 && value <= kMaxSetting; };
  if (values.size() != 4 || !std::all_of(values.begin(), values.end(), is_fit)) {
    return InvalidArgument(name, " must be 4 positive numbers, not [", StrJoin(values), "]");
  }
  const Order& order = OrderFor(attrs, kToChannelsLast);
  if (values[order[0]] != 1 || values[order[3]] != 1) {
    return Unimplemented(name, " must be 1 for the batch and the channels, but is [",
                         StrJoin(values), "]");
  }
  return HeightAndWidth{values[order[1]], values[order[2]]};
}

Result<SlidingWindow> SlidingWindow::Of(const Attrs& attrs, const PartialShape& images,
                                        int64_t height, int64_t width) {
  SHOAL_ASSIGN_OR_RETURN(const HeightAndWidth strides, SpatialAttr(attrs, "strides"));
  HeightAndWidth dilations = {1, 1};
  if (attrs.Find("ksize") == nullptr && attrs.Find("dilations") != nullptr) {
    SHOAL_ASSIGN_OR_RETURN(dilations, SpatialAttr(attrs, "dilations"));
  }
  SHOAL_ASSIGN_OR_RETURN(const auto paddings, ExplicitPaddings(attrs));
  SlidingWindow window = {images.dim(0),
                          images.dim(3),
                          {images.dim(1), height, strides.height, dilations.height},
                          {images.dim(2), width, strides.width, dilations.width}};
  const bool is_same = attrs["padding"].AsString() == "SAME";
  SHOAL_RETURN_IF_ERROR(Finish(window.rows, is_same, paddings[2], paddings[3]));
  SHOAL_RETURN_IF_ERROR(Finish(window.columns, is_same, paddings[4], paddings[5]));
  return window;
}

}  // namespace shoal
