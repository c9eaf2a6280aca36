#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "graph/op_schema.h"
#include "tensorflow/lower/expansion.h"

namespace shoal {

// The functions that a graph has brought, by name.
class FunctionLibrary {
 public:
  void Add(const wire::FunctionDefLibrary& library);
  // Null if there is none.
  const wire::FunctionDef* Find(const std::string& name) const;

  // The function that `callee` names, with its attrs filled in, for a kernel to call. `lower` makes
  // it the first time, and may come back here for the functions that it holds. Throws Error.
  Function Instantiate(const wire::NameAttrList& callee, FunctionRef<Function()> lower);

 private:
  std::map<std::string, wire::FunctionDef> functions_;
  // By the text of the callee.
  std::map<std::string, Function> instances_;
  int depth_ = 0;
};

// A function whose body is being lowered, and so on outwards.
struct Caller {
  const wire::FunctionDef* function = nullptr;
  const Caller* outer = nullptr;
};

// One copy of a function's body.
struct FunctionCall {
  const wire::NameAttrList& callee;
  // Names the copy among the added nodes: "then", "body".
  std::string scope;
  // For each argument: its tensor, and then any control inputs that it must wait for.
  std::vector<Names> arguments;
  // Control inputs that tie the body's nodes without inputs to their branch or loop.
  Names anchors;
};

struct CallResults {
  // Each waits for the function's effects too.
  Names outputs;
  std::vector<wire::DataType> types;
  // Control inputs on those effects.
  Names effects;
};

// The names of the nodes in a graph that only calls one function.
struct CallGraph {
  std::string node;
  Names arguments;
  Names results;
};

// Copies functions' bodies into an expansion.
class Inliner {
 public:
  // `caller` is the function in which the expanded node stands, or null.
  Inliner(const FunctionLibrary& library, const OpCatalog& ops, const Caller* caller)
      : library_(library), ops_(ops), caller_(caller) {}

  const wire::FunctionDef& FunctionOf(const wire::NameAttrList& callee) const;
  // Adds only the nodes that the results need.
  CallResults Inline(const FunctionCall& call, Expansion& expansion) const;
  // Adds to `graph` a call, a placeholder for each argument and an identity for each result.
  CallGraph WriteCall(const wire::NameAttrList& callee, wire::GraphDef& graph) const;

 private:
  const FunctionLibrary& library_;
  const OpCatalog& ops_;
  const Caller* caller_;
};

// For each of the function's outputs, whether it is its argument at the same position, unchanged.
std::vector<bool> UnchangedArguments(const wire::FunctionDef& function);

}  // namespace shoal
