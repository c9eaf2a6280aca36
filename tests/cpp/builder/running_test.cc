// What a C++ program builds, run in a session.

#include <gtest/gtest.h>

#include "shoal/shoal.h"
#include "support/status_checks.h"

namespace shoal {
namespace {

using Floats = std::vector<float>;

class Running : public ::testing::Test {
 protected:
  Floats Get(const Output& output, const Feeds& feeds = {}) {
    const Tensor value = session_.Eval(output, feeds);
    return {value.values<float>().begin(), value.values<float>().end()};
  }
  Output Slope(const Output& y, const Output& x, const GradientOptions& options = {}) {
    return Gradients({y}, {x}, options)[0].dense();
  }

  Graph graph_;
  Session session_{graph_};
};

class RunningVariables : public Running, public ::testing::WithParamInterface<bool> {
 protected:
  VariableOptions Named(const char* name) const {
    return {.name = name, .use_resource = GetParam()};
  }
};
INSTANTIATE_TEST_SUITE_P(RefAndResource, RunningVariables, ::testing::Bool());

TEST_P(RunningVariables, AreUpdated) {
  const Variable v(graph_, {1.0, 2.0, 3.0}, Named("v"));
  EXPECT_FALSE(session_.Eval(v.IsInitialized()).scalar<bool>());
  session_.Run(v.initializer());
  EXPECT_EQ(Get(v.AssignAdd({1, 1, 1})), (Floats{2, 3, 4}));
  EXPECT_EQ(Get(v.ScatterSub({2}, {4})), (Floats{2, 3, 0}));
  EXPECT_EQ(Get(v.SparseRead({1, 0})), (Floats{3, 2}));
  EXPECT_EQ(Get(v.Assign(v * 2)), (Floats{4, 6, 0}));
}

TEST_P(RunningVariables, ThatStartFromOthersAreInitializedInOneStep) {
  const Variable a(graph_, {2}, initializers::RandomNormal(0, 1), Named("a"));
  const Variable b(graph_, -a, Named("b"));
  const Variable c(graph_, -b, Named("c"));
  session_.Run(GlobalVariablesInitializer(graph_));
  EXPECT_EQ(Get(c), Get(a));
  session_.Eval(b.Assign({5, 6}));
  session_.Run(c.initializer());
  EXPECT_EQ(Get(c), (Floats{-5, -6}));
}

TEST_P(RunningVariables, ArePartitionedEvenly) {
  const PartitionedVariable table(graph_, {5, 1}, initializers::Constant({0, 1, 2, 3, 4}),
                                  VariableAxisSizePartitioner(16), Named("table"));
  ASSERT_EQ(table.parts().size(), 2);
  EXPECT_EQ(table.parts()[1].name(), "table/part_1");
  const Variable slot = CreateSlot(table.parts()[1], "mean", initializers::Ones());
  EXPECT_EQ(slot.slice()->full_name, "table/mean");
  EXPECT_EQ(slot.slice()->offset, (std::vector<int64_t>{3, 0}));
  EXPECT_EQ(TrainableVariables(graph_), table.parts());
  session_.Run(GlobalVariablesInitializer(graph_));
  EXPECT_EQ(Get(table), (Floats{0, 1, 2, 3, 4}));
  EXPECT_EQ(Get(slot), (Floats{1, 1}));
}

TEST_P(RunningVariables, OfUnknownShapeHaveSlots) {
  const Output start = ops::Placeholder(graph_, DType::kFloat32);
  const Variable v(graph_, start, {.use_resource = GetParam(), .validate_shape = false});
  const Variable slot = CreateSlot(v, "sum", initializers::Constant(0.5));
  session_.Run(GlobalVariablesInitializer(graph_), {{start, Tensor::Vector({1.0F, 2.0F})}});
  EXPECT_EQ(Get(slot), (Floats{0.5, 0.5}));
}

TEST_F(Running, AVariableGetterMakesSlots) {
  const Variable v(graph_, {1.0, 2.0});
  SetVariableGetter(graph_, [&](const PartialShape& shape, const Initializer& initializer,
                                VariableOptions options) {
    options.name = "seen/" + options.name;
    return Variable(graph_, shape.ToShape(), initializer, options);
  });
  EXPECT_EQ(CreateSlot(v, "m").name(), "seen/Variable/m");
}

TEST_F(Running, QueuesKeepOrder) {
  const Queue queue =
      Queue::Fifo(graph_, {.capacity = 4, .dtypes = {DType::kFloat32}, .shapes = {{}}});
  session_.Run(queue.EnqueueMany({{1, 2}}));
  session_.Run(queue.Enqueue({3}));
  const Output pair = queue.DequeueMany(2)[0];
  EXPECT_EQ(pair.shape(), PartialShape{2});
  EXPECT_EQ(Get(pair), (Floats{1, 2}));
  session_.Run(queue.Close());
  EXPECT_TRUE(FailsWith(Thrown([&] { Get(pair); }), Code::kOutOfRange));
  EXPECT_EQ(Get(queue.DequeueUpTo(2)[0]), Floats{3});
}

TEST_F(Running, BranchesAndTheirGradients) {
  const Output x = ops::Placeholder(graph_, DType::kFloat32, {});
  const Output y = Cond(
      x > 0, [&] { return x * x; }, [&] { return -x; });
  const Output both = ops::Stack({y, Slope(y, x)});
  EXPECT_EQ(Get(both, {{x, Tensor::Scalar(3.0F)}}), (Floats{9, 6}));
  EXPECT_EQ(Get(both, {{x, Tensor::Scalar(-3.0F)}}), (Floats{3, -1}));

  const Output z = Case(
      {{x < 0, [&] { return Outputs{x - 1}; }}, {x < 5, [&] { return Outputs{x + 1}; }}}, {})[0];
  EXPECT_EQ(Get(z, {{x, Tensor::Scalar(2.0F)}}), Floats{3});
  EXPECT_TRUE(FailsWith(Thrown([&] {
                          Get(z, {{x, Tensor::Scalar(9.0F)}});
                        }),
                        Code::kInvalidArgument, "no default"));
}

TEST_F(Running, LoopsAndTheirGradients) {
  const Output x = ops::Constant(graph_, 2.0);
  const Output power = WhileLoop([](const Outputs& v) { return v[0] < 1000; },
                                 [&](const Outputs& v) { return Outputs{v[0] * x}; }, {x},
                                 {.maximum_iterations = 3})[0];
  EXPECT_EQ(Get(power), Floats{16});
  EXPECT_EQ(Get(Slope(power, x)), Floats{32});
}

TEST_F(Running, RowLoops) {
  const Output x = ops::Constant(graph_, {1.0, 2.0, 3.0});
  const FoldFunction digits = [](const Outputs& state, const Outputs& row) {
    return Outputs{state[0] * 10 + row[0]};
  };
  EXPECT_EQ(Get(MapFn([](const Outputs& row) { return Outputs{row[0] * row[0]}; }, {x})[0]),
            (Floats{1, 4, 9}));
  EXPECT_EQ(Get(Scan(digits, {x})[0]), (Floats{1, 12, 123}));
  EXPECT_EQ(Get(Foldr(digits, {x})[0]), Floats{321});
  EXPECT_EQ(Get(Slope(Foldl(digits, {x})[0], x)), (Floats{100, 10, 1}));
}

TEST_F(Running, TensorArrays) {
  const TensorArray array = TensorArray(graph_, DType::kFloat32, 3).Unstack({4, 5}).Write(2, 6);
  EXPECT_EQ(array.Stack().shape(), PartialShape{3});
  EXPECT_EQ(Get(array.Stack()), (Floats{4, 5, 6}));
  EXPECT_EQ(Get(array.Grad("mine").Write(1, 2).Write(1, 3).Stack()), (Floats{0, 5, 0}));
}

TEST_F(Running, AGradientCanBeOverridden) {
  const Output x = ops::Constant(graph_, 1.5);
  const Output y = 3 * ops::Floor(x);
  GradientOptions straight_through;
  straight_through.override_gradient = [](const Operation& op,
                                          const std::vector<Gradient>& arrived) {
    return op.type() == "Floor" ? std::optional(arrived) : std::nullopt;
  };
  EXPECT_EQ(Get(Slope(y, x, straight_through)), Floats{3});
}

TEST_F(Running, AnImportedLoopRunsTwiceOver) {
  const Graph source;
  const Output start = ops::Placeholder(source, DType::kFloat32, {}, "start");
  const Output last = WhileLoop([](const Outputs& v) { return v[0] < 10; },
                                [](const Outputs& v) { return Outputs{v[0] * 3}; }, {start})[0];
  const auto run_from = [&](const Output& value) {
    return graph_.Import(source.ToGraphDef(), {{"start", value}})[last.op().id()].output();
  };
  EXPECT_EQ(Get(run_from(run_from(ops::Constant(graph_, 1.0)) - 25)), Floats{18});
}

}  // namespace
}  // namespace shoal
