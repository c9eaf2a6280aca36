#pragma once

#include <map>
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

// A graph that a kernel calls, as plain, unchecked data. Its nodes spell an input as TensorFlow's
// functions do: "argument", "node:output_name:position" or "^node".
struct FunctionDef {
  struct Argument {
    std::string name;
    DType dtype = DType::kInvalid;
  };
  struct Result {
    // Spelled like an input.
    std::string tensor;
    DType dtype = DType::kInvalid;
  };

  // For messages and exports. Two functions may have the same.
  std::string name;
  std::vector<Argument> arguments;
  std::vector<Result> results;
  std::vector<NodeDef> nodes;
  // The nodes that every call runs, whether or not a result needs them.
  std::vector<std::string> effects;
};

struct GraphDef {
  // In any order. Their attrs hold the functions that they call.
  std::vector<NodeDef> nodes;
  // The library that an imported graph came with, as serialised messages by name. Shoal has inlined
  // the calls, and keeps these only to write them back.
  std::map<std::string, std::string> library;
};

}  // namespace shoal
