#include <shoal/shoal.h>

int main() {
  const shoal::LocalCluster cluster(/*num_workers=*/1, /*num_ps=*/1);
  shoal::Graph graph;
  const shoal::Scope on_ps = graph.Device("/job:ps/task:0");
  const shoal::Output product = shoal::ops::Constant(graph, 6) * 7;
  shoal::Session session(graph, cluster.workers[0].target());
  return session.Eval(product).scalar<int>() == 42 ? 0 : 1;
}
