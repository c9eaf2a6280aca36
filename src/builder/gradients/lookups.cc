// Gradients of the ops that pick, deal out or combine rows by index.

#include <algorithm>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "builder/autodiff/gradient_registry.h"
#include "builder/core/growing.h"
#include "builder/core/state.h"
#include "builder/core/widening.h"
#include "builder/gradients/broadcasting.h"
#include "builder/gradients/families.h"
#include "builder/gradients/products.h"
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

// Shapes are int32, as in TensorFlow, unless the table is known to have too many rows for that.
DType ShapeTypeOf(const Output& table) {
  const std::vector<PartialShape> held = builder::HandleShapes(table);
  return (held.empty() ? table.shape() : held[0]).dim(0) > INT32_MAX ? DType::kInt64
                                                                     : DType::kInt32;
}

// The gradient of a table of which the rows at `indices`, of any rank, were read.
IndexedSlices RowsRead(const Output& table, const Output& indices, const Output& grad) {
  const Output shape = TableShape(table, ShapeTypeOf(table));
  if (indices.shape().rank() == 1) return {grad, indices, shape};
  const Output count = ops::ExpandDims(ops::NumElements(indices, shape.dtype()), 0);
  // The length of a growing table's rows is known without asking its task.
  const Output row = builder::IsGrowing(table)
                         ? ops::ConstantLike(shape, {builder::HandleShapes(table).at(0).dim(1)})
                         : ops::RowsFrom(shape, 1);
  return {ops::Reshape(grad, ops::Concat({count, row}, 0)), ops::Reshape(indices, count), shape};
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

// With the gathered axes in front, the slices are summed like rows. The planner makes one pass of
// that, as it does for TensorFlow's graphs.
Output GatherAlongKnownAxisGradient(const GradientContext& c, int axis) {
  const auto to_front = [](int first, int count, int rank) {
    std::vector<int32_t> order(rank);
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin(), order.begin() + first, order.begin() + first + count);
    return Tensor::Vector<int32_t>(order);
  };
  const int rank = c.input(0).shape().rank();
  const int picked = c.input(1).shape().rank();
  const Output slices = ops::Transpose(c.grad(), to_front(axis, picked, rank + picked - 1));
  const Output count = ops::At(TableShape(c.input(0), DType::kInt64), axis);
  return ops::Transpose(ops::UnsortedSegmentSum(slices, c.input(1), count),
                        to_front(1, axis, rank));
}

InputGradients GatherGradient(const GradientContext& c) {
  return {RowsRead(c.input(0), c.input(1), c.grad())};
}

InputGradients GatherV2Gradient(const GradientContext& c) {
  const std::optional<Tensor> axis = ConstantValue(c.input(2));
  if (axis && IndexAt(*axis) == 0) return GatherGradient(c);
  const int rank = c.input(0).shape().rank();
  if (axis && rank > 0 && c.input(1).shape().has_rank() && c.attr("batch_dims").AsInt() == 0) {
    return {GatherAlongKnownAxisGradient(c, static_cast<int>((IndexAt(*axis) + rank) % rank))};
  }
  return {GatherAlongAxisGradient(c, c.input(2))};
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
  const Output shape = TableShape(c.input(0), indices.dtype());
  return {
      ops::Cast(ops::Apply("ScatterNd", {indices, Widened(c.grad()), shape}), c.output().dtype())};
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

// A row of zeros, and then those of `rows`.
Output AfterZeroRow(const Output& rows) {
  const Output one_row = ops::Concat({Input({1}), ops::RowsFrom(ops::ShapeOf(rows), 1)}, 0);
  return ops::Concat({ops::Zeros(rows.graph(), one_row, rows.dtype()), rows}, 0);
}

// ParallelDynamicStitch is for indices that do not repeat.
InputGradients ParallelStitchGradient(const GradientContext& c) {
  const int count = c.op().num_inputs() / 2;
  const Output grad = c.grad();
  InputGradients gradients(count);
  for (int i = 0; i < count; ++i) gradients.emplace_back(ops::Gather(grad, c.input(i)));
  return gradients;
}

// Stitching the rows' numbers shows which were overwritten by later ones, and so get no gradient.
InputGradients StitchGradient(const GradientContext& c) {
  const int count = c.op().num_inputs() / 2;
  std::vector<Input> inputs;
  inputs.reserve(c.op().num_inputs());
  for (int i = 0; i < count; ++i) inputs.emplace_back(c.input(i));
  Output begin = ops::Constant(c.graph(), 0);
  for (int i = 0; i < count; ++i) {
    const Output end = begin + ops::NumElements(c.input(i));
    inputs.emplace_back(ops::Reshape(ops::Range(begin, end), ops::ShapeOf(c.input(i))));
    begin = end;
  }
  const Output winners = ops::Apply("DynamicStitch", inputs);
  const Output grad = AfterZeroRow(c.grad());
  InputGradients gradients(count);
  for (int i = 0; i < count; ++i) {
    const Output won = ops::Equal(ops::Gather(winners, c.input(i)), inputs[count + i]);
    gradients.emplace_back(ops::Gather(grad, ops::Select(won, c.input(i) + 1, 0)));
  }
  return gradients;
}

// The segments of a Segment* or an UnsortedSegment* node, for use on other data.
class Segments {
 public:
  explicit Segments(const GradientContext& c)
      : ids_(c.input(1)), count_(c.op().num_inputs() == 3 ? c.input(2) : Output()) {}

  Output Sum(const Output& data) const {
    if (!count_) return ops::Apply("SegmentSum", {data, ids_});
    return ops::UnsortedSegmentSum(data, ids_, count_);
  }

  // For each row of the data, its segment's row of `totals`; zeros if its id is negative.
  Output Spread(const Output& totals) const {
    if (!count_) return ops::Gather(totals, ids_);
    return ops::Gather(AfterZeroRow(totals), ops::Maximum(ids_, -1) + 1);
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
  const Output wins =
      ops::Cast(ops::Equal(data, segments.Spread(c.output())), SumType(data.dtype()));
  const Output shares = Widened(c.grad()) / ops::Maximum(segments.Sum(wins), 1);
  return {ops::Cast(wins * segments.Spread(shares), data.dtype())};
}

InputGradients SegmentProdGradient(const GradientContext& c) {
  const Output others = ProductsOfOtherRows(Conjugate(c.input(0)), c.input(1));
  const Output grad = Segments(c).Spread(c.grad());
  return {ops::Cast(others * ops::Cast(grad, others.dtype()), grad.dtype())};
}

InputGradients SparseSegmentGradient(const GradientContext& c) {
  const std::string& op = c.op().type();
  const std::string spread = op.substr(0, op.find("WithNumSegments")) + "Grad";
  const Output shape = TableShape(c.input(0));
  // TensorFlow 1.15 has no SparseSegmentSumGrad, and could not load a graph with one.
  const bool is_sum = spread == "SparseSegmentSumGrad";
  const auto shares = [&] {
    return is_sum ? ops::Gather(c.grad(), c.input(2)) : SharesOfRows(spread, c.grad(), c.input(2));
  };
  if (c.attr("sparse_gradient").AsBool()) return {IndexedSlices{shares(), c.input(1), shape}};
  if (is_sum) return {ops::UnsortedSegmentSum(shares(), c.input(1), ops::At(shape, 0))};
  return {ops::Apply(spread, {c.grad(), c.input(1), c.input(2), ops::At(shape, 0)})};
}

// Spreading a gradient over rows is the transpose of combining those rows.
InputGradients SparseSegmentGradGradient(const GradientContext& c) {
  const std::string& op = c.op().type();
  const Output count = ops::At(ops::ShapeOf(c.input(0)), 0);
  return {ops::Apply(op.substr(0, op.rfind("Grad")) + "WithNumSegments",
                     {c.grad(), c.input(1), c.input(2), count})};
}

}  // namespace

void DefineLookupGradients(GradientRegistry& gradients) {
  gradients.Define("Gather", GatherGradient);
  gradients.Define("GatherV2", GatherV2Gradient);
  gradients.Define("ResourceGather", ResourceGatherGradient);
  gradients.Define("GatherNd", GatherNdGradient);
  gradients.Define("ScatterNd", ScatterNdGradient);
  gradients.Define("DynamicPartition", DynamicPartitionGradient);
  gradients.Define("DynamicStitch", StitchGradient);
  gradients.Define("ParallelDynamicStitch", ParallelStitchGradient);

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
    gradients.Define(op + "Grad", SparseSegmentGradGradient);
  }
}

}  // namespace shoal
