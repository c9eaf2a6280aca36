#pragma once

#include <string>
#include <vector>

#include "shoal/attrs.h"

namespace shoal {

// A node as plain, unchecked data.
struct NodeDef {
  std::string name;
  std::string op;
  // "node" or "node:1" for data, then "^node" for control inputs.
  std::vector<std::string> inputs;
  std::string device;
  Attrs attrs;
};

// Nodes in any order.
struct GraphDef {
  std::vector<NodeDef> nodes;
};

}  // namespace shoal
