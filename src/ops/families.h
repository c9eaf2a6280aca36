#pragma once

namespace shoal {

class OpRegistry;

// One function for each file of ops, called by name so that nothing hangs on link order.

// array/
void DefineConcatOps(OpRegistry& ops);
void DefineFillOps(OpRegistry& ops);
void DefineGatherOps(OpRegistry& ops);
void DefineOneHotOps(OpRegistry& ops);
void DefinePadOps(OpRegistry& ops);
void DefinePartitionOps(OpRegistry& ops);
void DefineShapeOps(OpRegistry& ops);
void DefineSliceOps(OpRegistry& ops);
void DefineTileOps(OpRegistry& ops);
void DefineTransposeOps(OpRegistry& ops);
void DefineUniqueOps(OpRegistry& ops);
void DefineWhereOps(OpRegistry& ops);

// files/
void DefineCheckpointOps(OpRegistry& ops);
void DefineFileOps(OpRegistry& ops);
void DefineSaveOps(OpRegistry& ops);
void DefineSummaryOps(OpRegistry& ops);

// flow/
void DefineBranchOps(OpRegistry& ops);
void DefineFunctionOps(OpRegistry& ops);
void DefineListOps(OpRegistry& ops);
void DefineOptionalOps(OpRegistry& ops);
void DefineStackOps(OpRegistry& ops);
void DefineTensorArrayOps(OpRegistry& ops);

// fusion/
void DefineFusedOps(OpRegistry& ops);

// math/
void DefineAddNOps(OpRegistry& ops);
void DefineCastOps(OpRegistry& ops);
void DefineCheckNumericsOps(OpRegistry& ops);
void DefineElementwiseOps(OpRegistry& ops);
void DefineMatMulOps(OpRegistry& ops);
void DefineRandomOps(OpRegistry& ops);
void DefineRangeOps(OpRegistry& ops);
void DefineReductionOps(OpRegistry& ops);
void DefineSegmentOps(OpRegistry& ops);

// nn/
void DefineBiasOps(OpRegistry& ops);
void DefineConvOps(OpRegistry& ops);
void DefineL2LossOps(OpRegistry& ops);
void DefineNormalizationOps(OpRegistry& ops);
void DefinePoolOps(OpRegistry& ops);
void DefineSamplerOps(OpRegistry& ops);
void DefineSoftmaxOps(OpRegistry& ops);
void DefineTopKOps(OpRegistry& ops);

// sparse/
void DefineSparseMatMulOps(OpRegistry& ops);
void DefineSparseToDenseOps(OpRegistry& ops);

// state/
void DefineAccumulatorOps(OpRegistry& ops);
void DefineClaimOps(OpRegistry& ops);
void DefineOptimizerOps(OpRegistry& ops);
void DefineQueueOps(OpRegistry& ops);
void DefineScatterOps(OpRegistry& ops);
void DefineVariableOps(OpRegistry& ops);

// strings/
void DefineLoggingOps(OpRegistry& ops);
void DefineStringOps(OpRegistry& ops);

}  // namespace shoal
