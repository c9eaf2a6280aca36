// The operations that only move elements.

#include <algorithm>

#include "extras/remote/draft.h"
#include "kernel/map_elements.h"
#include "shoal/ops.h"

namespace shoal::remote {
namespace {

// The starts of a block in `x`, as int64 scalars that keep it inside.
std::vector<Operand> TakeStarts(const Draft& draft, const Operand& x, const Shape& block,
                                const std::vector<Operand>& starts) {
  const Shape& shape = x.type().shape();
  if (std::ssize(starts) != shape.rank())
    draft.Refuse(x.type(), " needs ", shape.rank(), " starts, not ", starts.size());
  if (!std::ranges::equal(block.dims(), shape.dims(), std::less_equal()))
    draft.Refuse("a block of shape ", block, " does not fit in ", x.type());
  std::vector<Operand> inside;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    Operand start = draft.TakeArray(starts[axis], kIntegerTypes);
    if (start.type().shape().rank() != 0) draft.Refuse("a start is a scalar, not ", start.type());
    if (start.type().dtype() != DType::kUInt64) start = Convert(start, DType::kInt64);
    inside.push_back(Convert(Clamp(start, 0, shape.dim(axis) - block.dim(axis)), DType::kInt64));
  }
  return inside;
}

Output StackFrom(const Outputs& scalars, int first) {
  return ops::Stack({scalars.begin() + first, scalars.end()});
}

}  // namespace

Operand Broadcast(const Operand& x, const Shape& shape) {
  const Draft draft("Broadcast", {x});
  const Operand array = draft.TakeArray(x);
  const Result<PartialShape> common = BroadcastTogether(array.type().shape(), shape);
  if (!common.ok() || *common != shape) draft.Refuse(x.type(), " does not broadcast to ", shape);
  return draft.EmitArray(
      Type(x.type().dtype(), shape), {array}, [](const Outputs& in) { return in[0]; },
      /*is_elementwise=*/true);
}

Operand Reshape(const Operand& x, const Shape& shape) {
  const Draft draft("Reshape", {x});
  const Operand array = draft.TakeArray(x);
  if (shape.num_elements() != x.type().shape().num_elements())
    draft.Refuse(x.type(), " does not have as many elements as the shape ", shape);
  if (shape == x.type().shape()) return draft.Yield(array.state().value);
  return draft.EmitArray(Type(x.type().dtype(), shape), {array}, [shape](const Outputs& in) {
    return ops::Reshape(in[0], Indices(shape.dims()));
  });
}

Operand Transpose(const Operand& x, const Axes& permutation) {
  const Draft draft("Transpose", {x});
  const Operand array = draft.TakeArray(x);
  if (draft.MarkAxes(array, permutation).size() != permutation.size())
    draft.Refuse("[", StrJoin(permutation), "] does not list every axis of ", x.type());
  if (std::is_sorted(permutation.begin(), permutation.end()))
    return draft.Yield(array.state().value);
  Shape shape;
  for (const int64_t axis : permutation) shape.Append(x.type().shape().dim(static_cast<int>(axis)));
  return draft.EmitArray(Type(x.type().dtype(), shape), {array}, [permutation](const Outputs& in) {
    return ops::Transpose(in[0], Indices(permutation));
  });
}

Operand Reverse(const Operand& x, const Axes& axes) {
  const Draft draft("Reverse", {x});
  const Operand array = draft.TakeArray(x);
  draft.MarkAxes(array, axes);
  return draft.EmitArray(x.type(), {array}, [axes](const Outputs& in) {
    return ops::Apply("ReverseV2", {in[0], Indices(axes)});
  });
}

Operand Slice(const Operand& x, const std::vector<int64_t>& starts,
              const std::vector<int64_t>& limits, std::vector<int64_t> strides) {
  const Draft draft("Slice", {x});
  const Operand array = draft.TakeArray(x);
  Shape shape = x.type().shape();
  const auto rank = static_cast<size_t>(shape.rank());
  if (strides.empty()) strides.assign(rank, 1);
  if (starts.size() != rank || limits.size() != rank || strides.size() != rank)
    draft.Refuse(x.type(), " needs a start, a limit and a stride for each of its ", rank, " axes");
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (starts[axis] < 0 || starts[axis] > limits[axis] || limits[axis] > shape.dim(axis)) {
      draft.Refuse(starts[axis], ":", limits[axis], " is not a range within axis ", axis, " of ",
                   x.type());
    }
    if (strides[axis] < 1) draft.Refuse("a stride must be positive, not ", strides[axis]);
    const int64_t length = limits[axis] - starts[axis];
    shape.set_dim(axis, length == 0 ? 0 : (length - 1) / strides[axis] + 1);
  }
  if (shape == x.type().shape()) return draft.Yield(array.state().value);
  return draft.EmitArray(Type(x.type().dtype(), shape), {array}, [=](const Outputs& in) {
    return ops::Apply("StridedSlice", {in[0], Indices(starts), Indices(limits), Indices(strides)});
  });
}

Operand DynamicSlice(const Operand& x, const std::vector<Operand>& starts, const Shape& block) {
  const Draft draft("DynamicSlice", {x});
  const Operand array = draft.TakeArray(x);
  std::vector<Operand> inputs = TakeStarts(draft, array, block, starts);
  if (block == x.type().shape()) return draft.Yield(array.state().value);
  inputs.insert(inputs.begin(), array);
  return draft.EmitArray(Type(x.type().dtype(), block), inputs, [block](const Outputs& in) {
    return ops::Slice(in[0], StackFrom(in, 1), Indices(block.dims()));
  });
}

Operand DynamicUpdateSlice(const Operand& x, const Operand& block,
                           const std::vector<Operand>& starts) {
  const Draft draft("DynamicUpdateSlice", {x, block});
  std::vector<Operand> inputs = draft.TakeArrays({x, block});
  const Type type = inputs[0].type();
  const Shape size = inputs[1].type().shape();
  const std::vector<Operand> inside = TakeStarts(draft, inputs[0], size, starts);
  if (size == type.shape()) return draft.Yield(inputs[1].state().value);
  inputs.insert(inputs.end(), inside.begin(), inside.end());
  return draft.EmitArray(type, inputs, [=](const Outputs& in) {
    const Output before = StackFrom(in, 2);
    const Output after = ops::Sub(Indices(type.shape().dims()), before + Indices(size.dims()));
    const Output margins = ops::Stack({before, after}, 1);
    const Output all = ops::Fill(Indices(size.dims()), ops::Constant(before.graph(), true));
    const Output updated =
        ops::Select(ops::Apply("Pad", {all, margins}), ops::Apply("Pad", {in[1], margins}), in[0]);
    updated.set_shape(type.shape());
    return updated;
  });
}

Operand Concatenate(const std::vector<Operand>& arrays, int64_t axis) {
  const Draft draft("Concatenate", arrays);
  const std::vector<Operand> taken = draft.TakeArrays(arrays);
  draft.MarkAxes(taken[0], {axis});
  if (taken.size() == 1) return draft.Yield(taken[0].state().value);
  const auto along = static_cast<int>(axis);
  PartialShape pattern = taken[0].type().shape();
  pattern.set_dim(along, kUnknownDim);
  int64_t length = 0;
  for (const Operand& array : taken) {
    if (!pattern.CouldBe(array.type().shape())) {
      draft.Refuse(taken[0].type(), " and ", array.type(), " differ in more than the size of axis ",
                   axis);
    }
    if (__builtin_add_overflow(length, array.type().shape().dim(along), &length))
      draft.Refuse("the result would be too long");
  }
  pattern.set_dim(along, length);
  return draft.EmitArray(Type(taken[0].type().dtype(), pattern.ToShape()), taken,
                         [along](const Outputs& in) {
                           return ops::Concat({in.begin(), in.end()}, along);
                         });
}

}  // namespace shoal::remote
