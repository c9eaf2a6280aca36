// The planner's op for the small nodes that turn one feature's strings or numbers into ids, or that
// pool its rows. As one node they keep their data in one core's cache, and the columns of a model
// make one wave.

#include <algorithm>
#include <set>

#include "kernel/composite_kernel.h"
#include "kernel/fused_node.h"
#include "ops/embedding/families.h"
#include "ops/math/elementwise_ops.h"

namespace shoal {
namespace {

// None of these waits, or gives much more than it takes unless its operands say so.
FusedRole RoleInColumn(std::string_view op, const Attrs& attrs) {
  static const auto& ops = *new std::set<std::string_view>{
      kFusedOp,
      "AsString",
      "Bucketize",
      "Cast",
      "ConcatV2",
      "DynamicPartition",
      "Equal",
      "ExpandDims",
      "GatherNd",
      "GatherV2",
      "NotEqual",
      "Pack",
      "Prod",
      "Reshape",
      "Shape",
      "Size",
      "Slice",
      "SparseCross",
      "SparseFillEmptyRows",
      "SparseReorder",
      "SparseReshape",
      "Squeeze",
      "StridedSlice",
      "StringToHashBucket",
      "StringToHashBucketFast",
      "StringToHashBucketStrong",
      "Unique",
      "Unpack",
      "Where",
      "_DistinctIds",
  };
  return ops.contains(op) || PureFunctionOf(op, attrs) ? FusedRole::kMap : FusedRole::kNone;
}

// Most members only work on shapes. The others each go over about the largest input.
int64_t ColumnCost(const KernelContext& context) {
  int64_t largest = 0;
  for (int i = 0; i < context.num_inputs(); ++i)
    largest = std::max(largest, context.input(i).size());
  return largest * context.attrs()["ops"].list_size() / 4;
}

}  // namespace

void DefineColumnOps(OpRegistry& ops) {
  DefineComposite<CompositeKernel>(ops, "_Column", "The small nodes of one feature.")
      .Cost(ColumnCost)
      .StandsFor(RoleInColumn);
}

}  // namespace shoal
