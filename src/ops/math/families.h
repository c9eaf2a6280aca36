#pragma once

#include "ops/family.h"

namespace shoal {

void DefineAddNOps(OpRegistry& ops);
void DefineBinningOps(OpRegistry& ops);
void DefineCastOps(OpRegistry& ops);
void DefineCheckNumericsOps(OpRegistry& ops);
void DefineEinsumOps(OpRegistry& ops);
void DefineElementwiseOps(OpRegistry& ops);
void DefineMatMulOps(OpRegistry& ops);
void DefineQrOps(OpRegistry& ops);
void DefineRandomOps(OpRegistry& ops);
void DefineRangeOps(OpRegistry& ops);
void DefineReductionOps(OpRegistry& ops);
void DefineSegmentOps(OpRegistry& ops);
void DefineStatelessRandomOps(OpRegistry& ops);

inline constexpr OpFamily kMathFamilies[] = {
    DefineAddNOps,
    DefineCastOps,
    DefineCheckNumericsOps,
    DefineElementwiseOps,
    DefineMatMulOps,
    DefineRandomOps,
    DefineRangeOps,
    DefineReductionOps,
    DefineSegmentOps,
    DefineBinningOps,
    DefineEinsumOps,
    DefineQrOps,
    DefineStatelessRandomOps,
};

}  // namespace shoal
