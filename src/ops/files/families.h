#pragma once

#include "ops/family.h"

namespace shoal {

void DefineCheckpointOps(OpRegistry& ops);
void DefineFileOps(OpRegistry& ops);
void DefineSaveOps(OpRegistry& ops);
void DefineSummaryOps(OpRegistry& ops);

inline constexpr OpFamily kFilesFamilies[] = {
    DefineCheckpointOps,
    DefineFileOps,
    DefineSaveOps,
    DefineSummaryOps,
};

}  // namespace shoal
