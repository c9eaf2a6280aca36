// Gradients of the ops that pick, deal out or combine rows by index.

#include <optional>
#include <string>
#include <vector>

#include "builder/gradient_registry.h"
#include "builder/gradients/families.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

// A table's shape, measured beside it so that the table need not travel for that.
Output TableShape(const Output& table, DType dtype = DType::kInt32) {
  if (table.dtype() == DType::kResource || table.shape().IsFullyKnown()) {
    return ShapeOfValue(table, dtype);
  }
  const Scope beside = table.graph().ColocateWith(table.op(), true);
  return ops::ShapeOf(table, dtype);
}

// The gradient of a table of which the rows at `indices`, of any rank, were read.
IndexedSlices RowsRead(const Output& table, const Output& indices, const Output& grad) {
  const Output shape = TableShape(table);
  if (indices.shape().rank() == 1) return {grad, indices, shape};
  const Output count = ops::ExpandDims(ops::NumElements(indices), 0);
  return {ops::Reshape(grad, ops::Concat({count, ops::RowsFrom(shape, 1)}, 0)),
          ops::Reshape(indices, count), shape};
}

// The same gather from a table of row numbers tells which row each slice of `grad` belongs to.
Output GatherAlongAxisGradient(const GradientContext& c, const Output& axis) {
  const Output shape = TableShape(c.input(0), DType::kInt64);
  const Output front_axis = ops::Cast(axis, DType::kInt32) % ops::NumElements(shape);
  const Output rows_shape = ops::Rows(shape, 0, front_axis + 1);
  const Output count = ops::Prod(rows_shape, 0);
  const Output numbers = ops::Reshape(ops::Range(0, count), rows_shape);
  const Output rows = ops::Apply("GatherV2", {numbers, c.input(1), front_axis},
                                 {{"batch_dims", c.attr("batch_dims")}});
  return ops::Reshape(ops::UnsortedSegmentSum(c.grad(), rows, count), shape);
}

InputGradients GatherGradient(const GradientContext& c) {
  return {RowsRead(c.input(0), c.input(1), c.grad())};
}

InputGradients GatherV2Gradient(const GradientContext& c) {
  const std::optional<Tensor> axis = ConstantValue(c.input(2));
  const PartialShape shape = c.input(0).shape();
  const bool takes_rows =
      axis && (IndexAt(*axis) == 0 || (shape.has_rank() && IndexAt(*axis) == -shape.rank()));
  return takes_rows ? GatherGradient(c) : InputGradients{GatherAlongAxisGradient(c, c.input(2))};
}

InputGradients ResourceGatherGradient(const GradientContext& c) {
  const int64_t batch_dims = c.attr("batch_dims").AsInt();
  if (batch_dims == 0) return GatherGradient(c);
  const Output axis =
      batch_dims > 0 ? ops::Constant(c.graph(), batch_dims) : ops::RankOf(c.input(1)) + batch_dims;
  return {GatherAlongAxisGradient(c, axis)};
}

InputGradients GatherNdGradient(const GradientContext& c) {
  const Output indices = c.input(1);
  if (indices.shape().rank() == 2 && indices.shape().dim(1) == 1) {
    return {RowsRead(c.input(0), ops::Squeeze(indices, {1}), c.grad())};
  }
  return {ops::Apply("ScatterNd", {indices, c.grad(), TableShape(c.input(0), indices.dtype())})};
}

InputGradients ScatterNdGradient(const GradientContext& c) {
  return {{}, ops::Apply("GatherNd", {c.grad(), c.input(0)})};
}

// Deals out the rows' positions in the same way, and stitches the gradients back by them.
InputGradients DynamicPartitionGradient(const GradientContext& c) {
  const Output partitions = c.input(1);
  const bool is_flat = partitions.shape().rank() == 1;
  Output positions = ops::Range(0, ops::NumElements(partitions));
  if (!is_flat) positions = ops::Reshape(positions, ops::ShapeOf(partitions));
  const std::vector<Output> dealt = ops::AddOp("DynamicPartition", {positions, partitions},
                                               {{"num_partitions", c.attr("num_partitions")}})
                                        .outputs();
  std::vector<Input> inputs(dealt.begin(), dealt.end());
  for (int i = 0; i < c.op().num_outputs(); ++i) inputs.emplace_back(c.grad(i));
  const Output rows = ops::Apply("ParallelDynamicStitch", inputs);
  return {is_flat ? rows : ops::Reshape(rows, ops::ShapeOf(c.input(0)))};
}

// As in TensorFlow, a row that a later one overwrote still gets the gradient at its index.
InputGradients DynamicStitchGradient(const GradientContext& c) {
  const int count = c.op().num_inputs() / 2;
  const Output grad = c.grad();
  InputGradients gradients(count);
  for (int i = 0; i < count; ++i) gradients.emplace_back(ops::Gather(grad, c.input(i)));
  return gradients;
}

// The segments of a Segment* or an UnsortedSegment* node, for use on other data.
class Segments {
 public:
  explicit Segments(const GradientContext& c)
      : ids_(c.input(1)), count_(c.op().num_inputs() == 3 ? c.input(2) : Output()) {}

  // `reduction` is "Sum" or "Prod".
  Output Reduce(const std::string& reduction, const Output& data) const {
    if (!count_) return ops::Apply("Segment" + reduction, {data, ids_});
    return ops::Apply("UnsortedSegment" + reduction, {data, ids_, count_});
  }

  // For each row of the data, its segment's row of `totals`; zeros if its id is negative.
  Output Spread(const Output& totals) const {
    if (!count_) return ops::Gather(totals, ids_);
    const Output one_row = ops::Concat({Input({1}), ops::RowsFrom(ops::ShapeOf(totals), 1)}, 0);
    const Output zeros = ops::Zeros(totals.graph(), one_row, totals.dtype());
    return ops::Gather(ops::Concat({zeros, totals}, 0), ops::Maximum(ids_, -1) + 1);
  }

 private:
  Output ids_;
  // Null if the ids are sorted.
  Output count_;
};

InputGradients SegmentSumGradient(const GradientContext& c) {
  return {Segments(c).Spread(c.grad())};
}

// The share of its segment's gradient that each of the rows gets, by the op `spread`.
Output SharesOfRows(const std::string& spread, const Output& grad, const Output& ids) {
  const Output count = ops::NumElements(ids);
  return ops::Apply(spread, {grad, ops::Range(0, count), ids, count});
}

InputGradients SegmentMeanGradient(const GradientContext& c) {
  return {SharesOfRows("SparseSegmentMeanGrad", c.grad(), c.input(1))};
}

// The rows that tie for the extreme share its gradient equally.
InputGradients SegmentExtremeGradient(const GradientContext& c) {
  const Segments segments(c);
  const Output data = c.input(0);
  const Output wins = ops::Cast(ops::Equal(data, segments.Spread(c.output())), data.dtype());
  return {wins * segments.Spread(c.grad() / ops::Maximum(segments.Reduce("Sum", wins), 1))};
}

// The product of the other rows, found without dividing by a zero.
InputGradients SegmentProdGradient(const GradientContext& c) {
  const Segments segments(c);
  const Output data = c.input(0);
  const Output is_zero = ops::Cast(ops::Equal(data, 0), data.dtype());
  const Output factors = data + is_zero;
  const Output no_other_zero =
      ops::Equal(segments.Spread(segments.Reduce("Sum", is_zero)), is_zero);
  return {ops::Cast(no_other_zero, data.dtype()) *
          segments.Spread(c.grad() * segments.Reduce("Prod", factors)) / factors};
}

InputGradients SparseSegmentGradient(const GradientContext& c) {
  const std::string& op = c.op().type();
  const std::string spread = op.substr(0, op.find("WithNumSegments")) + "Grad";
  const Output shape = TableShape(c.input(0));
  if (c.attr("sparse_gradient").AsBool()) {
    return {IndexedSlices{SharesOfRows(spread, c.grad(), c.input(2)), c.input(1), shape}};
  }
  return {ops::Apply(spread, {c.grad(), c.input(1), c.input(2), ops::At(shape, 0)})};
}

}  // namespace

void DefineLookupGradients(GradientRegistry& gradients) {
  gradients.Define("Gather", GatherGradient);
  gradients.Define("GatherV2", GatherV2Gradient);
  gradients.Define("ResourceGather", ResourceGatherGradient);
  gradients.Define("GatherNd", GatherNdGradient);
  gradients.Define("ScatterNd", ScatterNdGradient);
  gradients.Define("DynamicPartition", DynamicPartitionGradient);
  gradients.Define("DynamicStitch", DynamicStitchGradient);
  gradients.Define("ParallelDynamicStitch", DynamicStitchGradient);

  gradients.Define("SegmentMean", SegmentMeanGradient);
  for (const std::string prefix : {"Segment", "UnsortedSegment"}) {
    gradients.Define(prefix + "Sum", SegmentSumGradient);
    gradients.Define(prefix + "Prod", SegmentProdGradient);
    gradients.Define(prefix + "Min", SegmentExtremeGradient);
    gradients.Define(prefix + "Max", SegmentExtremeGradient);
  }
  for (const std::string op : {"SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN"}) {
    gradients.Define(op, SparseSegmentGradient);
    gradients.Define(op + "WithNumSegments", SparseSegmentGradient);
  }
}

}  // namespace shoal
