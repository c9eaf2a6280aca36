// Two workers fit a line, whose slope and intercept live on a parameter server.
// train_line.py is the same job in Python.

#include <shoal/shoal.h>

#include <cmath>
#include <cstdio>
#include <future>
#include <random>
#include <string>

namespace {

using namespace shoal;

constexpr int kSteps = 500;
constexpr int kBatch = 32;

// Each worker builds a graph of its own. Variables with the same name are the same variable.
struct Model {
  explicit Model(int task) {
    const Scope placed = graph.Device(ReplicaDeviceSetter(
        {.ps_tasks = 1, .worker_device = "/job:worker/task:" + std::to_string(task)}));
    slope = Variable(graph, 0.0F, {.name = "slope"});
    intercept = Variable(graph, 0.0F, {.name = "intercept"});
    x = ops::Placeholder(graph, DType::kFloat32, {kBatch});
    y = ops::Placeholder(graph, DType::kFloat32, {kBatch});
    const Output loss = ops::Mean(ops::Square(slope * x + intercept - y));
    train = GradientDescentOptimizer(0.1).Minimize(loss);
  }

  Graph graph;
  Variable slope, intercept;
  Output x, y;
  Operation train;
};

void Work(const Server& server, int task) {
  const Model model(task);
  Session session(model.graph, server.target());
  std::mt19937 random(task);
  std::uniform_real_distribution<float> uniform(-1, 1);
  for (int step = 0; step < kSteps; ++step) {
    Tensor x(DType::kFloat32, {kBatch});
    Tensor y(DType::kFloat32, {kBatch});
    for (int i = 0; i < kBatch; ++i) {
      x.mutable_values<float>()[i] = uniform(random);
      y.mutable_values<float>()[i] = 3 * x.values<float>()[i] + 2;
    }
    session.Run(model.train, {{model.x, x}, {model.y, y}});
  }
}

}  // namespace

int main() try {
  // In a real job each task is a process that makes its own Server from a shared ClusterSpec.
  const LocalCluster cluster(/*num_workers=*/2, /*num_ps=*/1);
  const Model model(0);
  Session session(model.graph, cluster.workers[0].target());
  session.Run(GlobalVariablesInitializer(model.graph));

  auto other = std::async(std::launch::async, [&] { Work(cluster.workers[1], 1); });
  Work(cluster.workers[0], 0);
  other.get();

  const float slope = session.Eval(model.slope).scalar<float>();
  const float intercept = session.Eval(model.intercept).scalar<float>();
  std::printf("y = %.2f x + %.2f\n", slope, intercept);
  return std::hypot(slope - 3, intercept - 2) < 0.01 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
