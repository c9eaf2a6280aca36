#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "shoal/status.h"

// Sorted tables in LevelDB's file format, which a checkpoint's index has. LevelDB's own reader is
// not used because it trusts the sizes in a file.
namespace shoal {

// Keys and values. The keys ascend strictly, as unsigned bytes.
using TableRows = std::vector<std::pair<std::string, std::string>>;

std::string EncodeTable(const TableRows& rows);

// Trusts nothing: time and memory are linear in the size of `bytes`. Fails with kDataLoss, or with
// kUnimplemented for compressed blocks.
Result<TableRows> DecodeTable(std::string_view bytes);

}  // namespace shoal
