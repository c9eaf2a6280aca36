#include "data/batching/batched_function.h"

#include <algorithm>

#include "data/batching/rules.h"
#include "graph/function_body.h"

namespace shoal::data {
namespace {

bool IsLive(const Column& value) { return value.dtype() != DType::kInvalid; }

}  // namespace

struct BatchedFunction::Instruction {
  struct Operand {
    size_t slot;
    bool is_last_use = false;
  };

  std::vector<Column> Run(std::vector<Column> given, int64_t rows, const OpRegistry& ops) const {
    if (role == OpRole::kConst) return {constant};
    if (role == OpRole::kMerge) {
      const auto live = std::ranges::find_if(given, IsLive);
      return {*live, Column::Same(Tensor::Scalar(static_cast<int32_t>(live - given.begin())))};
    }
    if (role == OpRole::kSwitch) {
      const Tensor predicate = UniformRow(given[1], rows);
      if (predicate.rank() != 0) throw Error(InvalidArgument("the predicate is not a scalar"));
      std::vector<Column> sides(2);
      sides[*predicate.data<uint8_t>() != 0 ? 1 : 0] = std::move(given[0]);
      return sides;
    }
    if (kernel == nullptr) return given;
    return NodeOnRows(*kernel, ops, std::move(given), rows).Run(rule);
  }

  OpRole role;
  std::shared_ptr<BoundKernel> kernel;
  BatchRule rule = nullptr;
  Column constant;
  std::vector<Operand> inputs;
  // The instructions that it has control edges from.
  std::vector<size_t> after;
  size_t first_output;
};

class BatchedFunction::Compiler {
 public:
  Compiler(const Dataflow& graph, BatchedFunction& function)
      : graph_(graph), function_(function), first_slot_(graph.size()), position_(graph.size()) {}

  bool Run(const FunctionBody& body, const std::shared_ptr<const TaskScope>& scope) {
    for (const Endpoint argument : body.arguments) {
      first_slot_[argument.node] = function_.num_slots_++;
      function_.argument_types_.push_back(graph_.TypeOf(argument).dtype);
    }
    for (const int id : TopologicalOrder(graph_).ValueOrThrow()) {
      // BodyOf gives the arguments the first ids.
      if (id >= std::ssize(body.arguments) && !Add(id, scope)) return false;
    }
    for (const Endpoint result : body.results) function_.results_.push_back(SlotOf(result));
    MarkLastUses();
    return true;
  }

 private:
  size_t SlotOf(Endpoint output) const { return first_slot_[output.node] + output.index; }

  static bool CanRun(const OpDefinition& op) {
    constexpr OpRole kRoles[] = {OpRole::kOrdinary, OpRole::kConst,  OpRole::kIdentity,
                                 OpRole::kNoOp,     OpRole::kSwitch, OpRole::kMerge};
    const auto is_function = [](const AttrSchema& attr) {
      return attr.kind == AttrKind::kFunction;
    };
    return std::ranges::count(kRoles, op.role) != 0 && !op.waits_for_files &&
           std::ranges::none_of(op.attrs, is_function);
  }

  bool Add(int id, const std::shared_ptr<const TaskScope>& scope) {
    const Node& node = graph_[id];
    const OpDefinition& op = *function_.ops_.Find(node.op->name);
    if (!CanRun(op)) return false;
    Instruction instruction{.role = op.role, .first_output = function_.num_slots_};
    if (op.role == OpRole::kConst) {
      instruction.constant = Column::Same(node.attrs["value"].AsTensor());
    } else if (op.role == OpRole::kOrdinary) {
      instruction.kernel =
          BoundKernel::Create(op, {node.name, node.attrs, node.types, scope}).ValueOrThrow();
      instruction.rule = FindBatchRule(op.name, node.attrs, function_.ops_);
    }
    for (const Endpoint input : node.inputs) instruction.inputs.push_back({SlotOf(input)});
    for (const int control : node.control_inputs) {
      if (position_[control]) instruction.after.push_back(*position_[control]);
    }
    first_slot_[id] = function_.num_slots_;
    position_[id] = function_.instructions_.size();
    function_.num_slots_ += node.types.outputs.size();
    function_.instructions_.push_back(std::move(instruction));
    return true;
  }

  void MarkLastUses() {
    std::vector<bool> is_used_later(function_.num_slots_);
    for (const size_t slot : function_.results_) is_used_later[slot] = true;
    std::vector<Instruction>& all = function_.instructions_;
    for (auto instruction = all.rbegin(); instruction != all.rend(); ++instruction) {
      for (auto input = instruction->inputs.rbegin(); input != instruction->inputs.rend();
           ++input) {
        input->is_last_use = !is_used_later[input->slot];
        is_used_later[input->slot] = true;
      }
    }
  }

  const Dataflow& graph_;
  BatchedFunction& function_;
  // By node. An argument has no position.
  std::vector<size_t> first_slot_;
  std::vector<std::optional<size_t>> position_;
};

BatchedFunction::BatchedFunction(const OpRegistry& ops) : ops_(ops) {}
BatchedFunction::~BatchedFunction() = default;

std::shared_ptr<const BatchedFunction> BatchedFunction::Compile(
    const FunctionDef& function, const OpRegistry& ops,
    const std::shared_ptr<const TaskScope>& scope) {
  FunctionBody body = BodyOf(function, ops).ValueOrThrow();
  ImportedGraph graph(ops);
  graph.Extend(std::move(body.nodes)).ThrowIfError();
  std::shared_ptr<BatchedFunction> batched(new BatchedFunction(ops));
  return Compiler(graph.dataflow(), *batched).Run(body, scope) ? batched : nullptr;
}

std::vector<Column> BatchedFunction::Call(std::vector<Column> arguments, int64_t rows) const {
  if (!std::ranges::equal(arguments, argument_types_, {}, &Column::dtype)) {
    throw Error(InvalidArgument("the arguments do not fit the function"));
  }
  std::vector<Column> slots = std::move(arguments);
  slots.resize(num_slots_);
  // A node in a branch that is not taken leaves its outputs empty.
  std::vector<bool> has_run;
  for (const Instruction& instruction : instructions_) {
    std::vector<Column> inputs;
    inputs.reserve(instruction.inputs.size());
    for (const auto [slot, is_last_use] : instruction.inputs) {
      inputs.push_back(is_last_use ? std::move(slots[slot]) : slots[slot]);
    }
    const bool runs = instruction.role == OpRole::kMerge
                          ? std::ranges::any_of(inputs, IsLive)
                          : std::ranges::all_of(inputs, IsLive) &&
                                std::ranges::all_of(instruction.after,
                                                    [&](size_t other) { return has_run[other]; });
    has_run.push_back(runs);
    if (!runs) continue;
    std::ranges::move(instruction.Run(std::move(inputs), rows, ops_),
                      slots.begin() + static_cast<ptrdiff_t>(instruction.first_output));
  }
  std::vector<Column> results;
  results.reserve(results_.size());
  for (const size_t slot : results_) results.push_back(slots[slot]);
  if (!std::ranges::all_of(results, IsLive)) throw Error(InvalidArgument("a result is dead"));
  return results;
}

}  // namespace shoal::data
