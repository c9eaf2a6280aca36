// Starts a parameter server and a worker, and fits y = 3x + 1 with the variables on the server.
// In a real cluster, each task is a process that makes one shoal::Server from a shared ClusterSpec.

#include <shoal/shoal.h>

#include <cmath>
#include <cstdio>

namespace ops = shoal::ops;

int main() try {
  const shoal::LocalCluster cluster(/*num_workers=*/1, /*num_ps=*/1);

  const shoal::Graph graph;
  const shoal::Scope placed = graph.Device(shoal::ReplicaDeviceSetter({.ps_tasks = 1}));
  const shoal::Variable slope(graph, 0.0, {.name = "slope"});
  const shoal::Variable offset(graph, 0.0, {.name = "offset"});
  const shoal::Output x = ops::Placeholder(graph, shoal::DType::kFloat32, {-1});
  const shoal::Output y = ops::Placeholder(graph, shoal::DType::kFloat32, {-1});
  const shoal::Output loss = ops::Mean(ops::Square(slope * x + offset - y));

  const std::vector<shoal::Gradient> gradients =
      shoal::Gradients({loss}, {slope.handle(), offset.handle()});
  const shoal::Operation descend =
      ops::Group(graph, {slope.AssignSub(0.1 * gradients[0].dense()).op(),
                         offset.AssignSub(0.1 * gradients[1].dense()).op()});

  shoal::Session session(graph, cluster.workers[0].target());
  session.Run(shoal::GlobalVariablesInitializer(graph));
  for (int step = 0; step < 200; ++step) {
    session.Run(descend, {{x, shoal::Tensor::Vector({-1.0F, 0.0F, 1.0F, 2.0F})},
                          {y, shoal::Tensor::Vector({-2.0F, 1.0F, 4.0F, 7.0F})}});
  }

  const float a = session.Eval(slope).scalar<float>();
  const float b = session.Eval(offset).scalar<float>();
  std::printf("y = %.3f x + %.3f, kept on %s\n", a, b, slope.op().device().c_str());
  return std::abs(a - 3) < 1e-3 && std::abs(b - 1) < 1e-3 ? 0 : 1;
} catch (const shoal::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
