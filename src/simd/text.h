#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "simd/target.h"

// Searches in delimited text. Neither reads a byte outside `text`.
namespace shoal::simd {

// The index of the first '"', CR or LF, or else the size of `text`.
size_t FindQuoteOrLineBreak(std::string_view text, Target target = BestTarget());

// A search may write this many indices more than it was asked for.
inline constexpr size_t kSpareIndices = 64;
inline constexpr size_t kNotPlain = SIZE_MAX;

// Writes the indices of the delimiters in `text`, which is below 4 GiB, and returns how many it has
// found. It may stop once that is more than `most`. Returns kNotPlain if it meets a '"', CR or LF.
using DelimiterSearch = size_t (*)(std::string_view text, char delimiter, uint32_t* indices,
                                   size_t most);
DelimiterSearch FindDelimiterSearch(Target target = BestTarget());

}  // namespace shoal::simd
