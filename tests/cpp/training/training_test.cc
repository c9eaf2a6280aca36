#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <future>
#include <memory>

#include "shoal/shoal.h"

namespace shoal {
namespace {

std::vector<float> Floats(const Tensor& tensor) {
  const std::span<const float> values = tensor.values<float>();
  return {values.begin(), values.end()};
}

Tensor Counting(const Shape& shape) {
  Tensor tensor(DType::kFloat32, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.mutable_values<float>()[i] = i;
  return tensor;
}

std::vector<std::unique_ptr<Optimizer>> AllOptimizers() {
  std::vector<std::unique_ptr<Optimizer>> all;
  all.push_back(std::make_unique<GradientDescentOptimizer>(0.1));
  all.push_back(std::make_unique<MomentumOptimizer>(0.05));
  all.push_back(std::make_unique<AdagradOptimizer>(1.0));
  all.push_back(std::make_unique<RMSPropOptimizer>(0.02));
  all.push_back(std::make_unique<AdamOptimizer>(0.1));
  all.push_back(std::make_unique<FtrlOptimizer>(1.0));
  all.push_back(std::make_unique<LazyAdamOptimizer>(0.1));
  all.push_back(std::make_unique<ProximalGradientDescentOptimizer>(0.1));
  all.push_back(std::make_unique<ProximalAdagradOptimizer>(1.0));
  all.push_back(std::make_unique<AdadeltaOptimizer>(1.0, AdadeltaOptions{.epsilon = 0.01}));
  return all;
}

TEST(Optimizers, EachFindsTheMinimumAndLeavesOtherRowsAlone) {
  for (const auto& optimizer : AllOptimizers()) {
    for (const bool use_resource : {false, true}) {
      SCOPED_TRACE(optimizer->name());
      const Graph graph;
      const Variable step(graph, Tensor::Scalar<int64_t>(0), {.name = "step", .trainable = false});
      const Variable dense(graph, 0.0F, {.name = "dense", .use_resource = use_resource});
      const Variable table(graph, Counting({3}), {.name = "table", .use_resource = use_resource});
      const Output rows = EmbeddingLookup(table, ops::Constant(graph, {2, 0, 2}));
      const Operation train =
          optimizer->Minimize(ops::Square(dense - 2) + ops::Sum(ops::Square(rows + 1)), step);

      Session session(graph);
      session.Run(GlobalVariablesInitializer(graph));
      for (int i = 0; i < 300; ++i) session.Run(train);
      EXPECT_EQ(session.Eval(step).scalar<int64_t>(), 300);
      EXPECT_NEAR(session.Eval(dense).scalar<float>(), 2, 0.05);
      const std::vector<float> values = Floats(session.Eval(table));
      EXPECT_NEAR(values[0], -1, 0.05);
      EXPECT_EQ(values[1], 1);
      EXPECT_NEAR(values[2], -1, 0.05);
    }
  }
}

TEST(Optimizers, StateSitsBesideItsVariableUnderTensorFlowsNames) {
  const Graph graph;
  const Scope placed = graph.Device(ReplicaDeviceSetter({.ps_tasks = 2}));
  const Variable a(graph, 1.0F, {.name = "a"});
  const Variable b(graph, 1.0F, {.name = "b"});
  AdamOptimizer adam;
  adam.Minimize(a * b);

  std::vector<std::string> names;
  for (const Variable& state : adam.StateVariables(graph)) names.push_back(state.name());
  EXPECT_EQ(names, (std::vector<std::string>{"a/Adam", "a/Adam_1", "b/Adam", "b/Adam_1",
                                             "beta1_power", "beta2_power"}));
  EXPECT_EQ(adam.SlotNames(), (std::vector<std::string>{"m", "v"}));
  EXPECT_EQ(adam.FindSlot(b, "v").op().device(), "/job:ps/task:1");
  EXPECT_FALSE(adam.FindSlot(b, "momentum"));
}

TEST(Optimizers, ARuleOfOnesOwnNeedsOnlyUpdateDense) {
  struct SignDescent : Optimizer {
    SignDescent() : Optimizer("Sign") {}
    Operation UpdateDense(const Output& gradient, const Variable& variable) override {
      return variable.Update("AssignSub", {ops::Sign(gradient)});
    }
  };
  const Graph graph;
  const Variable x(graph, 5.0F);
  const Operation train = SignDescent().Minimize(x * x);
  Session session(graph);
  session.Run(GlobalVariablesInitializer(graph));
  session.Run(train);
  EXPECT_EQ(session.Eval(x).scalar<float>(), 4);
}

TEST(Optimizers, BadArgumentsAreRefused) {
  const Graph graph;
  const Variable unused(graph, 5.0F);
  EXPECT_THROW(AdamOptimizer().Minimize(ops::Constant(graph, 1.0F)), Error);
  EXPECT_THROW(AdagradOptimizer(0.1, {.initial_accumulator_value = 0}), Error);
  EXPECT_THROW(FtrlOptimizer(0.1, {.l1 = -1.0}), Error);
}

TEST(Embeddings, DivFindsTheJoinedTablesRowsAcrossTasks) {
  const LocalCluster cluster(1, 3);
  const Graph graph;
  const Scope placed = graph.Device(ReplicaDeviceSetter({.ps_tasks = 3}));
  const PartitionedVariable table(graph, {7, 1}, initializers::Constant(Counting({7, 1})),
                                  FixedSizePartitioner(3));
  const EmbeddingOptions div = {.strategy = PartitionStrategy::kDiv};
  const Output ids = ops::Constant(graph, {6, 0, 3, 2, 5, 6});
  const IdBags bags = {.ids = ids, .bags = ops::Constant(graph, {0, 0, 2, 2, 2, 2})};

  Session session(graph, cluster.workers[0].target());
  session.Run(GlobalVariablesInitializer(graph));
  EXPECT_EQ(Floats(session.Eval(EmbeddingLookup(table, ids, div))),
            (std::vector<float>{6, 0, 3, 2, 5, 6}));
  EXPECT_EQ(Floats(session.Eval(EmbeddingLookupSparse(table, bags, Combiner::kMean, div))),
            (std::vector<float>{3, 0, 4}));
}

// Descends along a fed gradient.
struct Replica {
  Replica(const LocalCluster& cluster, int task) : session(graph, cluster.workers[task].target()) {
    const Scope placed = graph.Device(ReplicaDeviceSetter(
        {.ps_tasks = 1, .worker_device = "/job:worker/task:" + std::to_string(task)}));
    const Variable step(graph, Tensor::Scalar<int64_t>(0), {.name = "step", .trainable = false});
    weight = Variable(graph, 0.0F, {.name = "weight"});
    gradient = ops::Placeholder(graph, DType::kFloat32, {});
    GradientDescentOptimizer descent(1.0);
    sync.emplace(descent, ComputeGradients(weight * gradient), step,
                 SyncReplicasOptions{.replicas_to_aggregate = 2});
  }

  std::future<int64_t> Train(float value) {
    return std::async(std::launch::async, [=, this] {
      return session.Eval(sync->train(), {{gradient, Tensor::Scalar(value)}}).scalar<int64_t>();
    });
  }

  Graph graph;
  Session session;
  Variable weight;
  Output gradient;
  std::optional<SyncReplicas> sync;
};

TEST(SyncReplicas, AppliesTheMeanAndEndsWhenTheTokensClose) {
  const LocalCluster cluster(2, 1);
  Replica chief(cluster, 0);
  Replica other(cluster, 1);
  chief.session.Run(GlobalVariablesInitializer(chief.graph));
  chief.session.Run(chief.sync->start_chief());
  other.session.Run(other.sync->start_worker());

  for (int round = 1; round <= 3; ++round) {
    std::future<int64_t> first = chief.Train(1);
    std::future<int64_t> second = other.Train(5);
    chief.session.Run(chief.sync->aggregate());
    EXPECT_EQ(first.get(), round);
    EXPECT_EQ(second.get(), round);
    EXPECT_EQ(chief.session.Eval(chief.weight).scalar<float>(), -3 * round);
  }

  std::future<int64_t> late = other.Train(5);
  chief.session.Run(chief.sync->tokens().Close());
  try {
    late.get();
    ADD_FAILURE() << "the step outlived the job";
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), Code::kOutOfRange);
  }
}

}  // namespace
}  // namespace shoal
