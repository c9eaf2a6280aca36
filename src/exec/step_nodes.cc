#include <algorithm>

#include "exec/step_state.h"
#include "state/variable.h"

namespace shoal {
namespace {

// A node of this cost may be worth running on another core, if there are many of them.
constexpr int64_t kWaveCost = 256;
constexpr size_t kMinNodesForWaves = 64;
// A smaller one pays for joining a wave only if this many nodes are ready together.
constexpr int64_t kCrowdedWaveCost = 32;
constexpr size_t kCrowd = 12;

Result<bool> ReadPredicate(Token& token) {
  SHOAL_RETURN_IF_ERROR(ReadToken(token, DType::kBool));
  if (token.tensor.rank() != 0)
    return InvalidArgument("the predicate must be a scalar, but its shape is ",
                           token.tensor.shape());
  return *token.tensor.data<uint8_t>() != 0;
}

}  // namespace

Status ReadVariableToken(Token& token, DType dtype) {
  SHOAL_ASSIGN_OR_RETURN(token.tensor, token.variable->Read(dtype));
  token.variable = nullptr;
  return OkStatus();
}

class Step::SuspensionPoint final : public KernelContext::Suspender {
 public:
  SuspensionPoint(Step& step, Activation node, std::shared_ptr<Suspension>& made)
      : step_(step), node_(node), made_(made) {}

  std::shared_ptr<Resumption> Suspend(std::function<void()> cancel) override {
    return made_ = std::make_shared<Suspension>(step_.shared_from_this(), node_, std::move(cancel));
  }

 private:
  Step& step_;
  Activation node_;
  std::shared_ptr<Suspension>& made_;
};

void Step::RunReadyNodes(int64_t limit) {
  TokenFlow& flow = memory_->flow;
  Token* outputs = memory_->outputs.data();
  do {
    for (; limit > 0 && flow.HasReady(); --limit) {
      const Activation node = flow.TakeReady();
      if (const Status status = RunNode(node, outputs); !status.ok()) [[unlikely]] {
        return Fail(Blame(node.instruction, status));
      }
    }
    if (!memory_->wave.empty()) RunWave();
    if (!status_.ok()) return;
    if (flow.HasPausedLoops()) limit -= flow.RunPausedLoops(limit);
  } while (limit > 0 && flow.HasReady());
  if (!flow.status().ok()) Fail(flow.status());
}

[[gnu::always_inline]] inline Status Step::RunNode(Activation node, Token* outputs) {
  const Instruction& instruction = program_.instructions[node.instruction];
  switch (instruction.role) {
    case OpRole::kSend:
      return RunSend(node);
    case OpRole::kRecv:
    case OpRole::kFeed:
      return RunRecv(node);
    case OpRole::kFetch:
      return RunFetch(node);
    case OpRole::kControlTrigger:
      node.is_dead = false;
      break;
    default:
      break;
  }
  if (node.is_dead) {
    memory_->flow.Complete(node, outputs);
    return OkStatus();
  }
  const bool needs_kernel = instruction.role == OpRole::kOrdinary && !instruction.variable;
  return needs_kernel ? RunOrdinaryNode(node, outputs) : RunStructuralNode(node, outputs);
}

// A variable passes through these nodes unread, so that whoever uses the value sees the updates
// that came before it. In TensorFlow the same follows from their sharing the variable's buffer.
[[gnu::always_inline]] inline Status Step::RunStructuralNode(Activation node, Token* outputs) {
  const Instruction& instruction = program_.instructions[node.instruction];
  const TraceStart start = tracer_ != nullptr ? TraceStart::Now() : TraceStart();
  Token* inputs = memory_->flow.InputsOf(node);
  if (instruction.checks_variable && inputs[0].variable != nullptr) {
    const DType dtype = instruction.variable_dtype;
    SHOAL_RETURN_IF_ERROR(instruction.reads_variable ? ReadToken(inputs[0], dtype)
                                                     : inputs[0].variable->CheckHolds(dtype));
  }
  switch (instruction.role) {
    case OpRole::kOrdinary:
      instruction.variable->Prefetch();
      outputs[0].variable = instruction.variable;
      break;
    case OpRole::kConst:
      outputs[0].tensor = *instruction.constant;
      break;
    case OpRole::kPlaceholder: {
      const Attrs& attrs = program_.graph[static_cast<int>(node.instruction)].attrs;
      return InvalidArgument("You must feed a value for this placeholder, of type ",
                             attrs["dtype"].AsType(), " and shape ", attrs["shape"].AsShape());
    }
    case OpRole::kSwitch: {
      SHOAL_ASSIGN_OR_RETURN(const bool taken, ReadPredicate(inputs[1]));
      outputs[taken ? 1 : 0] = std::move(inputs[0]);
      break;
    }
    case OpRole::kMerge: {
      const int32_t live = memory_->flow.LiveInputOf(node);
      outputs[0] = std::move(inputs[live]);
      if (instruction.reports_index) outputs[1].tensor = Tensor::Scalar(live);
      break;
    }
    case OpRole::kLoopCond:
      SHOAL_RETURN_IF_ERROR(ReadPredicate(inputs[0]).status());
      [[fallthrough]];
    default:
      outputs = inputs;
  }
  Complete(node, outputs, start);
  return OkStatus();
}

inline Status Step::RunOrdinaryNode(Activation node, Token* outputs) {
  if (program_.instructions[node.instruction].kernel->op().waits_for_files) {
    RunOnFileThread(node);
    return OkStatus();
  }
  const TraceStart start = tracer_ != nullptr ? TraceStart::Now() : TraceStart();
  std::shared_ptr<Suspension> suspension;
  int64_t cost = 0;
  const bool has_waves = program_.instructions.size() >= kMinNodesForWaves;
  const bool is_crowded = memory_->flow.num_ready() + memory_->wave.size() >= kCrowd;
  const int64_t max_cost = has_waves ? (is_crowded ? kCrowdedWaveCost : kWaveCost) - 1 : kSlowCost;
  Status status = RunKernel(node, outputs, suspension, &cost, max_cost);
  if (cost > kSlowCost) {
    PutOffSlowNode(node, cost);
  } else if (cost > max_cost) {
    memory_->wave.push_back({node});
  } else if (suspension != nullptr) {
    ++num_away_;
    KernelReturn result{.node = node,
                        .status = std::move(status),
                        .start = start,
                        .suspension = std::move(suspension)};
    AbsorbReturn(result);
    return OkStatus();
  } else if (status.ok()) {
    Complete(node, outputs, start);
  }
  return status;
}

// Touches only the node's own tokens, so it needs no driver. If `cost` is given, it is set, and a
// node that costs more than `max_cost` is not run.
Status Step::RunKernel(Activation node, Token* outputs, std::shared_ptr<Suspension>& suspension,
                       int64_t* cost, int64_t max_cost) {
  const Instruction& instruction = program_.instructions[node.instruction];
  const BoundKernel& kernel = *instruction.kernel;
  const std::span<Token> inputs(node.iteration->tokens.data() + instruction.first_token,
                                instruction.num_inputs);
  VariableCell* in_place = nullptr;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].variable == nullptr) continue;
    const EdgeType type = kernel.node().types.inputs[i];
    if (type.is_ref || kernel.op().TakesUnread(i)) continue;
    if (i == 0 && kernel.op().reads_variable_in_place) {
      in_place = inputs[0].variable;
    } else {
      SHOAL_RETURN_IF_ERROR(ReadToken(inputs[i], type.dtype));
    }
  }

  SuspensionPoint suspension_point(*this, node, suspension);
  KernelContext context(kernel.node(), inputs, {outputs, instruction.num_outputs}, this,
                        &suspension_point);
  const auto run = [&] {
    if (cost != nullptr) {
      *cost = kernel.CostOf(context);
      if (*cost > max_cost) return OkStatus();
    }
    SHOAL_RETURN_IF_ERROR(kernel.Run(context));
    return suspension == nullptr ? kernel.CheckOutputs(outputs) : OkStatus();
  };
  if (in_place == nullptr) return run();

  const VariableCell::ReadLock lock(*in_place);
  SHOAL_RETURN_IF_ERROR(lock.Check(kernel.node().types.inputs[0].dtype));
  inputs[0] = {.tensor = lock.value()};
  Status status = run();
  inputs[0] = {.variable = in_place};
  return status;
}

void Step::AbsorbReturn(KernelReturn& result) {
  if (!result.status.ok()) Fail(Blame(result.node.instruction, result.status));
  if (const std::shared_ptr<Suspension>& suspension = result.suspension) {
    suspension->has_returned = true;
    suspension->start = result.start;
    suspended_.push_back(suspension);
    if (suspension->has_resumed) AbsorbResumption(suspension);
    return;
  }
  --num_away_;
  if (status_.ok()) Complete(result.node, result.outputs.data(), result.start, result.end_nanos);
}

void Step::AbsorbResumption(const std::shared_ptr<Suspension>& suspension) {
  suspension->has_resumed = true;
  if (!suspension->has_returned) return;
  std::erase(suspended_, suspension);
  suspension->cancel = nullptr;
  --num_away_;
  if (!status_.ok()) return;

  const Activation node = suspension->node;
  const Instruction& instruction = program_.instructions[node.instruction];
  Token* outputs = memory_->outputs.data();
  suspension->outputs.resize(instruction.num_outputs);
  for (uint32_t i = 0; i < instruction.num_outputs; ++i)
    outputs[i].tensor = std::move(suspension->outputs[i]);
  const Status status =
      suspension->status.ok() ? instruction.kernel->CheckOutputs(outputs) : suspension->status;
  if (!status.ok()) return Fail(Blame(node.instruction, status));
  Complete(node, outputs, suspension->start);
}

void Step::CancelSuspended() {
  for (const std::shared_ptr<Suspension>& suspension : suspended_) {
    if (const std::function<void()> cancel = std::exchange(suspension->cancel, nullptr)) cancel();
  }
}

void Step::Complete(Activation node, Token* outputs, TraceStart start, int64_t end_nanos) {
  if (tracer_ != nullptr) [[unlikely]] {
    tracer_->AddRun(node.instruction, start, end_nanos != 0 ? end_nanos : UnixNanos(),
                    {outputs, program_.instructions[node.instruction].num_outputs});
  }
  memory_->flow.Complete(node, outputs);
}

// A variable is read when the step ends, so that fetching it beside an update gives the new value.
Status Step::RunFetch(Activation node) {
  const uint32_t index = program_.instructions[node.instruction].operand;
  if (!node.is_dead) memory_->fetches[index] = std::move(*memory_->flow.InputsOf(node));
  if (node.is_dead || options_.early_fetches) {
    Tensor value;
    SHOAL_RETURN_IF_ERROR(TakeFetch(index, value));
    OnFetched(index, std::move(value));
  }
  memory_->flow.Complete(node, nullptr);
  return OkStatus();
}

Status Step::TakeFetch(size_t index, Tensor& value) {
  const Node& fetch = program_.graph[static_cast<int>(program_.fetches[index])];
  Token& token = memory_->fetches[index];
  if (!token.is_live()) {
    return InvalidArgument("it cannot be fetched, because it is in a branch that was not taken");
  }
  SHOAL_RETURN_IF_ERROR(ReadToken(token, fetch.types.inputs[0].dtype));
  value = std::move(token.tensor);
  return OkStatus();
}

Status Step::Blame(uint32_t instruction, const Status& cause) const {
  const Node& node = program_.graph[static_cast<int>(instruction)];
  const std::string& task = program_.scope->task;
  if (!cause.node().empty())
    return {cause.code(), StrCat(cause.message(), " (on ", task, ")"), cause.node()};
  if (node.op->FindAttr("tensor_name") == nullptr) {
    return {cause.code(), StrCat(node, " on ", task, ": ", cause.message()), node.name};
  }
  // A Send, Recv or fetch: the user knows only the tensor behind it.
  const std::string& tensor = node.attrs["tensor_name"].AsString();
  return {cause.code(), StrCat("tensor '", tensor, "' on ", task, ": ", cause.message()),
          tensor.substr(0, tensor.find(':'))};
}

}  // namespace shoal
