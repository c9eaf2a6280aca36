#include <algorithm>
#include <charconv>

#include "builder/core/export.h"
#include "builder/core/scopes.h"
#include "builder/core/state.h"
#include "builder/flow/function_region.h"
#include "graph/later_attrs.h"
#include "ops/builtin_ops.h"

namespace shoal {

using builder::NodeOf;

Graph::Graph() : state_(std::make_shared<detail::GraphState>()) {}

int Graph::num_operations() const {
  const std::lock_guard lock(state_->mutex);
  return static_cast<int>(state_->nodes.size());
}

Operation Graph::operation(int id) const {
  const std::lock_guard lock(state_->mutex);
  if (static_cast<size_t>(id) >= state_->nodes.size()) builder::Refuse("there is no node ", id);
  return Operation(state_->nodes[id].get());
}

std::vector<Operation> Graph::operations() const {
  const std::lock_guard lock(state_->mutex);
  std::vector<Operation> ops;
  ops.reserve(state_->nodes.size());
  for (const auto& node : state_->nodes) {
    if (!builder::IsInFunction(*node)) ops.emplace_back(node.get());
  }
  return ops;
}

Operation Graph::FindOperation(std::string_view name) const {
  const std::lock_guard lock(state_->mutex);
  const auto found = state_->nodes_by_name.find(name);
  return found == state_->nodes_by_name.end() ? Operation() : Operation(found->second);
}

Output Graph::FindOutput(std::string_view name) const {
  const size_t colon = name.rfind(':');
  int index = 0;
  if (colon != std::string_view::npos) {
    const char* end = name.data() + name.size();
    const auto parsed = std::from_chars(name.data() + colon + 1, end, index);
    if (parsed.ec != std::errc() || parsed.ptr != end) return {};
  }
  const Operation op = FindOperation(name.substr(0, colon));
  return op && index >= 0 && index < op.num_outputs() ? Output(op, index) : Output();
}

std::string Graph::UniqueName(std::string_view name, bool mark_as_used) const {
  return builder::ClaimName(*state_, StrCat(builder::ScopesOf(*state_).name, name), mark_as_used);
}

void Graph::set_seed(std::optional<int64_t> seed) const {
  const std::lock_guard lock(state_->mutex);
  state_->seed = seed;
}

std::optional<int64_t> Graph::seed() const {
  const std::lock_guard lock(state_->mutex);
  return state_->seed;
}

void Graph::Finalize(bool finalized) const { state_->finalized = finalized; }
bool Graph::finalized() const { return state_->finalized; }

GraphDef Graph::ToGraphDef() const {
  GraphDef graph;
  for (const Operation& op : operations()) {
    DropLaterAttrs(graph.nodes.emplace_back(op.ToNodeDef()), BuiltinOps());
  }
  const std::lock_guard lock(state_->mutex);
  graph.library = state_->library;
  return graph;
}

void Graph::PreventFeeding(const Output& output) const {
  const std::lock_guard lock(state_->mutex);
  builder::StateOf(output).feedable = false;
}

void Graph::PreventFetching(const Operation& op) const {
  const std::lock_guard lock(state_->mutex);
  NodeOf(op).fetchable = false;
}

bool Graph::IsFeedable(const Output& output) const {
  const std::lock_guard lock(state_->mutex);
  const detail::NodeState& node = NodeOf(output);
  return builder::StateOf(output).feedable && builder::LoopOf(node.region) == nullptr &&
         !builder::IsInFunction(node);
}

bool Graph::IsFetchable(const Operation& op) const {
  const std::lock_guard lock(state_->mutex);
  return NodeOf(op).fetchable && NodeOf(op).region == nullptr;
}

size_t FinishedNodeCount(const Graph& graph) {
  return graph.state().finished.load(std::memory_order_acquire);
}

Status AwaitFinished(const Operation& op) {
  detail::GraphState& graph = *NodeOf(op).graph;
  const auto id = static_cast<size_t>(op.id());
  std::unique_lock lock(graph.mutex);
  for (const auto& [thread, first] : graph.constructions) {
    if (thread == std::this_thread::get_id() && first <= id) {
      return FailedPrecondition("'", op.name(),
                                "' cannot be run before the loop or gradient that is being built "
                                "is complete");
    }
  }
  graph.construction_ended.wait(lock, [&] { return graph.finished > id; });
  return OkStatus();
}

std::vector<NodeDef> ExportNodes(const Graph& graph, size_t begin, size_t end) {
  {
    const std::lock_guard lock(graph.state().mutex);
    graph.state().exported = std::max<size_t>(graph.state().exported, end);
  }
  std::vector<NodeDef> defs;
  defs.reserve(end - begin);
  for (size_t id = begin; id < end; ++id) {
    const Operation op = graph.operation(static_cast<int>(id));
    // A function's node only keeps its position here.
    const bool is_hidden = builder::IsInFunction(NodeOf(op));
    defs.push_back(is_hidden ? NodeDef{.name = op.name(), .op = "NoOp"} : op.ToNodeDef());
  }
  return defs;
}

Status CheckFeedable(const Output& output) {
  if (output.graph().IsFeedable(output)) return OkStatus();
  const char* reason = "its value was used while the graph was built";
  if (builder::LoopOf(NodeOf(output).region) != nullptr) reason = "it is inside a while loop";
  if (builder::IsInFunction(NodeOf(output))) reason = "it is inside a dataset's function";
  return InvalidArgument("Tensor '", output.name(), "' may not be fed: ", reason);
}

Status CheckFetchable(const Operation& op) {
  if (op.graph().IsFetchable(op)) return OkStatus();
  const builder::Region* region = NodeOf(op).region;
  const char* reason = "";
  if (builder::FunctionOf(region) != nullptr) {
    reason = ": it is inside a dataset's function. Return it from the function instead";
  } else if (region != nullptr) {
    reason = builder::LoopOf(region) != nullptr
                 ? ": it is inside a while loop. Return it as a loop variable instead"
                 : ": it is inside a branch of a cond. Return it from both branches instead";
  }
  return InvalidArgument("Operation '", op.name(), "' has been marked as not fetchable", reason);
}

}  // namespace shoal
