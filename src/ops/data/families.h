#pragma once

#include "ops/family.h"

namespace shoal::data {

void DefineTensorDatasetOps(OpRegistry& ops);

inline constexpr OpFamily kDataFamilies[] = {
    DefineTensorDatasetOps,
};

}  // namespace shoal::data
