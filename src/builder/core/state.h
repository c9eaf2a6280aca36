#pragma once

#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "base/errors.h"
#include "kernel/op_registry.h"
#include "shoal/graph.h"
#include "shoal/variable.h"

// What lies behind the public handles.
namespace shoal::builder {

class Region;
struct ControlFrame;
struct RestoredRows;
struct ThreadScopes;

struct OutputState {
  EdgeType type;
  // The rest is guarded by the graph's mutex once the node is in the graph.
  PartialShape shape = PartialShape::Unknown();
  std::vector<PartialShape> handle_shapes;
  std::vector<Operation> consumers;
  // Its value, once that has been worked out.
  Tensor constant;
  bool feedable = true;
};

// The nodes that Cond and WhileLoop build, as far as gradients must tell them apart.
enum class FlowPart : uint8_t {
  kNone,
  // The Switch or Enter that brings an outside tensor into a region.
  kCapture,
  // The Merge of two branches.
  kJoin,
  // A loop variable's Enter, Merge, Switch or NextIteration.
  kLoopVariable,
  kLoopExit,
};

}  // namespace shoal::builder

namespace shoal::detail {

struct NodeState {
  GraphState* graph = nullptr;
  int id = -1;
  std::string name;
  const OpDefinition* op = nullptr;
  Attrs attrs;
  std::vector<Output> inputs;
  std::vector<Operation> control_inputs;
  std::vector<builder::OutputState> outputs;
  std::string device;

  // The innermost branch or loop that its outputs belong to; null for none.
  builder::Region* region = nullptr;
  builder::FlowPart part = builder::FlowPart::kNone;
  // The tensor in another region whose value this node repeats, if any.
  Output repeats;
  // The control dependencies that it was built under.
  std::shared_ptr<const builder::ControlFrame> controls;
  // The variable whose handle it is, if any.
  Variable variable;
  // For a growing table, while an optimizer builds its update: the global step, if there is one.
  Output update_step;
  bool fetchable = true;
  // False rules out a constant value, cheaply.
  bool may_be_constant = false;
  // Whether it is a variable or follows from one.
  bool follows_variable = false;
};

struct VariableState {
  Output handle;
  Operation initializer;
  Output initial_value;
  Output snapshot;
  // Set if it has a caching device.
  Output cached;
  DType dtype = DType::kInvalid;
  bool trainable = true;
  std::optional<VariableSlice> slice;
  // Set if it is a slot.
  Variable primary;
};

struct GraphState : std::enable_shared_from_this<GraphState> {
  GraphState();
  ~GraphState();

  // Never reused, unlike the address.
  const uint64_t serial;
  std::atomic<size_t> finished = 0;
  // How many nodes, from the first, a session may have seen. It does not see later changes to them.
  std::atomic<size_t> exported = 0;
  std::atomic<bool> finalized = false;

  // Guards what follows, and the changeable parts of nodes and regions. No callback runs under it.
  std::mutex mutex;
  std::vector<std::unique_ptr<NodeState>> nodes;
  absl::flat_hash_map<std::string_view, NodeState*> nodes_by_name;
  // By lower-case name: the next suffix to try.
  absl::flat_hash_map<std::string, int> name_uses;
  // Each open Construction's thread, and how many nodes there were when it began.
  std::vector<std::pair<std::thread::id, size_t>> constructions;
  std::condition_variable construction_ended;
  std::vector<std::unique_ptr<builder::Region>> regions;
  std::vector<std::unique_ptr<VariableState>> variable_states;
  std::vector<Variable> variables;
  std::shared_ptr<const VariableGetter> variable_getter;
  std::shared_ptr<const std::function<void(const Variable&)>> slot_observer;
  std::shared_ptr<builder::RestoredRows> restored_rows;
  std::optional<int64_t> seed;
  // See GraphDef::library.
  std::map<std::string, std::string> library;
  absl::flat_hash_map<std::thread::id, std::unique_ptr<builder::ThreadScopes>,
                      std::hash<std::thread::id>>
      scopes;
};

}  // namespace shoal::detail

namespace shoal::builder {

using detail::GraphState;
using detail::NodeState;

template <typename... Pieces>
[[noreturn]] void Refuse(const Pieces&... pieces) {
  throw Error(InvalidArgument(pieces...));
}
template <typename... Pieces>
[[noreturn]] void RefuseType(const Pieces&... pieces) {
  throw TypeError(InvalidArgument(pieces...));
}

// Throws Error(kInvalidArgument) for a null handle.
NodeState& NodeOf(const Operation& op);
inline NodeState& NodeOf(const Output& output) { return NodeOf(output.op()); }
OutputState& StateOf(const Output& output);
// "node 'layer/matmul' (MatMul)".
std::string Describe(const NodeState& node);

std::vector<PartialShape> HandleShapes(const Output& handle);
// Unlike Output::set_shape, this may make the shape less specific.
void ReplaceShape(const Output& output, PartialShape shape);
void ReplaceInput(const Operation& op, int index, const Output& input);

void RequireNotFinalized(const GraphState& graph);
// Makes `name`, which has its prefix already, unique.
std::string ClaimName(GraphState& graph, std::string name, bool mark_as_used = true);
// Gives the nodes their ids, and adds them to the graph and to their inputs' consumers.
void Publish(GraphState& graph, std::span<std::unique_ptr<NodeState>> nodes);

// Hides new nodes from sessions while it lives, so that they may still be changed.
class Construction {
 public:
  explicit Construction(GraphState& graph);
  Construction(const Construction&) = delete;
  Construction& operator=(const Construction&) = delete;
  ~Construction();

 private:
  GraphState& graph_;
  size_t first_;
};

}  // namespace shoal::builder
