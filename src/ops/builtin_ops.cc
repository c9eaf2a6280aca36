#include "ops/builtin_ops.h"

#include "ops/families.h"

namespace shoal {
namespace {

void DefineAll(OpRegistry& ops) {
  // In the order of families.h.
  DefineElementwiseOps(ops);
  DefineNumericOps(ops);
  DefineReductionOps(ops);
  DefineMatMulOps(ops);
  DefineSparseOps(ops);
  DefineRandomOps(ops);
  DefineCheckpointOps(ops);
  DefineSaveOps(ops);
  DefineFileOps(ops);
  DefineSummaryOps(ops);
  DefineFusedOps(ops);
  DefineSamplerOps(ops);
  DefineChannelOps(ops);
  DefineClassifierOps(ops);
  DefineConvOps(ops);
  DefinePoolOps(ops);
  DefineOptimizerOps(ops);
  DefineShapeOps(ops);
  DefineFillOps(ops);
  DefineJoinOps(ops);
  DefineSliceOps(ops);
  DefineLayoutOps(ops);
  DefineGatherOps(ops);
  DefineSearchOps(ops);
  DefineVariableOps(ops);
  DefineQueueOps(ops);
  DefineClaimOps(ops);
  DefineLoggingOps(ops);
  DefineStringOps(ops);
  DefinePartitionOps(ops);
  DefineScatterOps(ops);
  DefineSegmentOps(ops);
  DefineStackOps(ops);
  DefineTensorArrayOps(ops);
  DefineAccumulatorOps(ops);
  DefineListOps(ops);
  DefineBranchOps(ops);
  DefineFunctionOps(ops);
}

}  // namespace

const OpRegistry& BuiltinOps() {
  static const OpRegistry* const registry = [] {
    auto* ops = new OpRegistry;
    DefineAll(*ops);
    return ops;
  }();
  return *registry;
}

}  // namespace shoal
