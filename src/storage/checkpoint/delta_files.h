#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "shoal/status.h"

// The names of deltas and of their tensors. See docs/checkpoints.md.
namespace shoal {

// "<full>.delta-<number>". Numbers start at 1.
std::string DeltaPrefix(std::string_view full, int64_t number);
// The numbers of the deltas whose index lies beside the local prefix `full`, in rising order.
Result<std::vector<int64_t>> ListDeltaNumbers(const std::string& full);
// Removes them all, the newest first, so that a kill leaves a shorter chain.
Status RemoveDeltas(const std::string& full);

// What a delta calls the new values of a tensor, or of the slice with that text, and the numbers of
// their rows within it. Without the latter, the values are all of it.
std::string ChangedValuesName(std::string_view name, std::string_view slice);
std::string ChangedRowsName(std::string_view name, std::string_view slice);

}  // namespace shoal
