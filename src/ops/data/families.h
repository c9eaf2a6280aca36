#pragma once

#include "ops/family.h"

namespace shoal::data {

void DefineFileDatasetOps(OpRegistry& ops);
void DefineFunctionDatasetOps(OpRegistry& ops);
void DefineIteratorOps(OpRegistry& ops);
void DefineOrderDatasetOps(OpRegistry& ops);
void DefineParseExampleDatasetOps(OpRegistry& ops);
void DefineTensorDatasetOps(OpRegistry& ops);

inline constexpr OpFamily kDataFamilies[] = {
    DefineFileDatasetOps,  DefineFunctionDatasetOps,     DefineIteratorOps,
    DefineOrderDatasetOps, DefineParseExampleDatasetOps, DefineTensorDatasetOps,
};

}  // namespace shoal::data
