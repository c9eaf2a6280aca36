#pragma once

#include "graph/shape_context.h"
#include "kernel/array_shapes.h"
#include "ops/math/reduction_ops.h"
#include "ops/nn/image_layout.h"

namespace shoal {

// The channel axis of `x`, merged with the vectors that are inputs [first, end).
inline Result<PartialShape> ChannelsShape(ShapeContext& context, const PartialShape& x, int first,
                                          int end) {
  SHOAL_ASSIGN_OR_RETURN(const bool channels_first, HasChannelsFirst(context.attrs()));
  if (x.has_rank() && x.rank() < 2) {
    return InvalidArgument("the input must have at least rank 2, but its shape is ", x);
  }
  PartialShape channels = {x.dim(channels_first ? 1 : -1)};
  for (int i = first; i < end; ++i) {
    SHOAL_ASSIGN_OR_RETURN(
        channels,
        MergeShapes(channels, context.input(i), "the channels and a vector with a value for each"));
  }
  return channels;
}

// Moves between a layer and vectors with an element for each channel.
class Channels {
 public:
  Channels(const Attrs& attrs, const Shape& layer) {
    const int axis = *HasChannelsFirst(attrs) ? 1 : layer.rank() - 1;
    vector_ = stretchable_ = {layer.dim(axis)};
    while (stretchable_.rank() < layer.rank() - axis) stretchable_.Append(1);
    others_.set().reset(axis);
    count_ = static_cast<double>(layer.Product(0, axis) * layer.Product(axis + 1, layer.rank()));
  }

  // Elements in each channel.
  double count() const { return count_; }
  Tensor Spread(const Tensor& vector) const { return vector.Reshaped(stretchable_); }
  Tensor Sum(Tensor layer) const {
    return ReduceAxes(simd::Op::kAdd, std::move(layer), others_, vector_);
  }

 private:
  Shape vector_;
  Shape stretchable_;
  AxisSet others_;
  double count_;
};

}  // namespace shoal
