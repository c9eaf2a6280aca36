#include "kernel/structural_ops.h"

#include "graph/stand_ins.h"
#include "kernel/op_registry.h"
#include "tensor/variant.h"

namespace shoal {
namespace {

Status ConstShape(ShapeContext& context) {
  const Tensor& value = context.attrs()["value"].AsTensor();
  const DType dtype = context.attrs()["dtype"].AsType();
  if (value.dtype() != dtype)
    return InvalidArgument("its value is ", value.dtype(), ", not ", dtype);
  context.set_output(0, value.shape());
  return OkStatus();
}

Status DeclaredShape(ShapeContext& context) {
  const PartialShape& shape = context.attrs()["shape"].AsShape();
  if (context.num_inputs() == 1 && !shape.CouldBe(context.input(0))) {
    return InvalidArgument("the default's shape ", context.input(0), " does not fit ", shape);
  }
  context.set_output(0, shape);
  return OkStatus();
}

Status SwitchShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(InputOfRank(context, 1, 0, "the predicate").status());
  for (const int output : {0, 1}) {
    context.set_output(output, context.input(0));
    context.set_handle_shapes(output, context.handle_shapes(0));
  }
  return OkStatus();
}

Status MergeShape(ShapeContext& context) {
  PartialShape shape = context.input(0);
  std::vector<PartialShape> held = context.handle_shapes(0);
  for (int i = 1; i < context.num_inputs(); ++i) {
    shape = shape.Relax(context.input(i));
    if (held != context.handle_shapes(i)) held.clear();
  }
  context.set_output(0, shape);
  context.set_handle_shapes(0, held);
  context.set_output(1, PartialShape());
  return OkStatus();
}

Status LoopCondShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(InputOfRank(context, 0, 0, "the loop's condition").status());
  return ScalarOutputs(context);
}

void DefineSources(OpRegistry& ops) {
  ops.Define("Const", "A constant.")
      .Role(OpRole::kConst)
      .Out("output", "dtype")
      .Attr("value", AttrKind::kTensor)
      .TypeAttr("dtype", kEdgeTypes)
      .Shape(ConstShape);
  ops.Define("Placeholder", "A value that must be fed.")
      .Role(OpRole::kPlaceholder)
      .StandsForFeed()
      .Out("output", "dtype")
      .TypeAttr("dtype", kEdgeTypes)
      .Attr("shape", PartialShape::Unknown())
      .Shape(DeclaredShape);
  ops.Define("PlaceholderWithDefault", "Its input, unless it is fed.")
      .Role(OpRole::kIdentity)
      .StandsForFeed()
      .In("input", "dtype")
      .Out("output", "dtype")
      .TypeAttr("dtype", kEdgeTypes)
      .Attr("shape", AttrKind::kShape)
      .Shape(DeclaredShape);
  ops.Define("NoOp", "Does nothing; it gathers control edges.").Role(OpRole::kNoOp);
  ops.Define("ControlTrigger", "Like NoOp, but live even if its inputs are dead.")
      .Role(OpRole::kControlTrigger);
}

void DefineIdentities(OpRegistry& ops) {
  const auto define = [&](const char* name, std::string_view doc, ArgType type) {
    return ops.Define(name, doc)
        .Role(OpRole::kIdentity)
        .In("input", type)
        .Out("output", type)
        .TypeAttr("T", kEdgeTypes)
        .Shape(SameAsInput);
  };
  define("Identity", "Its input.", "T");
  define("RefIdentity", "Its input, still a variable.", Ref("T"));
  define("StopGradient", "Its input, through which no gradient flows.", "T");
  define("PreventGradient", "Its input, whose gradient is an error.", "T").Attr("message", "");
  ops.Define("Snapshot", "The value that its input has now.")
      .In("input", "T")
      .Out("output", "T")
      .TypeAttr("T", kEdgeTypes)
      .Shape(SameAsInput)
      .ConstantCost()
      .Cpu([](KernelContext& context) {
        context.SetOutput(0, context.TakeInput(0));
        return OkStatus();
      });
}

void DefineControlFlow(OpRegistry& ops, const std::string& prefix, ArgType type) {
  ops.Define(prefix + "Switch", "Passes `data` to one output, and makes the other dead.")
      .Role(OpRole::kSwitch)
      .In("data", type)
      .In("pred", DType::kBool)
      .Out("output_false", type)
      .Out("output_true", type)
      .TypeAttr("T", kEdgeTypes)
      .Shape(SwitchShape);
  ops.Define(prefix + "Merge", "The first live input, and its position.")
      .Role(OpRole::kMerge)
      .In("inputs", Repeated("N", type))
      .Out("output", type)
      .Out("value_index", DType::kInt32)
      .TypeAttr("T", kEdgeTypes)
      .CountAttr("N")
      .Shape(MergeShape);
  const auto pass = [&](const char* name, std::string_view doc, OpRole role) {
    return ops.Define(prefix + name, doc)
        .Role(role)
        .In("data", type)
        .Out("output", type)
        .TypeAttr("T", kEdgeTypes)
        .Shape(SameAsInput);
  };
  pass("Enter", "Passes `data` into a loop: to its first iteration or, if constant, to all.",
       OpRole::kEnter)
      .Attr("frame_name", AttrKind::kString)
      .Attr("is_constant", false)
      .Attr("parallel_iterations", 10);
  pass("Exit", "Passes `data` out of a loop.", OpRole::kExit);
  pass("NextIteration", "Passes `data` to the loop's next iteration.", OpRole::kNextIteration);
}

void DefineBoundaries(OpRegistry& ops) {
  ops.Define("_Arg", "One of the step's feeds.")
      .Role(OpRole::kFeed)
      .Origin(OpOrigin::kPlanner)
      .Stateful()
      .Out("output", "T")
      .TypeAttr("T", kEdgeTypes)
      .CountAttr("index", 0)
      .Attr("tensor_name", AttrKind::kString);
  ops.Define("_Retval", "One of the step's fetches.")
      .Role(OpRole::kFetch)
      .Origin(OpOrigin::kPlanner)
      .Stateful()
      .In("input", "T")
      .TypeAttr("T", kEdgeTypes)
      .CountAttr("index", 0)
      .Attr("tensor_name", AttrKind::kString);
  // Each end of an edge between tasks is a numbered port of its partition. `peer` counts in that
  // partition's list of peers.
  const auto end = [&](const char* name, std::string_view doc, OpRole role) {
    return ops.Define(name, doc)
        .Role(role)
        .Origin(OpOrigin::kPlanner)
        .Stateful()
        .CountAttr("port", 0)
        .CountAttr("peer", 0)
        .CountAttr("peer_port", 0)
        .Attr("pulled", false)
        .Attr("tensor_name", AttrKind::kString)
        .Attr("send_device", AttrKind::kString)
        .Attr("recv_device", AttrKind::kString);
  };
  end("_Send", "The near end of an edge between tasks.", OpRole::kSend)
      .In("tensor", "T")
      .TypeAttr("T", kEdgeTypes);
  end("_Recv", "The far end of an edge between tasks.", OpRole::kRecv)
      .Out("tensor", "T")
      .TypeAttr("T", kEdgeTypes);
  end("_SendControl", "The near end of a control edge between tasks.", OpRole::kSend);
  end("_RecvControl", "The far end of a control edge between tasks.", OpRole::kRecv);
}

}  // namespace

void DefineStructuralOps(OpRegistry& ops) {
  DefineSources(ops);
  DefineIdentities(ops);
  DefineControlFlow(ops, "", "T");
  DefineControlFlow(ops, "Ref", Ref("T"));
  ops.Define("LoopCond", "Marks the condition of a loop.")
      .Role(OpRole::kLoopCond)
      .In("input", DType::kBool)
      .Out("output", DType::kBool)
      .Shape(LoopCondShape);
  DefineBoundaries(ops);
  ops.Define(std::string(kLackingOp), "Stands for a node that Shoal cannot run.")
      .Origin(OpOrigin::kPlanner)
      .Stateful()
      .Attr("op", AttrKind::kString)
      .Attr("reason", AttrKind::kString)
      .Attr("code", AttrKind::kInt);
}

}  // namespace shoal
