#pragma once

#include "ops/family.h"

namespace shoal {

void DefineSparseMatMulOps(OpRegistry& ops);
void DefineSparseToDenseOps(OpRegistry& ops);

inline constexpr OpFamily kSparseFamilies[] = {
    DefineSparseMatMulOps,
    DefineSparseToDenseOps,
};

}  // namespace shoal
