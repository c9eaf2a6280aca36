// Gradients of the ops that reshape, join, cut or rearrange tensors.

#include <algorithm>
#include <optional>
#include <vector>

#include "builder/autodiff/gradient_registry.h"
#include "builder/gradients/broadcasting.h"
#include "builder/gradients/families.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

InputGradients PassedOn(const GradientContext& c) {
  InputGradients gradients;
  for (int i = 0; i < c.op().num_outputs(); ++i) gradients.push_back(c.arrived(i));
  return gradients;
}

InputGradients ReshapeGradient(const GradientContext& c) {
  return {ops::Reshape(c.grad(), ops::ShapeOf(c.input(0)))};
}

InputGradients FillGradient(const GradientContext& c) { return {{}, ops::Sum(c.grad())}; }

InputGradients BroadcastToGradient(const GradientContext& c) {
  return {SummedToShapeOf(c.grad(), c.input(0))};
}

InputGradients SparseToDenseGradient(const GradientContext& c) {
  const Output grad = c.grad();
  const Output coordinates = ops::Reshape(c.input(0), ops::Stack({-1, ops::RankOf(grad)}));
  const Output picked = ops::Apply("GatherNd", {grad, coordinates});
  InputGradients gradients = {{}, {}, SummedToShapeOf(picked, c.input(2))};
  if (c.needs(3)) {
    const Output is_default = ops::Apply("SparseToDense", {c.input(0), c.input(1), false, true},
                                         {{"validate_indices", false}});
    gradients.emplace_back(ops::Sum(ops::Select(is_default, grad, 0)));
  }
  return gradients;
}

// `axis` counted from the front, if that is known before the step.
std::optional<int> KnownAxis(const Output& axis, const PartialShape& shape) {
  const std::optional<Tensor> value = ConstantValue(axis);
  if (!value) return std::nullopt;
  const auto given = static_cast<int>(IndexAt(*value));
  if (given < 0 && !shape.has_rank()) return std::nullopt;
  return given < 0 ? given + shape.rank() : given;
}

// The size of each piece along an axis: a constant, if the graph knows them all.
Output SizesAlong(const std::vector<Output>& pieces, const Output& axis,
                  std::optional<int> known_axis) {
  std::vector<int64_t> sizes;
  sizes.reserve(pieces.size());
  for (const Output& piece : pieces) {
    sizes.push_back(known_axis ? piece.shape().dim(*known_axis) : kUnknownDim);
  }
  if (std::find(sizes.begin(), sizes.end(), kUnknownDim) == sizes.end()) {
    return ops::Constant(axis.graph(), sizes);
  }
  std::vector<Input> shapes;
  shapes.reserve(pieces.size());
  for (const Output& piece : pieces) shapes.emplace_back(ops::ShapeOf(piece));
  return ops::At(ops::Transpose(ops::Stack(shapes), {1, 0}), axis);
}

std::vector<Output> SplitBy(const Output& x, const Output& sizes, int count, const Output& axis) {
  return ops::AddOp("SplitV", {x, sizes, ops::Cast(axis, DType::kInt32)}, {{"num_split", count}})
      .outputs();
}

// Gives each piece those of the rows that lie in it.
InputGradients DealRows(const IndexedSlices& rows, const std::vector<Output>& pieces) {
  InputGradients gradients;
  Output begin = ops::ConstantLike(rows.indices, 0);
  for (const Output& piece : pieces) {
    const Output shape = ops::ShapeOf(piece, rows.indices.dtype());
    const Output end = begin + ops::At(shape, 0);
    const Output inside =
        ops::Squeeze(ops::Apply("Where", {(rows.indices >= begin) & (rows.indices < end)}), {1});
    gradients.emplace_back(IndexedSlices{ops::Gather(rows.values, inside),
                                         ops::Gather(rows.indices, inside) - begin, shape});
    begin = end;
  }
  return gradients;
}

InputGradients PieceGradients(const GradientContext& c, const std::vector<Output>& pieces,
                              const Output& axis) {
  const std::optional<int> known_axis = KnownAxis(axis, c.output().shape());
  const Gradient& arrived = c.arrived();
  const bool stays_sparse = arrived.is_sparse() && known_axis.has_value();
  if (stays_sparse && known_axis == 0) return DealRows(arrived.slices(), pieces);
  const std::vector<Output> parts =
      SplitBy(stays_sparse ? arrived.values() : c.grad(), SizesAlong(pieces, axis, known_axis),
              static_cast<int>(pieces.size()), axis);
  InputGradients gradients(parts.begin(), parts.end());
  for (size_t i = 0; i < parts.size() && stays_sparse; ++i) {
    gradients[i] = IndexedSlices{parts[i], arrived.slices().indices, ops::ShapeOf(pieces[i])};
  }
  return gradients;
}

InputGradients ConcatV2Gradient(const GradientContext& c) {
  const std::vector<Output> inputs = c.op().inputs();
  return PieceGradients(c, {inputs.begin(), inputs.end() - 1}, inputs.back());
}

InputGradients ConcatGradient(const GradientContext& c) {
  const std::vector<Output> inputs = c.op().inputs();
  InputGradients gradients = PieceGradients(c, {inputs.begin() + 1, inputs.end()}, inputs.front());
  gradients.emplace(gradients.begin());
  return gradients;
}

InputGradients PackGradient(const GradientContext& c) {
  const std::vector<Output> parts =
      ops::AddOp("Unpack", {c.grad()}, {{"num", c.attr("N")}, {"axis", c.attr("axis")}}).outputs();
  return {parts.begin(), parts.end()};
}

std::vector<Input> AllGrads(const GradientContext& c) {
  std::vector<Input> grads;
  grads.reserve(c.op().num_outputs());
  for (int i = 0; i < c.op().num_outputs(); ++i) grads.emplace_back(c.grad(i));
  return grads;
}

InputGradients UnpackGradient(const GradientContext& c) {
  return {ops::Stack(AllGrads(c), static_cast<int>(c.attr("axis").AsInt()))};
}

InputGradients SplitGradient(const GradientContext& c) {
  if (c.op().num_outputs() == 1) return {{}, c.arrived()};
  return {{}, ops::Concat(AllGrads(c), c.input(0))};
}

InputGradients SplitVGradient(const GradientContext& c) {
  if (c.op().num_outputs() == 1) return {c.arrived()};
  return {ops::Concat(AllGrads(c), c.input(2))};
}

InputGradients SliceGradient(const GradientContext& c) {
  const Output grad = c.grad();
  const Output before = c.input(1);
  const Output after =
      ops::ShapeOf(c.input(0), before.dtype()) - ops::ShapeOf(grad, before.dtype()) - before;
  return {ops::Apply("Pad", {grad, ops::Stack({before, after}, 1)})};
}

InputGradients PadGradient(const GradientContext& c) {
  const Output grad = c.grad();
  const Output before = ops::Gather(c.input(1), 0, 1);
  const Output inside = ops::Slice(grad, before, ops::ShapeOf(c.input(0), before.dtype()));
  if (c.op().num_inputs() == 2 || !c.needs(2)) return {inside};
  const Output is_padding = ops::Apply("PadV2", {ops::ZerosLike(inside), c.input(1), 1});
  return {inside, {}, ops::Sum(ops::Select(ops::Equal(is_padding, 1), grad, 0))};
}

Attrs SubscriptMasks(const GradientContext& c) {
  Attrs masks;
  for (const char* name :
       {"begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"}) {
    masks.Set(name, c.attr(name));
  }
  return masks;
}

InputGradients StridedSliceGradient(const GradientContext& c) {
  const Output shape = ops::ShapeOf(c.input(0), c.input(1).dtype());
  return {ops::Apply("StridedSliceGrad", {shape, c.input(1), c.input(2), c.input(3), c.grad()},
                     SubscriptMasks(c))};
}

InputGradients StridedSliceGradGradient(const GradientContext& c) {
  InputGradients gradients(4);
  gradients.emplace_back(ops::Apply("StridedSlice", {c.grad(), c.input(1), c.input(2), c.input(3)},
                                    SubscriptMasks(c)));
  return gradients;
}

// Splits each axis in two, the repeat and the index within it, and sums over the repeats.
InputGradients TileGradient(const GradientContext& c) {
  const Output multiples = c.input(1);
  const Output sizes = ops::ShapeOf(c.input(0), multiples.dtype());
  const Output split_shape = ops::Reshape(ops::Stack({multiples, sizes}, 1), {-1});
  const Output repeats = ops::Range(0, ops::NumElements(split_shape), 2);
  return {ops::Sum(ops::Reshape(c.grad(), split_shape), repeats)};
}

InputGradients TransposeGradient(const GradientContext& c) {
  const Output order = c.input(1) % ops::NumElements(c.input(1), c.input(1).dtype());
  return {ops::Transpose(c.grad(), ops::Apply("InvertPermutation", {order}))};
}

// For an op that is linear in its first input, and whose transpose is `op` on the same others.
InputGradients OpOnGrad(const GradientContext& c, std::string_view op, Attrs attrs = {}) {
  std::vector<Input> inputs = {c.grad()};
  for (int i = 1; i < c.op().num_inputs(); ++i) inputs.emplace_back(c.input(i));
  return {ops::Apply(op, inputs, std::move(attrs))};
}

InputGradients SameOpOnGrad(const GradientContext& c) { return OpOnGrad(c, c.op().type()); }

InputGradients ReverseSequenceGradient(const GradientContext& c) {
  return OpOnGrad(c, "ReverseSequence",
                  {{"seq_dim", c.attr("seq_dim")}, {"batch_dim", c.attr("batch_dim")}});
}

InputGradients MirrorGradient(const GradientContext& c) {
  const bool pads = c.op().type() == "MirrorPad";
  return OpOnGrad(c, pads ? "MirrorPadGrad" : "MirrorPad", {{"mode", c.attr("mode")}});
}

InputGradients BlockGradient(const GradientContext& c) {
  return OpOnGrad(c, c.op().type() == "SpaceToBatchND" ? "BatchToSpaceND" : "SpaceToBatchND");
}

}  // namespace

void DefineArrayGradients(GradientRegistry& gradients) {
  for (const char* op : {"IdentityN", "EnsureShape", "Print", "ReadVariableOp"}) {
    gradients.Define(op, PassedOn);
  }
  for (const char* op : {"Reshape", "Squeeze", "ExpandDims"}) gradients.Define(op, ReshapeGradient);
  gradients.Define("Fill", FillGradient);
  gradients.Define("SparseToDense", SparseToDenseGradient);
  gradients.Define("ConcatV2", ConcatV2Gradient);
  gradients.Define("Concat", ConcatGradient);
  gradients.Define("Pack", PackGradient);
  gradients.Define("Unpack", UnpackGradient);
  gradients.Define("Split", SplitGradient);
  gradients.Define("SplitV", SplitVGradient);
  gradients.Define("Slice", SliceGradient);
  gradients.Define("Pad", PadGradient);
  gradients.Define("PadV2", PadGradient);
  gradients.Define("StridedSlice", StridedSliceGradient);
  gradients.Define("StridedSliceGrad", StridedSliceGradGradient);
  gradients.Define("BroadcastTo", BroadcastToGradient);
  gradients.Define("Tile", TileGradient);
  gradients.Define("Transpose", TransposeGradient);
  gradients.Define("ReverseV2", SameOpOnGrad);
  gradients.Define("ReverseSequence", ReverseSequenceGradient);
  for (const char* op : {"MirrorPad", "MirrorPadGrad"}) gradients.Define(op, MirrorGradient);
  for (const char* op : {"SpaceToBatchND", "BatchToSpaceND"}) gradients.Define(op, BlockGradient);
  gradients.Define("MatrixBandPart", SameOpOnGrad);

  gradients.DefineNone({"ZerosLike", "OnesLike", "OneHot"});
  // What comes out of a variable's update, a queue or an accumulator counts as a constant.
  gradients.DefineNone({"Assign", "AssignAdd", "AssignSub", "StridedSliceAssign", "ScatterUpdate",
                        "ScatterAdd", "ScatterSub", "ScatterMul", "ScatterDiv", "ScatterMin",
                        "ScatterMax", "ScatterNdUpdate", "ScatterNdAdd", "ScatterNdSub",
                        "QueueDequeueV2", "QueueDequeueManyV2", "QueueDequeueUpToV2",
                        "ResourceAccumulatorTakeGradient"});
}

}  // namespace shoal
