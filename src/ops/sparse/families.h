#pragma once

#include "ops/family.h"

namespace shoal {

void DefineBucketizeOps(OpRegistry& ops);
void DefineFillEmptyRowsOps(OpRegistry& ops);
void DefineSerializeSparseOps(OpRegistry& ops);
void DefineSetOps(OpRegistry& ops);
void DefineSparseDenseOps(OpRegistry& ops);
void DefineSparseLayoutOps(OpRegistry& ops);
void DefineSparseMapOps(OpRegistry& ops);
void DefineSparseMatMulOps(OpRegistry& ops);
void DefineSparsePairOps(OpRegistry& ops);
void DefineSparseReductionOps(OpRegistry& ops);
void DefineSparseSliceOps(OpRegistry& ops);
void DefineSparseToDenseOps(OpRegistry& ops);

inline constexpr OpFamily kSparseFamilies[] = {
    DefineBucketizeOps,       DefineFillEmptyRowsOps,
    DefineSerializeSparseOps, DefineSetOps,
    DefineSparseDenseOps,     DefineSparseLayoutOps,
    DefineSparseMapOps,       DefineSparseMatMulOps,
    DefineSparsePairOps,      DefineSparseReductionOps,
    DefineSparseSliceOps,     DefineSparseToDenseOps,
};

}  // namespace shoal
