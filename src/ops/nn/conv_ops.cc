// Convolution by a direct kernel where simd/images.h has one, and otherwise as a matrix product:
// each output position has a patch, the row of all the input elements under the filter there.

#include <algorithm>
#include <cstring>

#include "base/parallel_for.h"
#include "kernel/array_shapes.h"
#include "kernel/map_elements.h"
#include "kernel/op_registry.h"
#include "ops/nn/convolution.h"
#include "ops/nn/families.h"
#include "ops/nn/image_layout.h"
#include "simd/accumulate.h"
#include "simd/matmul.h"
#include "simd/reduce.h"

namespace shoal {
namespace {

struct Convolution : SlidingWindow {
  PartialShape OutputShape() const { return {batch, rows.output, columns.output, filters}; }

  int64_t filters;
};

Result<Convolution> ConvolutionOf(const Attrs& attrs, const PartialShape& input,
                                  const PartialShape& filter) {
  SHOAL_ASSIGN_OR_RETURN(const PartialShape images, ChannelsLastShape(attrs, input, "the input"));
  if (filter.has_rank() && filter.rank() != 4) {
    return InvalidArgument("the filter must have rank 4, but its shape is ", filter);
  }
  if (int64_t channels = images.dim(3); !MergeSize(channels, filter.dim(2))) {
    if (filter.dim(2) > 0 && channels % filter.dim(2) == 0 && channels > 0) {
      return Unimplemented("Shoal has no grouped convolution: the filter must take all ", channels,
                           " channels, not ", filter.dim(2));
    }
    return InvalidArgument("the input has ", channels, " channels, but the filter takes ",
                           filter.dim(2));
  }
  SHOAL_ASSIGN_OR_RETURN(const SlidingWindow window,
                         SlidingWindow::Of(attrs, images, filter.dim(0), filter.dim(1)));
  return Convolution{window, filter.dim(3)};
}

// Cuts the output positions of all images into blocks whose patches fit in the cache.
class Patches {
 public:
  // Neither the filter nor the output may be empty.
  Patches(const Convolution& convolution, DType dtype)
      : window_(convolution),
        dtype_(dtype),
        size_(static_cast<int64_t>(SizeOf(dtype))),
        width_(window_.rows.taps * window_.columns.taps * window_.channels),
        block_(std::clamp<int64_t>((256 << 10) / size_ / width_, 128, 1024)) {}

  int64_t width() const { return width_; }
  int64_t CountBlocks(int64_t positions) const { return (positions + block_ - 1) / block_; }

  // Calls visit(first position, count, room for their patches) for each block of [begin, end).
  template <typename Visit>
  void ForEachBlock(int64_t begin, int64_t end, const Visit& visit) const {
    Tensor room(dtype_, {std::min(block_, end - begin), width_});
    for (; begin < end; begin += block_) {
      visit(begin, std::min(block_, end - begin), room.mutable_data<char>());
    }
  }
  int64_t FirstOf(int64_t block) const {
    return std::min(block * block_, window_.batch * window_.positions());
  }

  void Gather(const Tensor& images, int64_t first, int64_t count, char* patches) const {
    ForEachRun(first, count, [&](int64_t in_patches, int64_t in_images, int64_t length) {
      if (in_images == kPadding) {
        std::memset(patches + in_patches * size_, 0, length * size_);
      } else {
        std::memcpy(patches + in_patches * size_, images.data<char>() + in_images * size_,
                    length * size_);
      }
    });
  }

  void AddBack(const char* patches, int64_t first, int64_t count, Tensor& images) const {
    const simd::Accumulator add(simd::Op::kAdd, dtype_);
    ForEachRun(first, count, [&](int64_t in_patches, int64_t in_images, int64_t length) {
      if (in_images == kPadding) return;
      add(images.mutable_data<char>() + in_images * size_, patches + in_patches * size_, length);
    });
  }

 private:
  static constexpr int64_t kPadding = -1;

  // Calls visit(offset in the patches, offset in the images or kPadding, length), in elements.
  template <typename Visit>
  void ForEachRun(int64_t first, int64_t count, const Visit& visit) const {
    const Slide rows = window_.rows;
    const Slide columns = window_.columns;
    const int64_t channels = window_.channels;
    int64_t offset = 0;
    for (int64_t position = first; position < first + count; ++position) {
      const int64_t image = position / window_.positions();
      const int64_t top = rows.Start(position / columns.output % rows.output);
      const int64_t left = columns.Start(position % columns.output);
      const bool is_whole =
          columns.dilation == 1 && left >= 0 && left + columns.taps <= columns.input;
      const int64_t taps = is_whole ? columns.taps : 1;
      for (int64_t i = 0; i < rows.taps; ++i) {
        const int64_t y = top + i * rows.dilation;
        for (int64_t j = 0; j < columns.taps; j += taps, offset += taps * channels) {
          const int64_t x = left + j * columns.dilation;
          const bool is_inside = y >= 0 && y < rows.input && x >= 0 && x < columns.input;
          visit(offset,
                is_inside ? ((image * rows.input + y) * columns.input + x) * channels : kPadding,
                taps * channels);
        }
      }
    }
  }

  const SlidingWindow window_;
  const DType dtype_;
  const int64_t size_;
  const int64_t width_;
  const int64_t block_;
};

// Row `row` of a tensor seen as a matrix with the length of its last axis.
char* RowAt(Tensor& tensor, int64_t row) {
  return tensor.mutable_data<char>() + row * tensor.dim(tensor.rank() - 1) * SizeOf(tensor.dtype());
}

Status ConvShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const Convolution convolution,
                         ConvolutionOf(context.attrs(), context.input(0), context.input(1)));
  context.set_output(0, InDataFormat(context.attrs(), convolution.OutputShape()));
  return OkStatus();
}

// `images` have their channels last.
Tensor ConvolveWindows(const Convolution& convolution, const Tensor& images, const Tensor& filter,
                       const simd::Epilogue& epilogue) {
  Tensor out = simd::ConvolveDirectly(convolution, images, filter, epilogue);
  if (out.has_value()) return out;
  out = Tensor(filter.dtype(), convolution.OutputShape().ToShape());
  const Patches patches(convolution, out.dtype());
  ParallelFor(patches.CountBlocks(out.shape().Product(0, 3)), 1, [&](int64_t begin, int64_t end) {
    patches.ForEachBlock(patches.FirstOf(begin), patches.FirstOf(end),
                         [&](int64_t first, int64_t count, char* room) {
                           patches.Gather(images, first, count, room);
                           simd::Multiply(out.dtype(), {.a = {room},
                                                        .b = {filter.raw()},
                                                        .c = RowAt(out, first),
                                                        .m = count,
                                                        .n = convolution.filters,
                                                        .k = patches.width(),
                                                        .epilogue = epilogue});
                         });
  });
  return out;
}

Status Conv(KernelContext& context) {
  const Tensor images = ImagesInput(context, 0);
  const Tensor filter = WidenElements(context.input(1));
  const Convolution convolution =
      *ConvolutionOf(context.attrs(), context.input(0).shape(), filter.shape());
  const Shape shape = convolution.OutputShape().ToShape();
  const bool is_empty = filter.size() == 0 || shape.num_elements() == 0;
  SetImagesOutput(context, is_empty ? Tensor::Zeros(filter.dtype(), shape)
                                    : ConvolveWindows(convolution, images, filter, {}));
  return OkStatus();
}

// Input kSizes, 0 for the images or 1 for the filter, holds only a shape, which the output has.
template <int kSizes>
Status BackpropShape(ShapeContext& context) {
  PartialShape shapes[] = {context.input(0), context.input(1)};
  SHOAL_ASSIGN_OR_RETURN(shapes[kSizes], KnownSizes(context, kSizes, "the sizes"));
  SHOAL_ASSIGN_OR_RETURN(const Convolution convolution,
                         ConvolutionOf(context.attrs(), shapes[0], shapes[1]));
  context.set_output(0, shapes[kSizes].has_rank() ? shapes[kSizes] : PartialShape::OfRank(4));
  return MergeShapes(InDataFormat(context.attrs(), convolution.OutputShape()), context.input(2),
                     "the convolution's output and out_backprop")
      .status();
}

Status BackpropInput(KernelContext& context) {
  const Tensor filter = WidenElements(context.input(1));
  Tensor gradient = ImagesInput(context, 2);
  const Convolution convolution =
      *ConvolutionOf(context.attrs(), context.output_shape(), filter.shape());
  const Shape shape = {convolution.batch, convolution.rows.input, convolution.columns.input,
                       convolution.channels};
  const bool is_empty = shape.num_elements() == 0 || gradient.size() == 0;
  Tensor out = is_empty ? Tensor::Zeros(filter.dtype(), shape)
                        : simd::ImagesGradientDirectly(convolution, filter, gradient);
  if (!out.has_value()) {
    out = Tensor::Zeros(filter.dtype(), shape);
    const Patches patches(convolution, out.dtype());
    const int64_t positions = convolution.positions();
    // Patches overlap, so each image is left to one thread.
    ParallelFor(convolution.batch, 1, [&](int64_t begin, int64_t end) {
      for (int64_t image = begin; image < end; ++image) {
        patches.ForEachBlock(image * positions, (image + 1) * positions,
                             [&](int64_t first, int64_t count, char* room) {
                               simd::Multiply(out.dtype(), {{RowAt(gradient, first)},
                                                            {filter.raw(), true},
                                                            room,
                                                            count,
                                                            patches.width(),
                                                            convolution.filters});
                               patches.AddBack(room, first, count, out);
                             });
      }
    });
  }
  SetImagesOutput(context, std::move(out));
  return OkStatus();
}

Tensor SumOverPatches(const Convolution& convolution, const Tensor& images, Tensor gradient,
                      const Shape& shape) {
  // Fixed, so that the order of the sum does not depend on the number of cores.
  constexpr int64_t kMaxShards = 8;
  const Patches patches(convolution, images.dtype());
  const int64_t blocks = patches.CountBlocks(gradient.shape().Product(0, 3));
  const int64_t shards = std::min(blocks, kMaxShards);
  Tensor sums = Tensor::Zeros(images.dtype(), {shards, shape.num_elements()});
  ParallelFor(shards, 1, [&](int64_t begin, int64_t end) {
    for (int64_t shard = begin; shard < end; ++shard) {
      patches.ForEachBlock(patches.FirstOf(blocks * shard / shards),
                           patches.FirstOf(blocks * (shard + 1) / shards),
                           [&](int64_t first, int64_t count, char* room) {
                             patches.Gather(images, first, count, room);
                             simd::Multiply(sums.dtype(), {{room, true},
                                                           {RowAt(gradient, first)},
                                                           RowAt(sums, shard),
                                                           patches.width(),
                                                           convolution.filters,
                                                           count,
                                                           true});
                           });
    }
  });
  return simd::Reduce(simd::Op::kAdd, sums, {1, shards, shape.num_elements()}).Reshaped(shape);
}

Status BackpropFilter(KernelContext& context) {
  const Tensor images = ImagesInput(context, 0);
  const Tensor gradient = ImagesInput(context, 2);
  const Shape shape = context.output_shape();
  if (shape.num_elements() == 0 || gradient.size() == 0 || images.size() == 0) {
    context.SetOutput(0, Tensor::Zeros(OutputType(context), shape));
    return OkStatus();
  }
  const Convolution convolution = *ConvolutionOf(context.attrs(), context.input(0).shape(), shape);
  Tensor sum = simd::FilterGradientDirectly(convolution, images, gradient);
  if (!sum.has_value()) sum = SumOverPatches(convolution, images, gradient, shape);
  context.SetOutput(0, ConvertElements(sum, OutputType(context)));
  return OkStatus();
}

// Every input element takes part in many products.
int64_t ConvCost(const KernelContext& context) {
  return 16 * (context.input(0).size() + context.input(context.num_inputs() - 1).size());
}

OpBuilder Convolving(OpBuilder op) {
  return op.Out("output", "T")
      .TypeAttr("T", kFloatTypes | TypeSet{DType::kInt32})
      .Attr("strides", AttrKind::kInts)
      .Attr("use_cudnn_on_gpu", true)
      .Attr("padding", AttrKind::kString)
      .Attr("explicit_paddings", std::vector<int64_t>())
      .Attr("data_format", "NHWC")
      .Attr("dilations", std::vector<int64_t>{1, 1, 1, 1})
      .Cost(ConvCost);
}

}  // namespace

std::optional<Shape> ChannelsLastConvolutionShape(const Attrs& attrs, const Tensor& images,
                                                  const Tensor& filter) {
  const Result<Convolution> convolution = ConvolutionOf(attrs, images.shape(), filter.shape());
  if (!convolution.ok() || *HasChannelsFirst(attrs)) return std::nullopt;
  return convolution->OutputShape().ToShape();
}

Tensor Convolve(const Attrs& attrs, const Tensor& images, const Tensor& filter,
                const simd::Epilogue& epilogue) {
  return ConvolveWindows(*ConvolutionOf(attrs, images.shape(), filter.shape()), images, filter,
                         epilogue);
}

void DefineConvOps(OpRegistry& ops) {
  Convolving(ops.Define("Conv2D", "Slides a [height, width, in, out] filter over images."))
      .In("input", "T")
      .In("filter", "T")
      .Shape(ConvShape)
      .Cpu(Conv);
  Convolving(ops.Define("Conv2DBackpropInput", "The gradient of Conv2D for its images."))
      .In("input_sizes", DType::kInt32)
      .In("filter", "T")
      .In("out_backprop", "T")
      .Shape(BackpropShape<0>)
      .Cpu(BackpropInput);
  Convolving(ops.Define("Conv2DBackpropFilter", "The gradient of Conv2D for its filter."))
      .In("input", "T")
      .In("filter_sizes", DType::kInt32)
      .In("out_backprop", "T")
      .Shape(BackpropShape<1>)
      .Cpu(BackpropFilter);
}

}  // namespace shoal
