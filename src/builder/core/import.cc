#include <algorithm>

#include "builder/core/inference.h"
#include "builder/core/scopes.h"
#include "builder/flow/imported_loops.h"
#include "builder/flow/region.h"
#include "graph/dataflow.h"
#include "ops/builtin_ops.h"

namespace shoal {
namespace builder {
namespace {

using InputMap = std::vector<std::pair<std::string, Output>>;

std::string WithIndex(const std::string& name) {
  return name.starts_with('^') || name.find(':') != std::string::npos ? name : name + ":0";
}

// `def`'s nodes, followed by a stand-in of the right type for each mapped tensor.
std::vector<NodeDef> WithStandIns(const GraphDef& def, const InputMap& input_map) {
  std::vector<NodeDef> nodes = def.nodes;
  absl::flat_hash_map<std::string, std::string> renamed;
  for (const auto& [key, value] : input_map) {
    const std::string name = StrCat("_mapped/", nodes.size());
    renamed[WithIndex(key)] = key.starts_with('^') ? '^' + name : name;
    nodes.push_back({.name = name,
                     .op = value.is_ref() ? "VariableV2" : "Placeholder",
                     .attrs = {{"dtype", value.dtype()}, {"shape", value.shape()}}});
  }
  if (renamed.empty()) return nodes;
  for (NodeDef& node : nodes) {
    for (std::string& input : node.inputs) {
      if (const auto found = renamed.find(WithIndex(input)); found != renamed.end()) {
        input = found->second;
      }
    }
  }
  return nodes;
}

class Importer {
 public:
  Importer(const Graph& graph, const GraphDef& def, const InputMap& input_map)
      : graph_(graph), input_map_(input_map), source_(BuiltinOps()), nodes_(def.nodes.size()) {
    if (const Status checked = source_.Extend(WithStandIns(def, input_map)); !checked.ok()) {
      throw Error(Status(Code::kInvalidArgument, checked.message(), checked.node()));
    }
    for (const auto& [key, value] : input_map) {
      if (NodeOf(value).graph != &graph.state()) Refuse("'", key, "' is mapped to another graph");
      if (!source_.FindOutput(key).ok() &&
          !(key.starts_with('^') && source_.FindNode(key.substr(1)).ok())) {
        Refuse("'", key, "' is in the input map, but not in the imported graph");
      }
    }
  }

  std::vector<Operation> Run() {
    std::vector<Operation> imported;
    for (size_t id = 0; id < nodes_.size(); ++id) {
      nodes_[id] = Declare(source_.dataflow().nodes[id]);
      imported.emplace_back(nodes_[id].get());
    }
    std::vector<int> order = TopologicalOrder(source_.dataflow()).ValueOrThrow();
    if (IsInOrder()) std::sort(order.begin(), order.end());
    const ImportedLoops loops(source_.dataflow());
    loops.PutEntersFirst(order);
    std::erase_if(order, [&](int id) { return IsStandIn(id); });
    for (const int id : order) Connect(source_.dataflow()[id], *nodes_[id]);

    const ThreadScopes& scopes = ScopesOf(graph_.state());
    loops.MakeRegions(nodes_, scopes.region);
    std::vector<std::unique_ptr<NodeState>> ordered;
    for (const int id : order) {
      ApplyScopes(scopes, *nodes_[id]);
      ordered.push_back(std::move(nodes_[id]));
    }
    const Construction unplaced(graph_.state());
    Publish(graph_.state(), ordered);
    if (HasDeviceFunctions(scopes)) ChooseDevices(scopes, imported);
    return imported;
  }

 private:
  // As when they were first built, device functions are not asked about colocated nodes.
  void ChooseDevices(const ThreadScopes& scopes, const std::vector<Operation>& imported) const {
    std::vector<std::pair<Operation, std::vector<Operation>>> colocated;
    for (const Operation& op : imported) {
      std::vector<Operation> peers;
      for (const std::string& label : op.colocation_groups()) {
        if (!label.starts_with(kColocationPrefix)) continue;
        const Operation peer = graph_.FindOperation(label.substr(kColocationPrefix.size()));
        if (peer && peer != op) peers.push_back(peer);
      }
      if (peers.empty()) {
        CallDeviceFunctions(scopes, op);
      } else {
        colocated.emplace_back(op, std::move(peers));
      }
    }
    for (const auto& [op, peers] : colocated) {
      const auto placed = std::find_if(
          peers.begin(), peers.end(), [](const Operation& peer) { return !peer.device().empty(); });
      if (placed != peers.end()) op.set_device(placed->device());
    }
  }

  bool IsStandIn(int id) const { return static_cast<size_t>(id) >= nodes_.size(); }
  bool IsBackEdge(int from) const {
    return source_.dataflow()[from].role() == OpRole::kNextIteration;
  }

  // Whether every node follows its inputs as given.
  bool IsInOrder() const {
    for (int id = 0; !IsStandIn(id); ++id) {
      const auto is_late = [&](int from) { return from > id && !IsStandIn(from); };
      for (const Endpoint& input : source_.dataflow()[id].inputs) {
        if (is_late(input.node) && !IsBackEdge(input.node)) return false;
      }
      for (const int before : source_.dataflow()[id].control_inputs) {
        if (is_late(before)) return false;
      }
    }
    return true;
  }

  Output Resolve(Endpoint output) const {
    if (IsStandIn(output.node)) return input_map_[output.node - nodes_.size()].second;
    return {Operation(nodes_[output.node].get()), output.index};
  }

  std::unique_ptr<NodeState> Declare(const Node& source) {
    auto node = std::make_unique<NodeState>();
    node->graph = &graph_.state();
    node->name = graph_.UniqueName(source.name);
    node->op = BuiltinOps().Find(source.op->name);
    if (source.op->origin == OpOrigin::kPlanner)
      Refuse(source, " has an op that only a plan may have");
    node->attrs = source.attrs;
    node->device = source.device;
    for (const EdgeType type : source.types.outputs) node->outputs.push_back({.type = type});
    if (source.role() == OpRole::kEnter) {
      // Each import has frames of its own.
      const std::string& frame = source.attrs["frame_name"].AsString();
      const auto [entry, is_new] = frames_.try_emplace(frame);
      if (is_new) entry->second = graph_.UniqueName(frame);
      node->attrs.Set("frame_name", entry->second);
    }
    return node;
  }

  void Connect(const Node& source, NodeState& node) const {
    for (const Endpoint& input : source.inputs) node.inputs.push_back(Resolve(input));
    if (const AttrValue* labels = node.attrs.Find(kColocationAttr)) {
      node.attrs.Set(kColocationAttr, Relabel(labels->AsStrings()));
    }
    const ThreadScopes& scopes = ScopesOf(graph_.state());
    const bool is_source = std::all_of(source.inputs.begin(), source.inputs.end(),
                                       [&](Endpoint input) { return IsStandIn(input.node); });
    if (is_source && source.control_inputs.empty()) {
      node.control_inputs = ControlInputsFor(scopes, node.inputs);
    }
    for (const int before : source.control_inputs) {
      node.control_inputs.push_back(Resolve({before}).op());
    }
    try {
      InferOutputs(node);
      RestoreShapes(node);
    } catch (const Error& error) {
      Refuse(Describe(node), ": ", error.status().message());
    }
    for (const Endpoint& input : source.inputs) {
      if (!IsStandIn(input.node)) nodes_[input.node]->region = scopes.region;
    }
    JoinRegion(scopes.region, node);
  }

  std::vector<std::string> Relabel(std::vector<std::string> labels) const {
    for (std::string& label : labels) {
      if (!label.starts_with(kColocationPrefix)) continue;
      const std::string name = label.substr(kColocationPrefix.size());
      const Result<int> id = source_.FindNode(name);
      const bool is_imported = id.ok() && !IsStandIn(*id);
      label =
          StrCat(kColocationPrefix, is_imported ? nodes_[*id]->name : graph_.name_scope() + name);
    }
    return labels;
  }

  // An exporter may have recorded shapes that no rule can infer.
  static void RestoreShapes(NodeState& node) {
    const AttrValue* recorded = node.attrs.Find("_output_shapes");
    if (recorded == nullptr) return;
    const std::vector<PartialShape>& shapes = recorded->AsShapes();
    for (size_t i = 0; i < std::min(shapes.size(), node.outputs.size()); ++i) {
      // TensorFlow gives some handles the shape [2]; all of ours are scalars.
      if (node.outputs[i].type.dtype == DType::kResource) continue;
      Output(Operation(&node), static_cast<int>(i)).set_shape(shapes[i]);
    }
    node.attrs.Erase("_output_shapes");
  }

  const Graph& graph_;
  const InputMap& input_map_;
  ImportedGraph source_;
  // By position in the GraphDef.
  std::vector<std::unique_ptr<NodeState>> nodes_;
  absl::flat_hash_map<std::string, std::string> frames_;
};

}  // namespace
}  // namespace builder

std::vector<Operation> Graph::Import(const GraphDef& def,
                                     const builder::InputMap& input_map) const {
  builder::RequireNotFinalized(*state_);
  std::vector<Operation> imported = builder::Importer(*this, def, input_map).Run();
  const std::lock_guard lock(state_->mutex);
  state_->library.insert(def.library.begin(), def.library.end());
  return imported;
}

}  // namespace shoal
