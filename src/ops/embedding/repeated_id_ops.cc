// The ops with which the planner keeps repeated ids from crossing between tasks.

#include "base/scratch.h"
#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "ops/builtin_ops.h"
#include "ops/embedding/families.h"
#include "ops/support/bags.h"
#include "ops/support/distinct_ids.h"

namespace shoal {
namespace {

// Fewer ids than this go as they are, so a bad one is also reported at its own position.
constexpr int64_t kMinIdsToReduce = 128;

Status FindDistinct(KernelContext& context) {
  const Tensor& ids = context.input(0);
  const auto [values, places] = FindDistinctIds(ids);
  const bool reduces = ids.size() >= kMinIdsToReduce && values.size() < ids.size() - ids.size() / 8;
  context.SetOutput(0, values);
  context.SetOutput(1, places);
  context.SetOutput(2, reduces ? values : ids);
  context.SetOutput(3, reduces ? places : Tensor(DType::kInt32, {0}));
  return OkStatus();
}

Status RepeatRows(KernelContext& context) {
  const Tensor& rows = context.input(0);
  const Tensor& places = context.input(1);
  if (places.size() == 0) {
    context.SetOutput(0, context.TakeInput(0));
    return OkStatus();
  }
  SHOAL_ASSIGN_OR_RETURN(const PartialShape row, AxesFrom(rows.shape(), 1, "the rows"));
  SHOAL_ASSIGN_OR_RETURN(const IndexList order, CheckedIndices(places, rows.dim(0)));
  Tensor& out = context.Allocate(0, PartialShape(places.shape()).Concat(row).ToShape());
  GatherRows(RowCopier(out, row.num_elements()), BytesOf(rows), order, MutableBytesOf(out));
  return OkStatus();
}

// Gives the shape of one row.
Result<PartialShape> CheckRowsOfIds(const KernelContext& context, bool needs_vector) {
  const Shape& ids = context.input(1).shape();
  if (needs_vector && ids.rank() != 1) {
    return InvalidArgument("the indices of a sparse gradient must be a vector, not ", ids);
  }
  return AxesAfter(context.input(0).shape(), ids, "data", "segment_ids");
}

Status RowForEachId(KernelContext& context) {
  SHOAL_RETURN_IF_ERROR(CheckRowsOfIds(context, /*needs_vector=*/true).status());
  context.SetOutput(0, context.TakeInput(0));
  return OkStatus();
}

Status SumRepeatedRows(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const PartialShape row,
                         CheckRowsOfIds(context, context.attrs()["needs_vector"].AsBool()));
  const Tensor& rows = context.input(0);
  const Tensor places = context.input(2).Reshaped(context.input(1).shape());
  const Shape shape = WithFirstAxis(context.input(3).size(), row).ToShape();
  std::optional<Tensor> sums;
  if (shape.dim(0) == places.size()) sums = rows.Reshaped(shape);
  if (!sums) sums = SumFloatRows(rows, places, shape);
  if (!sums) {
    const Attrs types = {
        {"T", rows.dtype()}, {"Tindices", DType::kInt32}, {"Tnumsegments", DType::kInt64}};
    sums = EvaluateOp(*BuiltinOps().Find("UnsortedSegmentSum"), types,
                      {rows, places, Tensor::Scalar(shape.dim(0))})
               .ValueOrThrow()[0];
  }
  context.SetOutput(0, *std::move(sums));
  return OkStatus();
}

int64_t RepeatCost(const KernelContext& context) {
  const Tensor& rows = context.input(0);
  if (rows.rank() == 0 || rows.size() == 0) return 0;
  return std::min<int64_t>(context.input(1).size(), INT32_MAX) *
         std::min<int64_t>(rows.size() / rows.dim(0), INT32_MAX);
}

OpBuilder OnRowsOfIds(OpBuilder op) {
  return op.Origin(OpOrigin::kPlanner)
      .In("rows", "T")
      .In("ids", "Tindices")
      .Out("sums", "T")
      .TypeAttr("T", kNumberTypes)
      .TypeAttr("Tindices", kIndexTypes);
}

}  // namespace

void DefineRepeatedIdOps(OpRegistry& ops) {
  ops.Define("_DistinctIds",
             "The distinct ids and each id's place among them. Then the same, or the ids and "
             "nothing where that would save little.")
      .Origin(OpOrigin::kPlanner)
      .In("ids", "T")
      .Out("distinct", "T")
      .Out("places", DType::kInt32)
      .Out("to_look_up", "T")
      .Out("to_repeat", DType::kInt32)
      .TypeAttr("T", kIndexTypes)
      .Cpu(FindDistinct);
  ops.Define("_RepeatRows", "The rows at `places`, or as they are if there are no places.")
      .Origin(OpOrigin::kPlanner)
      .In("rows", "T")
      .In("places", DType::kInt32)
      .Out("output", "T")
      .TypeAttr("T")
      .Cost(RepeatCost)
      .Cpu(RepeatRows);
  OnRowsOfIds(ops.Define("_RowForEachId", "Checks that there is a row for each id."))
      .ConstantCost()
      .Cpu(RowForEachId);
  OnRowsOfIds(ops.Define("_SumRepeatedRows", "The sum of the rows of each distinct id."))
      .In("places", DType::kInt32)
      .In("distinct", "Tindices")
      .Attr("needs_vector", false)
      .Cpu(SumRepeatedRows);
}

}  // namespace shoal
