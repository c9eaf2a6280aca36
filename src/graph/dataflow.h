#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "graph/op_schema.h"
#include "shoal/graph_def.h"

namespace shoal {

// An output of a node.
struct Endpoint {
  auto operator<=>(const Endpoint& other) const = default;

  int node = -1;
  int index = 0;
};

// A node whose op, attrs and input types have been checked.
struct Node {
  OpRole role() const { return op->role; }

  std::string name;
  const OpSchema* op = nullptr;
  Attrs attrs;
  std::vector<Endpoint> inputs;
  std::vector<int> control_inputs;
  Signature types;
  // The device that was asked for.
  std::string device;
  // The task that it was placed on, as an index into the session's tasks; -1 before placement.
  int task = -1;
};

// "node 'layer/matmul' (MatMul)", as messages name a node.
std::string ToString(const Node& node);
// `cause`, blamed on `node`.
Status BlameNode(const Node& node, const Status& cause);

// A checked graph, as the planner and the executor see it. A node's id is its index.
struct Dataflow {
  int size() const { return static_cast<int>(nodes.size()); }
  Node& operator[](int id) { return nodes[id]; }
  const Node& operator[](int id) const { return nodes[id]; }
  EdgeType TypeOf(Endpoint output) const { return nodes[output.node].types.outputs[output.index]; }
  // "node" for output 0, else "node:1".
  std::string NameOf(Endpoint output) const;

  // Appends a node that a pass has made, and returns its id. Throws Error if `attrs` do not fit.
  int Add(std::string name, const OpSchema& op, Attrs attrs, std::vector<Endpoint> inputs,
          int task);
  // Drops the nodes that are not marked, none of which may feed a marked one.
  void Retain(const std::vector<bool>& keep);

  std::vector<Node> nodes;
};

GraphDef ToGraphDef(const Dataflow& graph);

// Ids in an order in which inputs come first, leaving aside the back edges of loops. Fails, naming
// a node on it, if there is any other cycle.
Result<std::vector<int>> TopologicalOrder(const Dataflow& graph);

// A Dataflow that grows from NodeDefs, and finds its nodes by name.
class ImportedGraph {
 public:
  explicit ImportedGraph(const OpCatalog& ops) : ops_(&ops) {}

  // Adds all of `defs` or, on failure, none. They may refer to each other and to earlier nodes.
  // Cycles are left for the step that needs them to find.
  Status Extend(std::vector<NodeDef> defs);

  Result<int> FindNode(const std::string& name) const;
  // "node:1", or "node" for output 0.
  Result<Endpoint> FindOutput(std::string_view name) const;

  Dataflow& dataflow() { return graph_; }
  const Dataflow& dataflow() const { return graph_; }

 private:
  void Truncate(int size);
  Status Declare(NodeDef& def);
  Status Connect(Node& node, const std::vector<std::string>& inputs) const;

  const OpCatalog* ops_;
  Dataflow graph_;
  std::unordered_map<std::string, int> ids_;
};

// Letters, digits and "_.-/>", as TensorFlow allows.
bool IsValidNodeName(std::string_view name);

}  // namespace shoal
