#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "graph/op_schema.h"

namespace shoal {

// Why Shoal cannot run a node, given as the bytes of a NodeDef: it lacks its op, or that op for one
// of its types or attrs. The functions that the node calls are not looked at, and a node that is
// merely malformed lacks nothing.
std::optional<std::string> WhatNodeLacks(std::string_view bytes, const OpCatalog& ops);

}  // namespace shoal
