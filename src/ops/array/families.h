#pragma once

#include "ops/family.h"

namespace shoal {

void DefineBlockOps(OpRegistry& ops);
void DefineConcatOps(OpRegistry& ops);
void DefineDiagonalOps(OpRegistry& ops);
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

inline constexpr OpFamily kArrayFamilies[] = {
    DefineConcatOps,    DefineFillOps,  DefineGatherOps, DefineOneHotOps,   DefinePadOps,
    DefinePartitionOps, DefineShapeOps, DefineSliceOps,  DefineTileOps,     DefineTransposeOps,
    DefineUniqueOps,    DefineWhereOps, DefineBlockOps,  DefineDiagonalOps,
};

}  // namespace shoal
