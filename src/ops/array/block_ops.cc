// SpaceToBatchND and BatchToSpaceND, with which TensorFlow builds dilated convolutions.

#include <algorithm>
#include <vector>

#include "kernel/array_shapes.h"
#include "kernel/op_registry.h"
#include "kernel/window.h"
#include "ops/array/families.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

// How the axes after the first are cut into blocks, once they have their margins.
class Blocking {
 public:
  // The shapes of the two tensors are already checked.
  static Result<Blocking> Of(const Tensor& block_shape, const Tensor& margins) {
    Blocking blocking;
    blocking.blocks_ = Indices(block_shape);
    blocking.margins_ = Indices(margins);
    if (std::ranges::any_of(blocking.blocks_, [](int64_t size) { return size < 1; }) ||
        std::ranges::any_of(blocking.margins_, [](int64_t size) { return size < 0; })) {
      return InvalidArgument("the block sizes ", Summarize(block_shape, 10), " must be positive, ",
                             "and the margins ", Summarize(margins, 20), " not negative");
    }
    return blocking;
  }

  Result<PartialShape> ToBatch(PartialShape shape) const {
    for (int i = 0; i < count(); ++i) {
      const int64_t padded = AddSizes(shape.dim(i + 1), Margin(i));
      if (padded != kUnknownDim && padded % blocks_[i] != 0) {
        return InvalidArgument("a padded size of ", padded, " is no multiple of ", blocks_[i]);
      }
      shape.set_dim(0, MultiplySizes(shape.dim(0), blocks_[i]));
      shape.set_dim(i + 1, padded == kUnknownDim ? padded : padded / blocks_[i]);
    }
    return shape;
  }

  Result<PartialShape> ToSpace(PartialShape shape) const {
    for (int i = 0; i < count(); ++i) {
      const int64_t batch = shape.dim(0);
      const int64_t padded = MultiplySizes(shape.dim(i + 1), blocks_[i]);
      if (batch != kUnknownDim && batch % blocks_[i] != 0) {
        return InvalidArgument("the batch size is no multiple of the number of places in a block");
      }
      if (padded != kUnknownDim && padded < Margin(i)) {
        return InvalidArgument("cannot crop ", Margin(i), " elements from ", padded);
      }
      shape.set_dim(0, batch == kUnknownDim ? batch : batch / blocks_[i]);
      shape.set_dim(i + 1, padded == kUnknownDim ? padded : padded - Margin(i));
    }
    return shape;
  }

  Shape Padded(Shape space) const {
    for (int i = 0; i < count(); ++i) space.set_dim(i + 1, space.dim(i + 1) + Margin(i));
    return space;
  }

  // A padded tensor without its margins.
  Window Inside(const Shape& padded) const {
    Window window(padded);
    for (int i = 0; i < count(); ++i) {
      window.Narrow(i + 1, margins_[size_t{2} * i], padded.dim(i + 1) - Margin(i));
    }
    return window;
  }

  // A padded tensor in the order of the batch: the place in a block comes first.
  Window ByPlace(const Shape& padded) const {
    Window window(padded);
    std::vector<Window::Axis> places;
    for (int i = 0; i < count(); ++i) {
      places.push_back({blocks_[i], window.axes[i + 1].step});
      window.Narrow(i + 1, 0, padded.dim(i + 1) / blocks_[i], blocks_[i]);
    }
    window.axes.insert(window.axes.begin(), places.begin(), places.end());
    return window;
  }

 private:
  int count() const { return static_cast<int>(blocks_.size()); }
  int64_t Margin(size_t i) const { return AddSizes(margins_[2 * i], margins_[2 * i + 1]); }

  std::vector<int64_t> blocks_;
  std::vector<int64_t> margins_;
};

template <bool kToBatch>
Status BlockShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const PartialShape blocks, InputOfRank(context, 1, 1, "block_shape"));
  if (!context.input(2).CouldBe({blocks.dim(0), 2})) {
    return InvalidArgument(kToBatch ? "paddings" : "crops", " must have two sizes for each of ",
                           "block_shape ", blocks, ", but has shape ", context.input(2));
  }
  PartialShape shape = context.input(0);
  if (!shape.has_rank()) return OkStatus();
  if (blocks.dim(0) >= shape.rank()) {
    return InvalidArgument("the shape ", shape, " has too few axes for block_shape ", blocks);
  }
  if (context.value(1) != nullptr && context.value(2) != nullptr) {
    SHOAL_ASSIGN_OR_RETURN(const auto blocking, Blocking::Of(*context.value(1), *context.value(2)));
    SHOAL_ASSIGN_OR_RETURN(shape, kToBatch ? blocking.ToBatch(shape) : blocking.ToSpace(shape));
  } else {
    const int64_t last = blocks.dim(0) == kUnknownDim ? shape.rank() - 1 : blocks.dim(0);
    for (int axis = 0; axis <= last && axis < shape.rank(); ++axis)
      shape.set_dim(axis, kUnknownDim);
  }
  context.set_output(0, std::move(shape));
  return OkStatus();
}

// The kernels work the shapes out again, as the sizes may lie in memory that a peer can write.
Status SpaceToBatch(KernelContext& context) {
  const Tensor& input = context.input(0);
  SHOAL_ASSIGN_OR_RETURN(const Blocking blocking, Blocking::Of(context.input(1), context.input(2)));
  SHOAL_ASSIGN_OR_RETURN(const PartialShape shape, blocking.ToBatch(input.shape()));
  if (input.size() == 0) {
    context.SetOutput(0, Tensor::Zeros(input.dtype(), shape.ToShape()));
    return OkStatus();
  }
  Tensor padded = Tensor::Zeros(input.dtype(), blocking.Padded(input.shape()));
  WriteWindow(input, blocking.Inside(padded.shape()), padded);
  context.SetOutput(0, ReadWindow(padded, blocking.ByPlace(padded.shape()), shape.ToShape()));
  return OkStatus();
}

Status BatchToSpace(KernelContext& context) {
  const Tensor& input = context.input(0);
  SHOAL_ASSIGN_OR_RETURN(const Blocking blocking, Blocking::Of(context.input(1), context.input(2)));
  SHOAL_ASSIGN_OR_RETURN(const PartialShape shape, blocking.ToSpace(input.shape()));
  if (shape.num_elements() == 0) {
    context.Allocate(0, shape.ToShape());
    return OkStatus();
  }
  Tensor padded(input.dtype(), blocking.Padded(shape.ToShape()));
  WriteWindow(input, blocking.ByPlace(padded.shape()), padded);
  context.SetOutput(0, ReadWindow(padded, blocking.Inside(padded.shape()), shape.ToShape()));
  return OkStatus();
}

OpBuilder DefineBlocking(OpRegistry& ops, const char* name, std::string_view doc,
                         const char* margins, const char* margins_type) {
  return ops.Define(name, doc)
      .In("input", "T")
      .In("block_shape", "Tblock_shape")
      .In(margins, margins_type)
      .Out("output", "T")
      .TypeAttr("T", kPlainTypes)
      .TypeAttr("Tblock_shape", kIndexTypes, DType::kInt32)
      .TypeAttr(margins_type, kIndexTypes, DType::kInt32);
}

}  // namespace

void DefineBlockOps(OpRegistry& ops) {
  DefineBlocking(ops, "SpaceToBatchND", "Pads, then makes a batch for each place in a block.",
                 "paddings", "Tpaddings")
      .Shape(BlockShape<true>)
      .Cpu(SpaceToBatch);
  DefineBlocking(ops, "BatchToSpaceND", "Undoes SpaceToBatchND.", "crops", "Tcrops")
      .Shape(BlockShape<false>)
      .Cpu(BatchToSpace);
}

}  // namespace shoal
