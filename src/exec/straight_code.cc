#include "exec/straight_code.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "exec/program.h"
#include "graph/frames.h"
#include "tensor/variant.h"

namespace shoal {
namespace {

// A list counts as state here: keeping the old one for a second try would make each write copy it.
bool IsValue(EdgeType type) {
  return !type.is_ref && type.dtype != DType::kResource && type.dtype != kVariantType;
}

[[gnu::always_inline]] inline void Fetch(Token& slot, bool is_last_use, Token& to) {
  if (is_last_use) {
    to.tensor = std::move(slot.tensor);
  } else {
    to.tensor = slot.tensor;
  }
}

}  // namespace

// While the loop goes on, every Switch takes its true side and every node but the Exits is live. So
// control edges need no more than the nodes' order, and a node that passes a value on is a name.
class StraightCode::Compiler {
 public:
  Compiler(const Program& program, StraightCode& code) : program_(program), code_(code) {}

  bool CompileLoop(std::span<const int> nodes) {
    for (const int id : nodes) {
      if (RoleOf(id) == OpRole::kNextIteration) code_.slot_of_held_[id] = code_.num_slots_++;
    }
    return code_.num_slots_ > 0 && Compile(nodes, code_.num_slots_);
  }

  bool CompileFunction() {
    const auto is_plain = [](const Instruction& instruction) {
      return instruction.role != OpRole::kSwitch && instruction.role != OpRole::kMerge;
    };
    if (program_.frames.size() > 1 || !std::ranges::all_of(program_.instructions, is_plain))
      return false;
    code_.num_slots_ = std::max<uint32_t>(program_.num_feeds, program_.fetches.size());
    return Compile(TopologicalOrder(program_.graph).ValueOrThrow(), program_.fetches.size());
  }

 private:
  OpRole RoleOf(int id) const { return program_.instructions[id].role; }

  bool Compile(std::span<const int> nodes, size_t num_results) {
    code_.results_.resize(num_results);
    code_.num_scratch_ = num_results;
    if (!std::all_of(nodes.begin(), nodes.end(), [&](int id) { return Add(id); })) return false;
    MarkLastUses();
    return true;
  }

  bool Add(int id) {
    const Node& node = program_.graph[id];
    const Instruction& instruction = program_.instructions[id];
    if (!std::all_of(node.types.inputs.begin(), node.types.inputs.end(), IsValue) ||
        !std::all_of(node.types.outputs.begin(), node.types.outputs.end(), IsValue))
      return false;
    if (instruction.role == OpRole::kMerge) return AddVariable(id);
    if (instruction.role == OpRole::kExit) return IsFalseSide(node.inputs[0]);

    std::vector<Operand> inputs;
    for (const Endpoint input : node.inputs) {
      const std::optional<uint32_t> slot = SlotOf(input);
      if (!slot) return false;
      inputs.push_back({*slot});
    }
    switch (instruction.role) {
      case OpRole::kOrdinary:
        return AddCall(id, std::move(inputs));
      case OpRole::kConst:
        slots_[{id, 0}] = code_.num_slots_;
        code_.literals_.emplace_back(code_.num_slots_++, instruction.constant);
        return true;
      case OpRole::kFeed:
        slots_[{id, 0}] = instruction.operand - program_.FeedPort(0);
        return true;
      case OpRole::kFetch:
        code_.results_[instruction.operand] = inputs[0];
        return true;
      case OpRole::kLoopCond:
        Require(inputs[0]);
        [[fallthrough]];
      case OpRole::kIdentity:
        for (int i = 0; i < std::ssize(inputs); ++i) slots_[{id, i}] = inputs[i].slot;
        return true;
      case OpRole::kSwitch:
        Require(inputs[1]);
        slots_[{id, 1}] = inputs[0].slot;
        return true;
      case OpRole::kNextIteration:
        code_.results_[code_.slot_of_held_[id]] = inputs[0];
        return true;
      default:
        return instruction.role == OpRole::kNoOp;
    }
  }

  bool AddVariable(int merge) {
    const Instruction& instruction = program_.instructions[merge];
    if (instruction.operand != 1 || instruction.reports_index) return false;
    for (const Endpoint input : program_.graph[merge].inputs) {
      if (!FeedsSomeIterations(program_.graph[input.node])) return false;
      if (RoleOf(input.node) == OpRole::kNextIteration)
        slots_[{merge, 0}] = code_.slot_of_held_[input.node];
    }
    return true;
  }

  bool AddCall(int id, std::vector<Operand> inputs) {
    const Instruction& instruction = program_.instructions[id];
    const OpDefinition& op = instruction.kernel->op();
    if (op.is_stateful || op.waits_for_files) return false;
    code_.num_scratch_ = std::max(code_.num_scratch_, inputs.size());
    code_.actions_.push_back(
        {instruction.kernel, std::move(inputs), code_.num_slots_, instruction.num_outputs});
    for (int i = 0; i < static_cast<int>(instruction.num_outputs); ++i) {
      temporaries_.insert(code_.num_slots_);
      slots_[{id, i}] = code_.num_slots_++;
    }
    return true;
  }

  void Require(Operand predicate) {
    if (required_.insert(predicate.slot).second) code_.actions_.push_back({.inputs = {predicate}});
  }

  bool IsFalseSide(Endpoint output) const {
    return RoleOf(output.node) == OpRole::kSwitch && output.index == 0;
  }

  // Empty for an output that is not live in every iteration that goes on.
  std::optional<uint32_t> SlotOf(Endpoint output) {
    if (program_.instructions[output.node].is_constant_enter) {
      const auto [held, is_new] = code_.slot_of_held_.emplace(output.node, code_.num_slots_);
      if (is_new) ++code_.num_slots_;
      return held->second;
    }
    const auto found = slots_.find({output.node, output.index});
    return found == slots_.end() ? std::nullopt : std::optional(found->second);
  }

  void MarkLastUses() {
    const auto mark = [&](std::vector<Operand>& operands) {
      for (auto operand = operands.rbegin(); operand != operands.rend(); ++operand)
        operand->is_last_use = temporaries_.erase(operand->slot) != 0;
    };
    mark(code_.results_);
    for (auto action = code_.actions_.rbegin(); action != code_.actions_.rend(); ++action)
      mark(action->inputs);
  }

  const Program& program_;
  StraightCode& code_;
  // By node and output.
  std::map<std::pair<int, int>, uint32_t> slots_;
  std::set<uint32_t> temporaries_;
  std::set<uint32_t> required_;
};

std::unique_ptr<StraightCode> StraightCode::CompileFunction(const Program& program) {
  auto code = std::make_unique<StraightCode>();
  return Compiler(program, *code).CompileFunction() ? std::move(code) : nullptr;
}

std::unique_ptr<StraightCode> StraightCode::CompileLoop(const Program& program,
                                                        std::span<const int> nodes) {
  auto code = std::make_unique<StraightCode>();
  return Compiler(program, *code).CompileLoop(nodes) ? std::move(code) : nullptr;
}

std::optional<std::vector<Tensor>> StraightCode::Call(std::span<const Tensor> arguments) const {
  std::vector<Token> memory(num_slots_ + num_scratch_);
  const std::span slots = std::span(memory).first(num_slots_);
  for (const auto& [slot, value] : literals_) slots[slot].tensor = *value;
  for (size_t i = 0; i < arguments.size(); ++i) slots[i].tensor = arguments[i];
  if (!RunOnce(slots, std::span(memory).subspan(num_slots_))) return std::nullopt;
  std::vector<Tensor> results;
  results.reserve(results_.size());
  for (Token& result : slots.first(results_.size())) results.push_back(std::move(result.tensor));
  return results;
}

StraightCode::Progress StraightCode::Run(std::span<const HeldToken> constants,
                                         std::span<HeldToken> carried, int64_t budget) const {
  // A variable is read anew by each of its users, and a dead token changes what runs.
  const auto is_tensor = [](const HeldToken& held) { return held.token.tensor.has_value(); };
  if (carried.size() != results_.size() ||
      !std::all_of(constants.begin(), constants.end(), is_tensor) ||
      !std::all_of(carried.begin(), carried.end(), is_tensor))
    return {.gave_up = true};

  std::vector<Token> memory(num_slots_ + num_scratch_);
  const std::span slots = std::span(memory).first(num_slots_);
  for (const auto& [slot, value] : literals_) slots[slot].tensor = *value;
  for (const auto& [enter, token] : constants) {
    if (const auto used = slot_of_held_.find(enter); used != slot_of_held_.end())
      slots[used->second] = token;
  }
  for (auto& [producer, token] : carried) std::swap(token, slots[slot_of_held_.at(producer)]);

  Progress progress;
  do {
    progress.gave_up = !RunOnce(slots, std::span(memory).subspan(num_slots_));
    progress.iterations += progress.gave_up ? 0 : 1;
    progress.actions += std::ssize(actions_) + 1;
  } while (!progress.gave_up && progress.actions < budget);

  for (auto& [producer, token] : carried) std::swap(token, slots[slot_of_held_.at(producer)]);
  return progress;
}

// In a unit as large as this folder's, the compiler would stop short of inlining tensors' moves.
[[gnu::flatten]] bool StraightCode::RunOnce(std::span<Token> slots,
                                            std::span<Token> scratch) const {
  for (const Action& action : actions_) {
    if (action.kernel == nullptr) {
      const Tensor& predicate = slots[action.inputs[0].slot].tensor;
      if (predicate.rank() != 0 || *predicate.data<uint8_t>() == 0) return false;
      continue;
    }
    const std::span inputs = scratch.first(action.inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i)
      Fetch(slots[action.inputs[i].slot], action.inputs[i].is_last_use, inputs[i]);
    const std::span outputs = slots.subspan(action.first_output, action.num_outputs);
    KernelContext context(action.kernel->node(), inputs, outputs);
    if (action.kernel->CostOf(context) > kSlowCost || !action.kernel->Run(context).ok() ||
        !action.kernel->CheckOutputs(outputs.data()).ok())
      return false;
    for (Token& input : inputs) input.Reset();
  }
  // In two passes, since one variable's next value may be another's present one.
  for (size_t i = 0; i < results_.size(); ++i)
    Fetch(slots[results_[i].slot], results_[i].is_last_use, scratch[i]);
  for (size_t i = 0; i < results_.size(); ++i) slots[i].tensor = std::move(scratch[i].tensor);
  return true;
}

}  // namespace shoal
