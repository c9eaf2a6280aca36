// Which nodes are fused. That results stay the same is tested from Python.

#include "plan/fuse.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "kernel/fused_node.h"
#include "ops/builtin_ops.h"
#include "support/status_checks.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

class FuseTest : public ::testing::Test {
 protected:
  int Add(const std::string& name, std::string_view op, const std::vector<int>& inputs,
          Attrs attrs = {{"T", DType::kFloat32}}) {
    std::vector<Endpoint> endpoints;
    endpoints.reserve(inputs.size());
    for (const int input : inputs) endpoints.push_back({input, 0});
    return graph_.Add(name, *BuiltinOps().Find(op), std::move(attrs), std::move(endpoints), 0);
  }
  int Source(const std::string& name, DType dtype = DType::kFloat32) {
    return Add(name, "Placeholder", {}, {{"dtype", dtype}});
  }
  int Variable() {
    return Add("v", "VariableV2", {}, {{"dtype", DType::kFloat32}, {"shape", Shape{2}}});
  }

  // The nodes after fusion, a group as "a+b".
  std::string Fused() {
    FuseElementwise(graph_, BuiltinOps());
    std::vector<std::string> nodes;
    nodes.reserve(graph_.size());
    for (const Node& node : graph_.nodes) {
      const AttrValue* names = node.attrs.Find("names");
      nodes.push_back(names == nullptr ? node.name : StrJoin(names->AsStrings(), "+"));
    }
    return StrJoin(nodes, " ");
  }

  Dataflow graph_;
};

TEST_F(FuseTest, JoinsAllWhoseUsesLieInOneGroup) {
  const int a = Add("a", "Exp", {Source("x")});
  Add("c", "Mul", {a, Add("b", "Neg", {a})});
  EXPECT_EQ(Fused(), "x a+b+c");
}

TEST_F(FuseTest, KeepsAValueThatIsUsedElsewhere) {
  const int b = Add("b", "Exp", {Add("a", "Neg", {Source("x")})});
  Add("c", "Neg", {b});
  Add("d", "Softmax", {b});
  EXPECT_EQ(Fused(), "x a+b c d");
}

TEST_F(FuseTest, KeepsANodeThatOthersWaitForAndInheritsWhatMembersWaitFor) {
  const int a = Add("a", "Neg", {Source("x")});
  const int after = Add("after", "NoOp", {}, {});
  const int b = Add("b", "Neg", {a});
  Add("c", "Neg", {b});
  graph_[after].control_inputs = {a};
  graph_[b].control_inputs = {after};
  EXPECT_EQ(Fused(), "x a after b+c");
  EXPECT_EQ(graph_.nodes.back().control_inputs, std::vector{after});
}

TEST_F(FuseTest, StaysWithinATask) {
  const int b = Add("b", "Neg", {Add("a", "Neg", {Source("x")})});
  graph_[Add("c", "Neg", {b})].task = 1;
  EXPECT_EQ(Fused(), "x a+b c");
}

TEST_F(FuseTest, FoldsAFillIntoAnUpdateButNotItsShape) {
  const int dims = Add("dims", "Neg", {Source("n", DType::kInt32)}, {{"T", DType::kInt32}});
  const int fill = Add("fill", "Fill", {dims, Source("x")});
  const int update = Add("update", "AssignAdd", {Variable(), fill});
  Add("b", "Neg", {Add("reads_ref", "Neg", {update})});
  EXPECT_EQ(Fused(), "n dims x v fill+update reads_ref b");
}

TEST_F(FuseTest, JoinsWhatValuesCanMakeFail) {
  const Attrs integers = {{"T", DType::kInt32}};
  const int x = Source("x", DType::kInt32);
  Add("b", "Neg", {Add("a", "FloorDiv", {x, x}, integers)}, integers);
  EXPECT_EQ(Fused(), "x a+b");
}

TEST_F(FuseTest, CutsALongChain) {
  for (int i = 0, last = Source("x"); i < 2 * kMaxFusedMembers + 8; ++i)
    last = Add(StrCat("n", i), "Neg", {last});
  Fused();
  EXPECT_EQ(graph_.size(), 4);
}

TEST_F(FuseTest, AMalformedFusedNodeIsAnError) {
  const int x = Source("x");
  Add("b", "Mul", {Add("a", "Neg", {x}), x});
  Fused();
  const Node& fused = graph_.nodes.back();
  const auto run = [&](const Attrs& changes) {
    Attrs attrs = fused.attrs;
    for (const auto& [name, value] : changes) attrs.Set(name, value);
    return EvaluateOp(*BuiltinOps().Find("_Fused"), attrs, {Tensor::Vector({2.0F, 3.0F})});
  };
  EXPECT_TRUE(Identical(run({}).ValueOrThrow()[0], Tensor::Vector({-4.0F, -9.0F})));
  using Ints = std::vector<int64_t>;
  using Strings = std::vector<std::string>;
  for (const Attrs& changes : std::vector<Attrs>{{{"1/operands", Ints{2, 0}}},
                                                 {{"1/operands", Ints{-1, 0}}},
                                                 {{"1/operands", Ints{1}}},
                                                 {{"1/operands", Ints{0, 0}}},
                                                 {{"0/T", DType::kFloat64}},
                                                 {{"T", DType::kInt8}},
                                                 {{"ops", Strings{"Softmax", "Mul"}}},
                                                 {{"ops", Strings{"Nothing", "Mul"}}},
                                                 {{"names", Strings{"a"}}}}) {
    EXPECT_TRUE(FailsWith(run(changes).status(), Code::kInvalidArgument, "a fused node has"));
  }
}

}  // namespace
}  // namespace shoal
