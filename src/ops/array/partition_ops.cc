// Ops that deal rows out to several tensors, and merge them again.

#include <algorithm>
#include <numeric>
#include <vector>

#include "base/scratch.h"
#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "kernel/op_registry.h"
#include "kernel/scatter_rows.h"
#include "ops/array/families.h"

namespace shoal {
namespace {

Status DynamicPartitionShape(ShapeContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const PartialShape row,
                         AxesAfter(context.input(0), context.input(1), "data", "partitions"));
  const PartialShape shape = WithFirstAxis(kUnknownDim, row);
  for (int i = 0; i < context.num_outputs(); ++i) context.set_output(i, shape);
  return OkStatus();
}

struct Groups {
  // The rows of each partition in turn, and then one spare place.
  IndexList order;
  // Where each partition's rows end in `order`.
  IndexList ends;
};

Groups GroupRows(std::span<const int64_t> partitions, int count) {
  // With so few counters, each step of a counting sort would wait for the last one's store.
  constexpr int kFewPartitions = 4;
  const int64_t rows = std::ssize(partitions);
  IndexList order(rows + 1);
  IndexList ends(count + 1);
  if (count <= kFewPartitions) {
    int64_t end = 0;
    for (int p = 0; p < count; ++p) {
      for (int64_t row = 0; row < rows; ++row) {
        order[end] = row;
        end += partitions[row] == p ? 1 : 0;
      }
      ends[p] = end;
    }
  } else {
    for (const int64_t partition : partitions) ++ends[partition + 1];
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    for (int64_t row = 0; row < rows; ++row) order[ends[partitions[row]]++] = row;
  }
  return {std::move(order), std::move(ends)};
}

Status DynamicPartition(KernelContext& context) {
  const Tensor& data = context.input(0);
  const int count = context.num_outputs();
  SHOAL_ASSIGN_OR_RETURN(const IndexList partitions,
                         CheckedIndices(context.input(1), count, "partitions"));
  const auto [order, ends] = GroupRows(partitions, count);

  Shape shape(data.shape().dims().subspan(context.input(1).rank()));
  const int64_t row_elements = shape.num_elements();
  shape.Insert(0, 0);
  for (int p = 0; p < count; ++p) {
    const int64_t begin = p == 0 ? 0 : ends[p - 1];
    shape.set_dim(0, ends[p] - begin);
    Tensor& out = context.Allocate(p, shape);
    GatherRows(RowCopier(out, row_elements), BytesOf(data),
               std::span(order).subspan(begin, shape.dim(0)), MutableBytesOf(out));
  }
  return OkStatus();
}

Status DynamicStitchShape(ShapeContext& context) {
  const int count = context.num_inputs() / 2;
  PartialShape row = PartialShape::Unknown();
  int32_t last = -1;
  bool all_known = true;
  for (int i = 0; i < count; ++i) {
    SHOAL_ASSIGN_OR_RETURN(const PartialShape each, AxesAfter(context.input(count + i),
                                                              context.input(i), "data", "indices"));
    SHOAL_ASSIGN_OR_RETURN(row, MergeShapes(row, each, "the rows of all data"));
    const Tensor* indices = all_known ? context.value(i) : nullptr;
    all_known = indices != nullptr;
    if (!all_known) continue;
    for (const int32_t index : indices->values<int32_t>()) last = std::max(last, index);
  }
  context.set_output(0, WithFirstAxis(all_known ? int64_t{last} + 1 : kUnknownDim, row));
  return OkStatus();
}

Status DynamicStitch(KernelContext& context) {
  const int count = context.num_inputs() / 2;
  Tensor out = Tensor::Zeros(OutputType(context), context.output_shape());
  for (int i = 0; i < count; ++i) {
    SHOAL_ASSIGN_OR_RETURN(const IndexList rows, CheckedIndices(context.input(i), out.dim(0)));
    ScatterRows(simd::Op::kCopy, context.input(count + i), rows, out.shape().Product(1, out.rank()),
                out);
  }
  context.SetOutput(0, std::move(out));
  return OkStatus();
}

}  // namespace

void DefinePartitionOps(OpRegistry& ops) {
  ops.Define("DynamicPartition", "Sends each row of `data` to the output that `partitions` names.")
      .In("data", "T")
      .In("partitions", DType::kInt32)
      .Out("outputs", Repeated("num_partitions", "T"))
      .CountAttr("num_partitions")
      .TypeAttr("T")
      .Shape(DynamicPartitionShape)
      .Cpu(DynamicPartition);
  for (const char* name : {"DynamicStitch", "ParallelDynamicStitch"}) {
    ops.Define(name, "Puts each row of `data` at its index; the last wins, and gaps are zero.")
        .In("indices", Repeated("N", DType::kInt32))
        .In("data", Repeated("N", "T"))
        .Out("merged", "T")
        .CountAttr("N")
        .TypeAttr("T")
        .Shape(DynamicStitchShape)
        .Cpu(DynamicStitch);
  }
}

}  // namespace shoal
