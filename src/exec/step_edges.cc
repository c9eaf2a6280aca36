#include "base/buffer_pool.h"
#include "exec/step_state.h"
#include "state/variable.h"

namespace shoal {

using Kind = Parcel::Kind;

Parcel Step::MakeFeed(size_t index, Tensor value) const {
  return {.kind = Kind::kPushed, .port = program_.FeedPort(index), .tensor = std::move(value)};
}

Status Step::RunSend(Activation node) {
  const Instruction& send = program_.instructions[node.instruction];
  if (send.is_pulled) return send.is_keyed ? RunKeyedEnd(node) : AwaitParcel(node);
  if (!node.is_dead && send.num_inputs != 0) {
    const EdgePort& port = program_.ports[send.operand];
    Token& value = *memory_->flow.InputsOf(node);
    SHOAL_RETURN_IF_ERROR(ReadToken(value, port.dtype));
    if (!TakeCredit(port.peer, value.tensor)) {
      Signal(node, Kind::kOffer);
      return AwaitParcel(node);
    }
  }
  return ShipValue(node, Kind::kPushed);
}

// A Recv runs even if its control inputs are dead: the sender decides what it yields.
Status Step::RunRecv(Activation node) {
  if (const Instruction& recv = program_.instructions[node.instruction]; recv.is_pulled) {
    if (recv.is_keyed) return RunKeyedEnd(node);
    Signal(node, Kind::kRequest);
  }
  return AwaitParcel(node);
}

Status Step::RunKeyedEnd(Activation node) {
  if (keyed_edges_ == nullptr) keyed_edges_ = OpenKeyedEdges();
  if (keyed_edges_ == nullptr) return InvalidArgument("its edge leads to no stock task");
  const Instruction& end = program_.instructions[node.instruction];
  const KeyedUse use = memory_->flow.KeyedUseOf(node);
  if (end.role == OpRole::kRecv) {
    keyed_edges_->Request(use);
    return AwaitParcel(node);
  }
  Token value;
  if (!node.is_dead && end.num_inputs == 0) {
    value.tensor = Tensor(DType::kFloat32, Shape({0}));  // How stock carries a control edge.
  } else if (!node.is_dead) {
    value = std::move(*memory_->flow.InputsOf(node));
    const DType dtype = program_.ports[end.operand].dtype;
    // Only the consumer of a ref sees the updates that come before its request.
    const bool stays_variable = end.checks_variable && value.variable != nullptr;
    SHOAL_RETURN_IF_ERROR(stays_variable ? VariableCell::ReadLock(*value.variable).Check(dtype)
                                         : ReadToken(value, dtype));
  }
  if (keyed_edges_->Offer(use, std::move(value))) return AwaitParcel(node);
  memory_->flow.Complete(node, nullptr);
  return OkStatus();
}

Status Step::AwaitParcel(Activation node) {
  const uint32_t port = program_.instructions[node.instruction].operand;
  if (std::optional<Parcel> parcel = memory_->rendezvous.TakeOrWait(port, node))
    return Match(node, *parcel);
  ++num_waiting_;
  return OkStatus();
}

Status Step::Receive(Parcel& parcel) {
  if (parcel.port >= program_.ports.size())
    return InvalidArgument("a peer named an edge that ", program_.scope->task, " does not have");
  const std::optional<Activation> node = memory_->rendezvous.ClaimOrStore(parcel);
  if (!node) return OkStatus();
  --num_waiting_;
  const Status status = Match(*node, parcel);
  return status.ok() ? status : Blame(node->instruction, status);
}

Status Step::Match(Activation node, Parcel& parcel) {
  const Instruction& instruction = program_.instructions[node.instruction];
  const bool is_send = instruction.role == OpRole::kSend;
  if (is_send != (parcel.kind == Kind::kRequest))
    return InvalidArgument("the peer mistook the edge's direction");
  if (is_send) {
    if (!instruction.is_keyed) return ShipValue(node, Kind::kPulled);
    memory_->flow.Complete(node, nullptr);
    return OkStatus();
  }
  if (parcel.kind == Kind::kOffer && instruction.role == OpRole::kRecv && !instruction.is_keyed) {
    Signal(node, Kind::kRequest);
    return AwaitParcel(node);
  }

  node.is_dead = parcel.kind == Kind::kDead;
  const DType dtype = program_.ports[instruction.operand].dtype;
  if (!node.is_dead && parcel.tensor.dtype() != dtype) {
    if (parcel.has_tensor() && !parcel.tensor.has_value())
      return ResourceExhausted("out of memory to receive it; ", DescribeMemory());
    return InvalidArgument("expected ", dtype, ", but got ", parcel.tensor.dtype());
  }
  Token value{std::move(parcel.tensor)};
  if (tracer_ != nullptr && instruction.role == OpRole::kRecv && value.is_live()) {
    tracer_->AddTransfer(node.instruction, parcel.sent_nanos, value);
  }
  memory_->flow.Complete(node, &value);
  return OkStatus();
}

Status Step::ShipValue(Activation node, Kind kind) {
  const Instruction& send = program_.instructions[node.instruction];
  if (node.is_dead || send.num_inputs == 0) {
    Signal(node, node.is_dead ? Kind::kDead : Kind::kLive);
  } else {
    Token& value = *memory_->flow.InputsOf(node);
    SHOAL_RETURN_IF_ERROR(ReadToken(value, program_.ports[send.operand].dtype));
    Signal(node, kind, std::move(value.tensor));
  }
  memory_->flow.Complete(node, nullptr);
  return OkStatus();
}

void Step::Signal(Activation node, Kind kind, Tensor tensor) {
  const EdgePort& port = program_.ports[program_.instructions[node.instruction].operand];
  Ship(port.peer, {kind, port.peer_port, node.iteration->key, std::move(tensor),
                   options_.trace ? UnixNanos() : 0});
}

}  // namespace shoal
