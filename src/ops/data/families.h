#pragma once

#include "ops/family.h"

namespace shoal::data {

void DefineFileDatasetOps(OpRegistry& ops);
void DefineTensorDatasetOps(OpRegistry& ops);

inline constexpr OpFamily kDataFamilies[] = {
    DefineFileDatasetOps,
    DefineTensorDatasetOps,
};

}  // namespace shoal::data
