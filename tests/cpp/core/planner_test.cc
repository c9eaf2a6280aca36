#include "plan/planner.h"

#include <algorithm>

#include "ops/builtin_ops.h"
#include "support/status_checks.h"

namespace shoal {
namespace {

using Names = std::vector<std::string>;
constexpr DType kFloat = DType::kFloat32;

NodeDef Op(std::string name, std::string op, Names inputs, std::string device = "",
           Attrs attrs = {}) {
  attrs.Set("T", kFloat);
  return {std::move(name), std::move(op), std::move(inputs), std::move(device), std::move(attrs)};
}
NodeDef One(std::string name, std::string device = "") {
  return Op(std::move(name), "Const", {}, std::move(device),
            {{"dtype", kFloat}, {"value", Tensor::Scalar(1.0F)}});
}
NodeDef Var(std::string name, std::string device = "") {
  return Op(std::move(name), "VariableV2", {}, std::move(device),
            {{"dtype", kFloat}, {"shape", Shape()}});
}
NodeDef Enter(std::string name, std::string input, bool is_constant = false) {
  return Op(std::move(name), "Enter", {std::move(input)}, "",
            {{"frame_name", "loop"}, {"is_constant", is_constant}});
}
Attrs Beside(const std::string& node) { return {{"_class", Names{"loc:@" + node}}}; }

class PlannerTest : public ::testing::Test {
 protected:
  explicit PlannerTest(bool soft = false)
      : planner_(BuiltinOps(), tasks_, {.allow_soft_placement = soft}) {}

  Status Extend(const std::vector<NodeDef>& nodes) {
    const int before = planner_.num_nodes();
    Status status = planner_.Extend(nodes);
    for (int i = 0; i < planner_.num_nodes() - before; ++i) names_.push_back(nodes[i].name);
    return status;
  }
  Result<std::vector<Partition>> Plan(const std::string& target) {
    const auto id =
        static_cast<int>(std::find(names_.begin(), names_.end(), target) - names_.begin());
    return planner_.Plan({.targets = {id}}, /*verbatim=*/true);
  }
  std::vector<Node> NodesFor(const std::string& target) {
    std::vector<Node> nodes;
    for (const Partition& partition : Plan(target).ValueOrThrow()) {
      nodes.insert(nodes.end(), partition.graph.nodes.begin(), partition.graph.nodes.end());
    }
    return nodes;
  }
  std::string TaskOf(const std::string& name) {
    for (const Node& node : NodesFor(name)) {
      if (node.name == name) return tasks_[node.task].name;
    }
    return "nowhere";
  }

 private:
  TaskSet tasks_{{{"worker", 0}, {"worker", 1}, {"ps", 2}, {"ps", 10}}, {"worker", 1}};
  Planner planner_;
  Names names_;
};

class SoftPlannerTest : public PlannerTest {
 protected:
  SoftPlannerTest() : PlannerTest(true) {}
};

TEST_F(PlannerTest, SharedStateGoesToTheFirstTaskByNameAndTheRestStaysHome) {
  const Attrs queue = {{"component_types", std::vector{kFloat}}};
  Attrs shared = queue;
  shared.Set("shared_name", "meet");
  ASSERT_TRUE(
      IsOk(Extend({Var("v"), Var("w", "/job:worker"), Op("shared", "FIFOQueueV2", {}, "", shared),
                   Op("private", "FIFOQueueV2", {}, "", queue), One("c", "/cpu:0")})));
  EXPECT_EQ(TaskOf("v"), "/job:ps/task:10");
  EXPECT_EQ(TaskOf("w"), "/job:worker/task:0");
  EXPECT_EQ(TaskOf("shared"), "/job:ps/task:10");
  EXPECT_EQ(TaskOf("private"), "/job:worker/task:1");
  EXPECT_EQ(TaskOf("c"), "/job:worker/task:1");
}

TEST_F(PlannerTest, AVariableWinsOverItsUserOrFollowsIt) {
  ASSERT_TRUE(IsOk(Extend({One("c"), Var("fixed", "/job:ps/task:2"), Var("free"),
                           Op("a", "Assign", {"fixed", "c"}, "/job:worker/task:0"),
                           Op("b", "Assign", {"free", "c"}, "/job:worker/task:0")})));
  EXPECT_EQ(TaskOf("a"), "/job:ps/task:2");
  EXPECT_EQ(TaskOf("free"), "/job:worker/task:0");
}

TEST_F(PlannerTest, APlacedVariableStays) {
  ASSERT_TRUE(IsOk(Extend({One("c"), Var("v")})));
  ASSERT_TRUE(IsOk(Extend({Op("late", "Assign", {"v", "c"}, "/job:worker/task:0")})));
  EXPECT_EQ(TaskOf("late"), "/job:ps/task:10");
}

TEST_F(PlannerTest, SourcesAndShapeReadersJoinTheirNeighbours) {
  ASSERT_TRUE(
      IsOk(Extend({One("c"), Op("n", "Neg", {"c"}, "/job:ps/task:2"), Op("s", "Shape", {"n"})})));
  EXPECT_EQ(TaskOf("c"), "/job:ps/task:2");
  EXPECT_EQ(TaskOf("s"), "/job:ps/task:2");
}

TEST_F(PlannerTest, ABadDeviceIsReportedOnceAndThenFailsOnlyItsSteps) {
  for (const std::string device :
       {"/job:nowhere", "/job:ps/task:3", "/replica:1", "/gpu:0", "/device:cpu:0", "cpu:0"}) {
    const std::string name = "bad" + std::to_string(std::hash<std::string>()(device));
    EXPECT_TRUE(
        FailsWith(Extend({One(name, device), One(name + "_fine")}), Code::kInvalidArgument, name));
    EXPECT_TRUE(FailsWith(Plan(name).status(), Code::kInvalidArgument, name));
    EXPECT_EQ(TaskOf(name + "_fine"), "/job:worker/task:1");
  }
}

TEST_F(PlannerTest, ColocationNeedsAgreement) {
  ASSERT_TRUE(IsOk(Extend({One("c", "/job:ps/task:2"), Op("n", "Neg", {"c"}, "", Beside("c"))})));
  EXPECT_EQ(TaskOf("n"), "/job:ps/task:2");
  EXPECT_TRUE(FailsWith(Extend({Op("torn", "Neg", {"c"}, "/job:worker", Beside("c"))}),
                        Code::kInvalidArgument, "torn"));
}

TEST_F(SoftPlannerTest, DropsTheDeviceOrTheColocationButNeverTheTask) {
  ASSERT_TRUE(IsOk(Extend(
      {One("c", "/job:ps/task:2/gpu:1"), Op("torn", "Neg", {"c"}, "/job:worker", Beside("c"))})));
  EXPECT_EQ(TaskOf("c"), "/job:ps/task:2");
  EXPECT_EQ(TaskOf("torn"), "/job:worker/task:1");
  EXPECT_TRUE(FailsWith(Extend({One("lost", "/job:ps/task:3")}), Code::kInvalidArgument, "lost"));
}

TEST_F(PlannerTest, MalformedNodesAreRefusedWhole) {
  EXPECT_TRUE(FailsWith(Extend({One("c"), Op("x", "Teleport", {})}), Code::kNotFound, "Teleport"));
  EXPECT_TRUE(FailsWith(Extend({One("c"), One("c")}), Code::kInvalidArgument, "same name"));
  EXPECT_TRUE(FailsWith(Extend({Op("n", "Neg", {"absent"})}), Code::kInvalidArgument, "absent"));
  EXPECT_TRUE(
      FailsWith(Extend({One("c"), Op("n", "Neg", {"c:1"})}), Code::kInvalidArgument, "c:1"));
  EXPECT_TRUE(FailsWith(Extend({One("c"), Op("n", "Neg", {"c", "c"})}), Code::kInvalidArgument,
                        "takes 1 inputs"));
  EXPECT_TRUE(FailsWith(Extend({One("c"), Op("a", "Assign", {"c", "c"})}), Code::kInvalidArgument,
                        "float32_ref"));
  EXPECT_TRUE(FailsWith(Extend({Op("c", "Const", {})}), Code::kInvalidArgument, "missing"));
  EXPECT_TRUE(IsOk(Extend({One("c")})));
}

TEST_F(PlannerTest, CyclesAndMalformedFramesNameANode) {
  ASSERT_TRUE(IsOk(Extend({One("c"), Op("a", "Neg", {"b"}), Op("b", "Neg", {"a"}),
                           Op("stray_exit", "Exit", {"c"}), Enter("enter", "c"),
                           Op("mixed", "AddV2", {"enter", "c"}),
                           Op("next", "NextIteration", {"enter"}), Op("exit", "Exit", {"next"})})));
  EXPECT_TRUE(FailsWith(Plan("a").status(), Code::kInvalidArgument, "cycle"));
  EXPECT_TRUE(FailsWith(Plan("stray_exit").status(), Code::kInvalidArgument, "not inside a loop"));
  EXPECT_TRUE(FailsWith(Plan("mixed").status(), Code::kInvalidArgument, "different frames"));
  EXPECT_TRUE(FailsWith(Plan("exit").status(), Code::kInvalidArgument, "only some iterations"));
  EXPECT_TRUE(FailsWith(Plan("enter").status(), Code::kInvalidArgument, "inside the loop 'loop'"));
}

TEST_F(PlannerTest, AValueIsPushedOncePerTaskButAnOrderedRefIsPulledPerConsumer) {
  const std::string ps = "/job:ps/task:2";
  ASSERT_TRUE(
      IsOk(Extend({Var("v", ps), One("c", ps), Op("bump", "AssignAdd", {"v", "c"}),
                   Op("a", "AddV2", {"v", "c", "^bump"}), Op("b", "AddV2", {"v", "c", "^bump"}),
                   Op("all", "NoOp", {"^a", "^b"})})));
  int pulled = 0;
  int pushed = 0;
  for (const Node& node : NodesFor("all")) {
    if (node.op->name == "_Recv") ++(node.attrs["pulled"].AsBool() ? pulled : pushed);
  }
  EXPECT_EQ(pulled, 2);
  EXPECT_EQ(pushed, 1);
  EXPECT_EQ(Plan("all")->size(), 2U) << "tasks without nodes take no part";
}

}  // namespace
}  // namespace shoal
