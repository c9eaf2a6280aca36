#pragma once

#include "data/captured_function.h"

namespace shoal::data {

// The elements for which `predicate` gives true.
DatasetPtr Filtered(const DatasetPtr& input, const CapturedFunction& predicate);
// The elements before the first for which it gives false.
DatasetPtr TakenWhile(const DatasetPtr& input, const CapturedFunction& predicate);

}  // namespace shoal::data
