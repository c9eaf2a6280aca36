#include "ops/builtin_ops.h"

#include "ops/families.h"

namespace shoal {
namespace {

void DefineAll(OpRegistry& ops) {
  // In the order of families.h.
  DefineConcatOps(ops);
  DefineFillOps(ops);
  DefineGatherOps(ops);
  DefineOneHotOps(ops);
  DefinePadOps(ops);
  DefinePartitionOps(ops);
  DefineShapeOps(ops);
  DefineSliceOps(ops);
  DefineTileOps(ops);
  DefineTransposeOps(ops);
  DefineUniqueOps(ops);
  DefineWhereOps(ops);

  DefineCheckpointOps(ops);
  DefineFileOps(ops);
  DefineSaveOps(ops);
  DefineSummaryOps(ops);

  DefineBranchOps(ops);
  DefineFunctionOps(ops);
  DefineListOps(ops);
  DefineOptionalOps(ops);
  DefineStackOps(ops);
  DefineTensorArrayOps(ops);

  DefineFusedOps(ops);

  DefineAddNOps(ops);
  DefineCastOps(ops);
  DefineCheckNumericsOps(ops);
  DefineElementwiseOps(ops);
  DefineMatMulOps(ops);
  DefineRandomOps(ops);
  DefineRangeOps(ops);
  DefineReductionOps(ops);
  DefineSegmentOps(ops);

  DefineBiasOps(ops);
  DefineConvOps(ops);
  DefineL2LossOps(ops);
  DefineNormalizationOps(ops);
  DefinePoolOps(ops);
  DefineSamplerOps(ops);
  DefineSoftmaxOps(ops);
  DefineTopKOps(ops);

  DefineSparseMatMulOps(ops);
  DefineSparseToDenseOps(ops);

  DefineAccumulatorOps(ops);
  DefineClaimOps(ops);
  DefineOptimizerOps(ops);
  DefineQueueOps(ops);
  DefineScatterOps(ops);
  DefineVariableOps(ops);

  DefineLoggingOps(ops);
  DefineStringOps(ops);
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
