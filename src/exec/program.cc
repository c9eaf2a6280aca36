#include "exec/program.h"

#include <algorithm>
#include <set>

#include "exec/keyed_edges.h"
#include "graph/frames.h"
#include "graph/graph_size.h"

namespace shoal {
namespace {

constexpr uint32_t kUnused = UINT32_MAX;

// The same on every task, unlike std::hash.
uint64_t Fnv1a(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char c : text) hash = (hash ^ c) * 0x100000001b3;
  return hash;
}

class Compiler {
 public:
  Compiler(Program& program, const Frames& frames, size_t num_peers, KernelCache& kernels)
      : program_(program),
        graph_(program.graph),
        frames_(frames),
        num_peers_(num_peers),
        kernels_(kernels) {}

  Status Run() {
    Survey();
    for (int id = 0; id < graph_.size(); ++id) {
      if (const Status status = Lower(id); !status.ok()) return BlameNode(graph_[id], status);
    }
    LayWires();
    StraightenLoops();
    return OkStatus();
  }

 private:
  void Survey() {
    for (const FrameInfo& frame : frames_.frames) {
      program_.frames.push_back(
          {.name_hash = Fnv1a(frame.name),
           .parallel_iterations = static_cast<uint32_t>(frame.parallel_iterations),
           .name = frame.name});
    }
    variable_of_.resize(graph_.size());
    for (const int id : frames_.order) {
      const Node& node = graph_[id];
      const OpRole role = node.role();
      if (role == OpRole::kFeed) ++program_.num_feeds;
      if (role == OpRole::kFetch) program_.fetches.push_back(kUnused);
      if (role == OpRole::kFeed || role == OpRole::kSend || role == OpRole::kRecv) {
        program_.ports.push_back({.instruction = kUnused});
      }
      if (node.attrs.Find(kPacesLoopAttr) != nullptr) paced_frames_.insert(frames_.input_frame[id]);

      const bool takes_ref = !node.inputs.empty() && node.types.inputs[0].is_ref;
      variable_of_[id] = takes_ref ? variable_of_[node.inputs[0].node] : id;
      if (takes_ref && node.op->name == "Assign" && !node.attrs["validate_shape"].AsBool()) {
        resized_variables_.insert(variable_of_[id]);
      }
    }
  }

  Status Lower(int id) {
    const Node& node = graph_[id];
    FrameLayout& frame = program_.frames[frames_.input_frame[id]];
    Instruction& instruction = program_.instructions.emplace_back(
        Instruction{.role = node.role(),
                    .counter = static_cast<uint32_t>(frame.counters.size()),
                    .first_token = frame.num_tokens,
                    .num_inputs = static_cast<uint32_t>(node.inputs.size()),
                    .num_outputs = static_cast<uint32_t>(node.types.outputs.size())});
    const size_t pending =
        node.control_inputs.size() + (node.role() == OpRole::kMerge ? 0 : node.inputs.size());
    frame.counters.push_back({.pending = static_cast<int32_t>(pending)});
    frame.num_tokens += instruction.num_inputs;
    program_.max_outputs = std::max(program_.max_outputs, instruction.num_outputs);
    if (node.inputs.empty() && node.control_inputs.empty()) program_.sources.push_back(id);

    if (!node.inputs.empty() && !node.types.inputs[0].is_ref &&
        graph_.TypeOf(node.inputs[0]).is_ref) {
      instruction.checks_variable = true;
      instruction.variable_dtype = node.types.inputs[0].dtype;
      instruction.reads_variable = resized_variables_.contains(variable_of_[node.inputs[0].node]);
    }
    return LowerRole(id, frame, instruction);
  }

  Status LowerRole(int id, FrameLayout& frame, Instruction& instruction) {
    const Node& node = graph_[id];
    switch (node.role()) {
      case OpRole::kOrdinary: {
        SHOAL_ASSIGN_OR_RETURN(std::shared_ptr<BoundKernel> kernel, kernels_.KernelFor(node));
        instruction.kernel = program_.kernels.emplace_back(std::move(kernel)).get();
        instruction.variable = instruction.kernel->FixedVariable();
        break;
      }
      case OpRole::kConst:
        instruction.constant = &node.attrs["value"].AsTensor();
        if (instruction.constant->dtype() != node.types.outputs[0].dtype) {
          return InvalidArgument("its value is ", instruction.constant->dtype(), ", not ",
                                 node.types.outputs[0]);
        }
        break;
      case OpRole::kMerge:
        instruction.operand = std::count_if(
            node.inputs.begin(), node.inputs.end(),
            [&](Endpoint input) { return graph_[input.node].role() == OpRole::kNextIteration; });
        break;
      case OpRole::kEnter:
        instruction.is_constant_enter = node.attrs["is_constant"].AsBool();
        instruction.operand = frames_.output_frame[id];
        ++program_.frames[instruction.operand].num_enters;
        break;
      case OpRole::kExit:
        instruction.operand = frame.exits.size();
        frame.exits.push_back(id);
        break;
      case OpRole::kNextIteration:
        instruction.starts_iteration = !paced_frames_.contains(frames_.input_frame[id]) ||
                                       node.attrs.Find(kPacesLoopAttr) != nullptr;
        break;
      case OpRole::kFetch: {
        const auto index = static_cast<uint64_t>(node.attrs["index"].AsInt());
        if (index >= program_.fetches.size() ||
            std::exchange(program_.fetches[index], id) != kUnused) {
          return InvalidArgument("its index is out of range or taken");
        }
        instruction.operand = index;
        break;
      }
      case OpRole::kFeed:
      case OpRole::kSend:
      case OpRole::kRecv:
        return LowerPort(id, instruction);
      default:
        break;
    }
    return OkStatus();
  }

  Status LowerPort(int id, Instruction& instruction) {
    const Node& node = graph_[id];
    const bool is_feed = node.role() == OpRole::kFeed;
    const uint64_t index = node.attrs[is_feed ? "index" : "port"].AsInt() +
                           uint64_t{is_feed ? program_.FeedPort(0) : 0};
    const size_t limit = is_feed ? program_.ports.size() : program_.FeedPort(0);
    if (index >= limit || program_.ports[index].instruction != kUnused) {
      return InvalidArgument("its port is out of range or taken");
    }
    instruction.operand = index;
    EdgePort& port = program_.ports[index];
    port.instruction = id;
    port.in_loop = frames_.input_frame[id] != Frames::kRoot;
    if (node.op->FindAttr("T") != nullptr) port.dtype = node.attrs["T"].AsType();
    if (is_feed) return OkStatus();
    instruction.is_keyed = node.attrs.Find(kKeyedAttr) != nullptr;
    instruction.is_pulled = instruction.is_keyed || node.attrs["pulled"].AsBool();
    port.peer = node.attrs["peer"].AsInt();
    port.peer_port = node.attrs["peer_port"].AsInt();
    if (instruction.is_keyed || port.peer < num_peers_) return OkStatus();
    return InvalidArgument("it names an unknown peer");
  }

  void LayWires() {
    std::vector<std::vector<Wire>> outgoing(graph_.size());
    // Sends go first, so that a variable's value leaves before an update that follows the read.
    for (const bool sends : {true, false}) {
      for (int id = 0; id < graph_.size(); ++id) {
        const Instruction& consumer = program_.instructions[id];
        if ((consumer.role == OpRole::kSend) != sends) continue;
        const Wire control{.consumer = static_cast<uint32_t>(id),
                           .counter = consumer.counter,
                           .to_merge = consumer.role == OpRole::kMerge};
        auto token = static_cast<int32_t>(consumer.first_token);
        for (const Endpoint input : graph_[id].inputs) {
          Wire& wire = outgoing[input.node].emplace_back(control);
          wire.token = token++;
          wire.output = input.index;
        }
        for (const int input : graph_[id].control_inputs) outgoing[input].push_back(control);
      }
    }
    std::vector<bool> needed_later;
    for (int id = 0; id < graph_.size(); ++id) {
      Instruction& producer = program_.instructions[id];
      needed_later.assign(producer.num_outputs, false);
      for (auto wire = outgoing[id].rbegin(); wire != outgoing[id].rend(); ++wire) {
        if (wire->token == Wire::kControl) continue;
        wire->is_last_use = !needed_later[wire->output];
        needed_later[wire->output] = true;
      }
      producer.reports_index = producer.role == OpRole::kMerge && needed_later[1];
      producer.first_wire = program_.wires.size();
      program_.wires.insert(program_.wires.end(), outgoing[id].begin(), outgoing[id].end());
      producer.end_wire = program_.wires.size();
    }
  }

  void StraightenLoops() {
    std::vector<std::vector<int>> members(program_.frames.size());
    for (const int id : frames_.order) {
      if (const int frame = frames_.input_frame[id]; frame != Frames::kRoot)
        members[frame].push_back(id);
    }
    for (size_t frame = Frames::kRoot + 1; frame < members.size(); ++frame)
      program_.frames[frame].straight = StraightCode::CompileLoop(program_, members[frame]);
  }

  Program& program_;
  const Dataflow& graph_;
  const Frames& frames_;
  const size_t num_peers_;
  KernelCache& kernels_;
  // By node: the variable that its ref output stands for.
  std::vector<int> variable_of_;
  std::set<int> resized_variables_;
  std::set<int> paced_frames_;
};

}  // namespace

Result<std::shared_ptr<BoundKernel>> KernelCache::KernelFor(const Node& node) {
  const auto& op = static_cast<const OpDefinition&>(*node.op);
  const auto create = [&] {
    return BoundKernel::Create(op, {node.name, node.attrs, node.types, scope_});
  };
  // The planner's own ops hold no state, and mean something else in each plan.
  if (!op.is_stateful || op.origin == OpOrigin::kPlanner) return create();
  auto kernels = stateful_.Lock();
  std::shared_ptr<BoundKernel>& kernel = (*kernels)[node.name];
  if (kernel == nullptr) {
    SHOAL_ASSIGN_OR_RETURN(kernel, create());
  }
  const Signature& known = kernel->node().types;
  if (&kernel->op() != &op || known.inputs != node.types.inputs ||
      known.outputs != node.types.outputs) {
    return InvalidArgument("the session already has a different node of this name");
  }
  return kernel;
}

Result<std::shared_ptr<const Program>> Program::Compile(Dataflow graph, size_t num_peers,
                                                        KernelCache& kernels) {
  SHOAL_ASSIGN_OR_RETURN(const Frames frames, Frames::Of(graph));
  const auto program = std::make_shared<Program>();
  // Kernels copy their nodes, and the instructions and a step's state take as much again.
  SHOAL_RETURN_IF_ERROR(program->charge.AddWithReserve(3 * HeldBytes(graph), "a plan"));
  program->graph = std::move(graph);
  program->scope = kernels.scope();
  SHOAL_RETURN_IF_ERROR(Compiler(*program, frames, num_peers, kernels).Run());
  for (const Node& node : program->graph.nodes) {
    program->changes_state |= node.op->effects() == OpEffects::kChangesState ||
                              std::ranges::any_of(node.types.inputs, &EdgeType::is_ref);
  }
  for (const auto& kernel : program->kernels) {
    program->uses_files |= kernel->op().waits_for_files;
    program->is_backed_up_at_once |= kernel->op().is_backed_up_at_once;
  }
  return program;
}

}  // namespace shoal
