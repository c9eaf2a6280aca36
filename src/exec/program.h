#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/guarded.h"
#include "base/memory_limit.h"
#include "exec/straight_code.h"
#include "graph/dataflow.h"
#include "kernel/bound_kernel.h"

namespace shoal {

// The kernels of one session on one task. A stateful node keeps its kernel from plan to plan, and
// with it a random stream or an unnamed queue. Thread-safe.
class KernelCache {
 public:
  explicit KernelCache(std::shared_ptr<const TaskScope> scope) : scope_(std::move(scope)) {}

  const std::shared_ptr<const TaskScope>& scope() const { return scope_; }
  Result<std::shared_ptr<BoundKernel>> KernelFor(const Node& node);

 private:
  std::shared_ptr<const TaskScope> scope_;
  Guarded<std::unordered_map<std::string, std::shared_ptr<BoundKernel>>> stateful_;
};

// Where one output, or a node's completion, goes.
struct Wire {
  static constexpr int32_t kControl = -1;

  uint32_t consumer = 0;
  // Positions in the consumer's iteration. `token` is kControl for a control edge.
  uint32_t counter = 0;
  int32_t token = kControl;
  uint32_t output = 0;
  // No later wire needs this output, so it can be moved rather than shared.
  bool is_last_use = false;
  bool to_merge = false;
};

// What a node of one iteration still waits for.
struct Counter {
  static constexpr int32_t kNone = -1;

  // A Merge counts only its control inputs here, and holds kNone once it is ready.
  int32_t pending = 0;
  int32_t dead = 0;
  // A Merge's first live token.
  int32_t live_token = kNone;
};

// A node, reduced to what the executor needs on every run. In a large step, each look at the Node
// or the kernel instead is a miss in the caches.
struct Instruction {
  OpRole role = OpRole::kOrdinary;
  // A node that passes its input on, and takes it from a ref: it checks that the variable is
  // initialised, or it reads it, if a later assignment might replace the variable's buffer.
  bool checks_variable = false;
  bool reads_variable = false;
  bool is_constant_enter = false;
  bool starts_iteration = false;
  bool is_pulled = false;
  bool is_keyed = false;
  // A Merge whose second output is used.
  bool reports_index = false;
  // Of the first input, if `checks_variable`.
  DType variable_dtype = DType::kInvalid;

  uint32_t counter = 0;
  uint32_t first_token = 0;
  uint32_t num_inputs = 0;
  uint32_t num_outputs = 0;
  uint32_t first_wire = 0;
  uint32_t end_wire = 0;
  // An Enter's frame, an Exit's place among its frame's, a fetch's index, a Merge's number of back
  // edges, or the port of a feed, Send or Recv.
  uint32_t operand = 0;

  const BoundKernel* kernel = nullptr;
  const Tensor* constant = nullptr;
  // See Kernel::FixedVariable.
  VariableCell* variable = nullptr;
};

// The shape of one frame's iterations.
struct FrameLayout {
  uint64_t name_hash = 0;
  uint32_t parallel_iterations = 1;
  uint32_t num_enters = 0;
  uint32_t num_tokens = 0;
  std::vector<Counter> counters;
  std::vector<uint32_t> exits;
  std::string name;
  // Null unless the loop can run as one.
  std::unique_ptr<StraightCode> straight;
};

// A feed, or one end of an edge between tasks.
struct EdgePort {
  uint32_t instruction = 0;
  uint32_t peer = 0;
  uint32_t peer_port = 0;
  // kInvalid for a control edge.
  DType dtype = DType::kInvalid;
  bool in_loop = false;
};

// One task's part of a plan, compiled into flat arrays. An instruction's index is its node's id.
// Immutable, and shared by all the plan's steps.
struct Program {
  // `graph` may come from a peer; its ports may name peers below `num_peers`.
  static Result<std::shared_ptr<const Program>> Compile(Dataflow graph, size_t num_peers,
                                                        KernelCache& kernels);

  // Feeds follow the edges' ports.
  uint32_t FeedPort(size_t feed) const {
    return static_cast<uint32_t>(ports.size() - num_feeds + feed);
  }

  Dataflow graph;
  MemoryCharge charge;
  std::shared_ptr<const TaskScope> scope;
  std::vector<Instruction> instructions;
  std::vector<Wire> wires;
  std::vector<FrameLayout> frames;
  std::vector<EdgePort> ports;
  // The instructions that have no inputs.
  std::vector<uint32_t> sources;
  std::vector<uint32_t> fetches;
  uint32_t num_feeds = 0;
  uint32_t max_outputs = 2;
  // Whether any of its ops may change a resource, waits for files, or is backed up at once.
  bool changes_state = false;
  bool uses_files = false;
  bool is_backed_up_at_once = false;
  std::vector<std::shared_ptr<BoundKernel>> kernels;
};

}  // namespace shoal
