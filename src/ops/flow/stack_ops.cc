// Stacks, on which a loop leaves each iteration's values for its gradient.

#include <memory>

#include "base/counted_allocator.h"
#include "base/guarded.h"
#include "kernel/array_shapes.h"
#include "kernel/op_registry.h"
#include "ops/flow/families.h"
#include "state/step_resource.h"
#include "tensor/storage.h"

namespace shoal {
namespace {

class Stack final : public Resource {
 public:
  static constexpr std::string_view kKind = "stack";

  // A negative `max_size` sets no limit.
  Stack(DType dtype, int64_t max_size) : dtype_(dtype), max_size_(max_size) {}

  Status Push(Tensor element) {
    auto state = state_.Lock();
    SHOAL_RETURN_IF_ERROR(Check(*state, element.dtype()));
    if (max_size_ >= 0 && std::ssize(state->elements) >= max_size_) {
      return InvalidArgument("stack '", key().name, "' overflowed its max_size of ", max_size_);
    }
    state->elements.push_back(std::move(element));
    return OkStatus();
  }

  Result<Tensor> Pop(DType dtype) {
    auto state = state_.Lock();
    SHOAL_RETURN_IF_ERROR(Check(*state, dtype));
    if (state->elements.empty()) return InvalidArgument("stack '", key().name, "' is empty");
    Tensor top = std::move(state->elements.back());
    state->elements.pop_back();
    return top;
  }

  void Clear() override {
    // Destroyed after the lock is released, as the elements may be handles of other stacks.
    const State old = std::exchange(*state_.Lock(), State{{}, true});
  }

 private:
  struct State {
    CountedVector<Tensor> elements;
    bool closed = false;
  };

  Status Check(const State& state, DType dtype) const {
    if (state.closed) return InvalidArgument("stack '", key().name, "' has already been closed");
    if (dtype == dtype_) return OkStatus();
    return InvalidArgument("stack '", key().name, "' holds ", dtype_, ", not ", dtype);
  }

  DType dtype_;
  int64_t max_size_;
  Guarded<State> state_;
};

Status CreateStackShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 0, "max_size"));
  return ScalarOutputs(context);
}

Status CreateStack(KernelContext& context) {
  const auto stack = std::make_shared<Stack>(context.attrs()["elem_type"].AsType(),
                                             context.input(0).scalar<int32_t>());
  context.SetOutput(0, AddStepResource(context, Stack::kKind, stack));
  return OkStatus();
}

Status PushShape(ShapeContext& context) {
  context.set_output(0, context.input(1));
  return OkStatus();
}

Status Push(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(Stack * stack, context.InputResource<Stack>(0));
  Tensor element = KeepInput(context.TakeInput(1));
  context.SetOutput(0, element);
  return stack->Push(std::move(element));
}

Status PopShape(ShapeContext& context) {
  context.set_output(0, PartialShape::Unknown());
  return OkStatus();
}

Status Pop(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(Stack * stack, context.InputResource<Stack>(0));
  SHOAL_ASSIGN_OR_RETURN(Tensor element, stack->Pop(OutputType(context)));
  context.SetOutput(0, std::move(element));
  return OkStatus();
}

Status CloseStack(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(Stack * stack, context.InputResource<Stack>(0));
  stack->Clear();
  return OkStatus();
}

OpBuilder OnStack(OpBuilder op) {
  return op.In("handle", DType::kResource).Stateful().ConstantCost().KernelChecksShapes();
}

}  // namespace

void DefineStackOps(OpRegistry& ops) {
  ops.Define("StackV2", "A new stack, which ends with the step.")
      .In("max_size", DType::kInt32)
      .Out("handle", DType::kResource)
      .TypeAttr("elem_type")
      .Attr("stack_name", "")
      .Stateful()
      .Shape(CreateStackShape)
      .Cpu(CreateStack);
  // `swap_memory` is about accelerators, and changes nothing on a CPU.
  OnStack(ops.Define("StackPushV2", "Pushes `elem`, and passes it on."))
      .In("elem", "T")
      .Out("output", "T")
      .TypeAttr("T")
      .Attr("swap_memory", false)
      .Shape(PushShape)
      .Cpu(Push);
  OnStack(ops.Define("StackPopV2", "Takes the element that was pushed last."))
      .Out("elem", "elem_type")
      .TypeAttr("elem_type")
      .Shape(PopShape)
      .Cpu(Pop);
  OnStack(ops.Define("StackCloseV2", "Frees a stack before its step ends."))
      .Shape(ScalarOutputs)
      .Cpu(CloseStack);
}

}  // namespace shoal
