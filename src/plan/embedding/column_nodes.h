#pragma once

#include <string>

#include "graph/dataflow.h"

// What the passes that make a _Column know of its members.

namespace shoal {

inline constexpr size_t kMinColumnMembers = 3;

inline bool IsPoolingGradient(const Node& node) {
  return node.op->name.starts_with("SparseSegment") &&
         node.op->name.find("Grad") != std::string::npos;
}

inline bool Pools(const Node& node) {
  return node.op->name.starts_with("SparseSegment") && !IsPoolingGradient(node);
}

// What a safe look-up does to its pooled rows, and to their gradient: it blanks the empty bags, and
// restores the shape.
inline bool IsAroundPooling(const Node& node) {
  const std::string& op = node.op->name;
  return op == "Reshape" || op == "Select" || op == "SelectV2" || op == "Tile" || op == "ZerosLike";
}

}  // namespace shoal
