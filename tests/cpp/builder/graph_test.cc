#include <gtest/gtest.h>

#include <algorithm>
#include <thread>

#include "builder/core/export.h"
#include "shoal/control_flow.h"
#include "shoal/ops.h"
#include "shoal/variable.h"
#include "support/status_checks.h"

namespace shoal {
namespace {

using Names = std::vector<std::string>;

Names NamesOf(const std::vector<Operation>& ops) {
  Names names;
  for (const Operation& op : ops) names.push_back(op.name());
  return names;
}

template <typename Action>
bool IsRefused(const Action& action, std::string_view text) {
  return FailsWith(Thrown(action), Code::kInvalidArgument, text);
}

TEST(Graph, NamesAreScopedAndUniqueIgnoringCase) {
  const Graph graph;
  const Output x = ops::Placeholder(graph, DType::kFloat32, {}, "x");
  ops::Identity(x, "X");
  ops::Identity(x, "x_2");
  ops::Identity(x, "x");
  for (int i = 0; i < 2; ++i) {
    const Scope layer = graph.NameScope("layer");
    ops::Identity(x + 1, graph.name_scope());
  }
  EXPECT_EQ(NamesOf(graph.operations()),
            (Names{"x", "X_1", "x_2", "x_3", "layer/add/y", "layer/add", "layer", "layer_1/add/y",
                   "layer_1/add", "layer_1"}));
  EXPECT_EQ(graph.FindOutput("x:0"), x);
  EXPECT_FALSE(graph.FindOutput("x:1"));
  EXPECT_TRUE(IsRefused([&] { ops::Identity(x, "x/"); }, "already has a node named 'x'"));
  EXPECT_TRUE(IsRefused([&] { ops::Identity(x, "a b"); }, "not a valid node name"));
}

TEST(Graph, NumbersTakeTheTypeOfTheOtherOperand) {
  const Graph graph;
  const Output wide = ops::Placeholder(graph, DType::kFloat64, {2});
  const Output small = ops::Placeholder(graph, DType::kUInt8, {});
  EXPECT_EQ(ConstantValue((0.1 * wide).op().input(0))->scalar<double>(), 0.1);
  EXPECT_EQ((small + 255).dtype(), DType::kUInt8);
  EXPECT_EQ(ops::Constant(graph, 1.5).dtype(), DType::kFloat32);
  EXPECT_EQ(ops::Constant(graph, int64_t{1} << 40).dtype(), DType::kInt64);
  EXPECT_THROW(small + 256, TypeError);
  EXPECT_THROW(small + -1, TypeError);
  EXPECT_THROW(small * 0.5, TypeError);
  EXPECT_THROW(wide + small, TypeError);
  EXPECT_THROW(wide + Tensor::Scalar(1.0F), TypeError);
}

TEST(Graph, BadNodesAreRefusedByName) {
  const Graph graph;
  const Output x = ops::Placeholder(graph, DType::kFloat32, {2, 3});
  EXPECT_TRUE(IsRefused([&] { ops::MatMul(x, x, false, false, "product"); }, "'product' (MatMul)"));
  EXPECT_TRUE(IsRefused([&] { ops::Apply("MatMul", {x}); }, "takes (a, b)"));
  EXPECT_TRUE(IsRefused([&] { ops::Apply("Neg", {x}, {{"axis", 1}}); }, "no attr 'axis'"));
  EXPECT_TRUE(IsRefused([&] { x + Output(); }, "null"));
  const Graph other;
  EXPECT_TRUE(IsRefused([&] { x + ops::Constant(other, 1.0); }, "same graph"));
  EXPECT_TRUE(FailsWith(Thrown([&] { ops::Apply("Levitate", {x}); }), Code::kNotFound, "Levitate"));
  EXPECT_THROW(ops::Apply("Assign", {x, x}), TypeError);
  graph.Finalize();
  EXPECT_TRUE(FailsWith(Thrown([&] { -x; }), Code::kFailedPrecondition, "finalized"));
  EXPECT_EQ(graph.num_operations(), 1);
}

TEST(Graph, ShapesFollowFromConstantsAndPartlyKnownVectors) {
  const Graph graph;
  const Output x = ops::Placeholder(graph, DType::kFloat32, {-1, 4, 6});
  const Output shape = ops::ShapeOf(x);
  EXPECT_FALSE(ConstantValue(shape));
  EXPECT_EQ(ConstantValue(ops::At(shape, 1) * ops::At(shape, -1))->scalar<int32_t>(), 24);
  EXPECT_EQ(ops::Fill(ops::Stack({ops::At(shape, 0), 7}), 0.0).shape(), (PartialShape{-1, 7}));
  EXPECT_EQ(ops::Fill(ops::Concat({ops::Rows(shape, 0, 2), {5}}, 0), 0.0).shape(),
            (PartialShape{-1, 4, 5}));
  EXPECT_EQ(ConstantValueAsShape(ops::Cast(shape, DType::kInt64)), x.shape());
  EXPECT_FALSE(ConstantValue(ops::Apply("PlaceholderWithDefault", {ops::Constant(graph, 1)},
                                        {{"shape", PartialShape()}})));
  x.set_shape({2, -1, -1});
  EXPECT_EQ(ConstantValueAsShape(shape), (PartialShape{2, 4, 6}));
  EXPECT_TRUE(IsRefused([&] { x.set_shape({3, 4, 6}); }, "incompatible"));
}

TEST(Graph, ALongChainOfConstantsIsNotFollowedToItsEnd) {
  const Graph graph;
  Output x = ops::Constant(graph, 1);
  for (int i = 0; i < 50000; ++i) x = ops::Maximum(x, x);
  EXPECT_FALSE(ConstantValue(x));
}

TEST(Scopes, DevicesMergePartByPart) {
  const Graph graph;
  const Scope outer = graph.Device("/job:ps/task:1/gpu:1");
  const Scope inner = graph.Device("/job:worker");
  EXPECT_EQ(ops::NoOp(graph).device(), "/job:worker/task:1/device:GPU:1");
  {
    const Scope function = graph.Device([](const Operation& op) { return op.device() + "/cpu:0"; });
    const Scope innermost = graph.Device("/task:3");
    EXPECT_EQ(ops::NoOp(graph).device(), "/job:worker/task:3/device:CPU:0");
  }
  const Scope cleared = graph.ClearDevice();
  EXPECT_EQ(ops::NoOp(graph).device(), "");
}

TEST(Scopes, ReplicaDeviceSetterDealsVariablesInTurn) {
  const Graph graph;
  const Scope setter = graph.Device(ReplicaDeviceSetter({.ps_tasks = 3}));
  const auto variable_in = [&](const char* device) {
    const Scope pinned = graph.Device(device);
    return Variable(graph, 0);
  };
  const Variable first = variable_in("");
  EXPECT_EQ(first.op().device(), "/job:ps/task:0");
  EXPECT_EQ(CreateSlot(first, "slot").op().device(), "/job:ps/task:0");
  EXPECT_EQ(variable_in("/job:ps/task:7").op().device(), "/job:ps/task:7");
  EXPECT_EQ(variable_in("/job:cache").op().device(), "/job:cache");
  EXPECT_EQ(variable_in("").op().device(), "/job:ps/task:2");
  EXPECT_EQ((first + 1).op().device(), "/job:worker");
}

TEST(Scopes, ColocationCopiesTheDevice) {
  const Graph graph;
  Scope on_ps = graph.Device("/job:ps");
  const Operation anchor = ops::NoOp(graph, "anchor");
  on_ps.Exit();
  const Scope beside = graph.ColocateWith(anchor);
  const Scope ignored = graph.Device("/job:worker");
  const Operation follower = ops::NoOp(graph);
  EXPECT_EQ(follower.device(), "/job:ps");
  EXPECT_EQ(follower.colocation_groups(), Names{"loc:@anchor"});
}

TEST(Scopes, ControlDependenciesNestAndClear) {
  const Graph graph;
  const Scope outer = graph.ControlDependencies({ops::NoOp(graph, "a")});
  const Output implied = ops::Constant(graph, 1);
  Scope cleared = graph.ClearControlDependencies();
  const Operation b = ops::NoOp(graph, "b");
  cleared.Exit();
  const Scope inner = graph.ControlDependencies({b});
  EXPECT_EQ(NamesOf(b.control_inputs()), Names{});
  EXPECT_EQ(NamesOf(ops::NoOp(graph).control_inputs()), (Names{"a", "b"}));
  EXPECT_EQ(NamesOf((-implied).op().control_inputs()), Names{"b"});
}

TEST(Scopes, EachThreadHasItsOwn) {
  const Graph graph;
  const Output x = ops::Placeholder(graph, DType::kFloat32);
  const Scope unseen = graph.NameScope("main");
  std::vector<std::thread> threads;
  for (int task = 0; task < 4; ++task) {
    threads.emplace_back([&, task] {
      const Scope placed = graph.Device(StrCat("/task:", task));
      for (int i = 0; i < 200; ++i) {
        const Operation op = (-x).op();
        EXPECT_EQ(op.device(), StrCat("/task:", task));
        EXPECT_TRUE(op.name().starts_with("Neg"));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(x.consumers().size(), 800);
}

TEST(Export, AnUnfinishedLoopIsHidden) {
  const Graph graph;
  const Output start = ops::Constant(graph, 0);
  std::thread other;
  Output inside;
  const Outputs last =
      WhileLoop([](const Outputs& v) { return v[0] < 3; },
                [&](const Outputs& v) {
                  inside = v[0] + 1;
                  EXPECT_EQ(FinishedNodeCount(graph), 1);
                  EXPECT_TRUE(FailsWith(AwaitFinished(inside.op()), Code::kFailedPrecondition));
                  other = std::thread([&] {
                    const Operation later = ops::NoOp(graph);
                    EXPECT_TRUE(IsOk(AwaitFinished(later)));
                    EXPECT_GT(FinishedNodeCount(graph), later.id());
                  });
                  return Outputs{inside};
                },
                {start});
  other.join();
  EXPECT_EQ(FinishedNodeCount(graph), graph.num_operations());
  EXPECT_TRUE(IsOk(CheckFetchable(last[0].op())));
  EXPECT_TRUE(
      FailsWith(CheckFetchable(inside.op()), Code::kInvalidArgument, "inside a while loop"));
  EXPECT_TRUE(FailsWith(CheckFeedable(inside), Code::kInvalidArgument, "inside a while loop"));
}

TEST(Import, TakesNodesInAnyOrderUnderTheScopes) {
  const Graph source;
  const Output x = ops::Placeholder(source, DType::kFloat32, {2}, "x");
  ops::After({}, -x, "y");
  GraphDef def = source.ToGraphDef();
  std::reverse(def.nodes.begin(), def.nodes.end());

  const Graph graph;
  const Output given = ops::Constant(graph, {1.0, 2.0});
  const Scope named = graph.NameScope("copy");
  const Scope placed = graph.Device("/job:ps");
  const std::vector<Operation> imported = graph.Import(def, {{"x:0", given}});
  EXPECT_EQ(NamesOf(imported), (Names{"copy/y", "copy/Neg", "copy/x"}));
  EXPECT_EQ(imported[1].input(0), given);
  EXPECT_EQ(imported[0].output().shape(), PartialShape{2});
  EXPECT_EQ(imported[0].device(), "/job:ps");
  EXPECT_EQ(imported[0].colocation_groups(), Names{"loc:@copy/Neg"});
}

TEST(Import, AddsNothingOnFailure) {
  const Graph graph;
  const NodeDef x = {
      "x", "Placeholder", {}, "", {{"dtype", DType::kFloat32}, {"shape", Shape{2, 3}}}};
  const auto with = [&](const char* op, Names inputs) {
    return [=] { graph.Import({{x, {"y", op, inputs, "", {{"T", DType::kFloat32}}}}}); };
  };
  EXPECT_TRUE(IsRefused(with("Neg", {"z"}), "no node 'z'"));
  EXPECT_TRUE(IsRefused(with("Neg", {"y"}), "cycle"));
  EXPECT_TRUE(IsRefused(with("MatMul", {"x", "x"}), "(MatMul)"));
  EXPECT_EQ(graph.num_operations(), 0);
}

}  // namespace
}  // namespace shoal
