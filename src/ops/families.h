#pragma once

namespace shoal {

class OpRegistry;

// One function for each file of ops, called by name so that nothing hangs on link order.
void DefineElementwiseOps(OpRegistry& ops);
void DefineNumericOps(OpRegistry& ops);
void DefineReductionOps(OpRegistry& ops);
void DefineMatMulOps(OpRegistry& ops);
void DefineSparseOps(OpRegistry& ops);
void DefineRandomOps(OpRegistry& ops);
void DefineCheckpointOps(OpRegistry& ops);
void DefineSaveOps(OpRegistry& ops);
void DefineFileOps(OpRegistry& ops);
void DefineSummaryOps(OpRegistry& ops);
void DefineFusedOps(OpRegistry& ops);
void DefineSamplerOps(OpRegistry& ops);
void DefineChannelOps(OpRegistry& ops);
void DefineClassifierOps(OpRegistry& ops);
void DefineConvOps(OpRegistry& ops);
void DefinePoolOps(OpRegistry& ops);
void DefineOptimizerOps(OpRegistry& ops);
void DefineShapeOps(OpRegistry& ops);
void DefineFillOps(OpRegistry& ops);
void DefineJoinOps(OpRegistry& ops);
void DefineSliceOps(OpRegistry& ops);
void DefineLayoutOps(OpRegistry& ops);
void DefineGatherOps(OpRegistry& ops);
void DefineSearchOps(OpRegistry& ops);
void DefineVariableOps(OpRegistry& ops);
void DefineQueueOps(OpRegistry& ops);
void DefineClaimOps(OpRegistry& ops);
void DefineLoggingOps(OpRegistry& ops);
void DefineStringOps(OpRegistry& ops);
void DefinePartitionOps(OpRegistry& ops);
void DefineScatterOps(OpRegistry& ops);
void DefineSegmentOps(OpRegistry& ops);
void DefineStackOps(OpRegistry& ops);
void DefineTensorArrayOps(OpRegistry& ops);
void DefineAccumulatorOps(OpRegistry& ops);
void DefineListOps(OpRegistry& ops);
void DefineBranchOps(OpRegistry& ops);
void DefineFunctionOps(OpRegistry& ops);

}  // namespace shoal
