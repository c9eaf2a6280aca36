// Pools: the greatest or the mean of each window of an image, channel by channel.

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/parallel_for.h"
#include "kernel/array_shapes.h"
#include "kernel/map_elements.h"
#include "kernel/op_registry.h"
#include "ops/nn/families.h"
#include "ops/nn/image_layout.h"
#include "simd/accumulate.h"
#include "simd/pooling.h"

namespace shoal {
namespace {

using simd::Op;

// The pixels under the window at one output position.
class Cell {
 public:
  Cell(const SlidingWindow& window, int64_t image, int64_t row, int64_t column)
      : top_(image * window.rows.input + window.rows.Begin(row)),
        bottom_(image * window.rows.input + window.rows.End(row)),
        left_(window.columns.Begin(column)),
        right_(window.columns.End(column)),
        width_(window.columns.input) {}

  int64_t first() const { return top_ * width_ + left_; }
  int64_t count() const { return (bottom_ - top_) * (right_ - left_); }
  simd::PixelWindow Pixels(int64_t channels) const {
    return {first() * channels, bottom_ - top_, right_ - left_, width_ * channels, channels};
  }
  template <typename Visit>
  void ForEachPixel(const Visit& visit) const {
    for (int64_t y = top_; y < bottom_; ++y) {
      for (int64_t x = left_; x < right_; ++x) visit(y * width_ + x);
    }
  }

 private:
  int64_t top_;
  int64_t bottom_;
  int64_t left_;
  int64_t right_;
  int64_t width_;
};

// Calls visit(output pixel, its cell). Cells overlap, so each image is left to one thread.
void ForEachCell(const SlidingWindow& window, FunctionRef<void(int64_t, const Cell&)> visit) {
  if (window.positions() == 0 || window.channels == 0) return;
  const int64_t grain = 1 + 16384 / (window.positions() * (window.channels + 16));
  ParallelFor(window.batch, grain, [&](int64_t begin, int64_t end) {
    int64_t pixel = begin * window.positions();
    for (int64_t image = begin; image < end; ++image) {
      for (int64_t row = 0; row < window.rows.output; ++row) {
        for (int64_t column = 0; column < window.columns.output; ++column) {
          visit(pixel++, Cell(window, image, row, column));
        }
      }
    }
  });
}

bool HasEmptyWindow(const Slide& slide) {
  const int64_t last = slide.output - 1;
  return slide.output > 0 &&
         (slide.Begin(0) >= slide.End(0) || slide.Begin(last) >= slide.End(last));
}

Result<SlidingWindow> WindowOf(const Attrs& attrs, const PartialShape& input) {
  SHOAL_ASSIGN_OR_RETURN(const PartialShape images, ChannelsLastShape(attrs, input, "the input"));
  SHOAL_ASSIGN_OR_RETURN(const HeightAndWidth size, SpatialAttr(attrs, "ksize"));
  SHOAL_ASSIGN_OR_RETURN(const SlidingWindow window,
                         SlidingWindow::Of(attrs, images, size.height, size.width));
  if (HasEmptyWindow(window.rows) || HasEmptyWindow(window.columns)) {
    return InvalidArgument("a window would lie wholly in the padding");
  }
  return window;
}

PartialShape PooledShape(const SlidingWindow& window) {
  return {window.batch, window.rows.output, window.columns.output, window.channels};
}

Status PoolShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const SlidingWindow window, WindowOf(context.attrs(), context.input(0)));
  context.set_output(0, InDataFormat(context.attrs(), PooledShape(window)));
  return OkStatus();
}

// Divides the channels of one pixel by a count.
class Divider {
 public:
  Divider(DType dtype, int64_t channels)
      : convert_(simd::FindCast(DType::kInt64, dtype)),
        divide_(Op::kDiv, dtype),
        channels_(channels) {}

  void operator()(void* pixel, int64_t count) const {
    uint64_t divisor = 0;
    convert_(&divisor, {{&count}}, 1);
    divide_.WithScalar(pixel, &divisor, channels_);
  }

 private:
  simd::Loop convert_;
  simd::Accumulator divide_;
  int64_t channels_;
};

// For each window and channel, the element of `from` at the greatest pixel of `images`.
Tensor TakeAtGreatest(const SlidingWindow& window, const Tensor& images, const Tensor& from) {
  Tensor out(images.dtype(), PooledShape(window).ToShape());
  const simd::GreatestMover move = FindGreatestMover(out.dtype(), simd::PoolDirection::kForward);
  const size_t bytes = window.channels * SizeOf(out.dtype());
  ForEachCell(window, [&](int64_t pooled, const Cell& cell) {
    move(cell.Pixels(window.channels), images.raw(), from.raw(),
         out.mutable_data<char>() + pooled * bytes);
  });
  return out;
}

// kAdd makes a mean.
template <Op kOp>
Tensor Pooled(const SlidingWindow& window, const Tensor& images) {
  if (images.size() > 0 && window.positions() > 0) {
    const auto directly = kOp == Op::kAdd ? simd::MeanPoolDirectly : simd::MaxPoolDirectly;
    if (Tensor pooled = directly(window, images); pooled.has_value()) return pooled;
  }
  if (kOp == Op::kMaximum && IsFloating(images.dtype()))
    return TakeAtGreatest(window, images, images);
  Tensor out(images.dtype(), PooledShape(window).ToShape());
  const size_t bytes = window.channels * SizeOf(out.dtype());
  const simd::Accumulator combine(kOp, out.dtype());
  const Divider divide(out.dtype(), window.channels);
  ForEachCell(window, [&](int64_t pooled, const Cell& cell) {
    char* to = out.mutable_data<char>() + pooled * bytes;
    std::memcpy(to, images.data<char>() + cell.first() * bytes, bytes);
    cell.ForEachPixel([&](int64_t pixel) {
      if (pixel != cell.first()) combine(to, images.data<char>() + pixel * bytes, window.channels);
    });
    if (kOp == Op::kAdd) divide(to, cell.count());
  });
  return out;
}

template <Op kOp>
Status Pool(KernelContext& context) {
  const SlidingWindow window = *WindowOf(context.attrs(), context.input(0).shape());
  SetImagesOutput(context, Pooled<kOp>(window, ImagesInput(context, 0)));
  return OkStatus();
}

// The output has shape `input`, and every input but the first is like the pool's result.
Status GradientShape(ShapeContext& context, const PartialShape& input) {
  SHOAL_ASSIGN_OR_RETURN(const SlidingWindow window, WindowOf(context.attrs(), input));
  for (int i = 1; i < context.num_inputs(); ++i) {
    SHOAL_RETURN_IF_ERROR(MergeShapes(InDataFormat(context.attrs(), PooledShape(window)),
                                      context.input(i), "the pool's output and its gradient")
                              .status());
  }
  context.set_output(0, input.has_rank() ? input : PartialShape::OfRank(4));
  return OkStatus();
}

Status MaxPoolGradShape(ShapeContext& context) { return GradientShape(context, context.input(0)); }

Status AvgPoolGradShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const PartialShape input, KnownSizes(context, 0, "orig_input_shape"));
  return GradientShape(context, input);
}

Status MaxPoolGrad(KernelContext& context) {
  const Tensor images = ImagesInput(context, 0);
  const Tensor gradient = ImagesInput(context, 2);
  const SlidingWindow window = *WindowOf(context.attrs(), context.input(0).shape());
  Tensor out = Tensor::Zeros(images.dtype(), images.shape());
  const simd::GreatestMover move = FindGreatestMover(out.dtype(), simd::PoolDirection::kBackward);
  const size_t bytes = window.channels * SizeOf(out.dtype());
  ForEachCell(window, [&](int64_t pooled, const Cell& cell) {
    move(cell.Pixels(window.channels), images.raw(), gradient.data<char>() + pooled * bytes,
         out.mutable_raw());
  });
  SetImagesOutput(context, std::move(out));
  return OkStatus();
}

Status MaxPoolGradGradShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(
      MergeShapes(context.input(0), context.input(2), "the images and their gradient").status());
  return PoolShape(context);
}

Status MaxPoolGradGrad(KernelContext& context) {
  const SlidingWindow window = *WindowOf(context.attrs(), context.input(0).shape());
  SetImagesOutput(context,
                  TakeAtGreatest(window, ImagesInput(context, 0), ImagesInput(context, 2)));
  return OkStatus();
}

Tensor SpreadOverWindows(const SlidingWindow& window, const Tensor& gradient) {
  if (gradient.size() > 0) {
    if (Tensor out = simd::MeanPoolGradientDirectly(window, gradient); out.has_value()) return out;
  }
  Tensor shares = gradient.Copy();
  Tensor out = Tensor::Zeros(
      shares.dtype(), {window.batch, window.rows.input, window.columns.input, window.channels});
  const size_t bytes = window.channels * SizeOf(out.dtype());
  const simd::Accumulator add(Op::kAdd, out.dtype());
  const Divider divide(out.dtype(), window.channels);
  ForEachCell(window, [&](int64_t pooled, const Cell& cell) {
    char* share = shares.mutable_data<char>() + pooled * bytes;
    divide(share, cell.count());
    cell.ForEachPixel([&](int64_t pixel) {
      add(out.mutable_data<char>() + pixel * bytes, share, window.channels);
    });
  });
  return out;
}

Status AvgPoolGrad(KernelContext& context) {
  const SlidingWindow window = *WindowOf(context.attrs(), context.output_shape());
  SetImagesOutput(context, SpreadOverWindows(window, ImagesInput(context, 1)));
  return OkStatus();
}

OpBuilder Pooling(OpBuilder op) {
  return op.Out("output", "T")
      .Attr("ksize", AttrKind::kInts)
      .Attr("strides", AttrKind::kInts)
      .Attr("padding", AttrKind::kString)
      .Attr("data_format", "NHWC");
}

OpBuilder MaxPooling(OpBuilder op, TypeSet types) {
  return Pooling(op)
      .TypeAttr("T", types, DType::kFloat32)
      .Attr("explicit_paddings", std::vector<int64_t>());
}

}  // namespace

void DefinePoolOps(OpRegistry& ops) {
  MaxPooling(ops.Define("MaxPool", "The greatest pixel of each window."), kRealTypes)
      .In("input", "T")
      .Shape(PoolShape)
      .Cpu(Pool<Op::kMaximum>);
  MaxPooling(ops.Define("MaxPoolGrad", "The gradient of MaxPool."), kFloatTypes)
      .In("orig_input", "T")
      .In("orig_output", "T")
      .In("grad", "T")
      .Shape(MaxPoolGradShape)
      .Cpu(MaxPoolGrad);
  Pooling(ops.Define("MaxPoolGradGrad", "The element of `grad` at each window's greatest pixel."))
      .In("orig_input", "T")
      .In("orig_output", "T")
      .In("grad", "T")
      .TypeAttr("T", kFloatTypes)
      .Shape(MaxPoolGradGradShape)
      .Cpu(MaxPoolGradGrad);
  Pooling(ops.Define("AvgPool", "The mean of each window, not counting the padding."))
      .In("value", "T")
      .TypeAttr("T", kFloatTypes)
      .Shape(PoolShape)
      .Cpu(Pool<Op::kAdd>);
  Pooling(ops.Define("AvgPoolGrad", "The gradient of AvgPool."))
      .In("orig_input_shape", DType::kInt32)
      .In("grad", "T")
      .TypeAttr("T", kFloatTypes)
      .Shape(AvgPoolGradShape)
      .Cost(CostOfShapeInput<0>)
      .Cpu(AvgPoolGrad);
}

}  // namespace shoal
