// Four processes each throw darts at a square, and pool their counts to estimate pi.

#include <netinet/in.h>
#include <shoal/shoal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <numbers>

namespace hosts = shoal::hosts;
namespace ops = shoal::ops;

namespace {

constexpr int kNumHosts = 4;
constexpr int64_t kDarts = 250'000;

int RunHost(const shoal::ClusterSpec& cluster, int task) try {
  const hosts::Member me(cluster, {"worker", task}, {.timeout = std::chrono::seconds(60)});

  const shoal::Graph graph;
  const shoal::Variable thrown =
      hosts::VariableOn(graph, me.master(), shoal::Tensor::Scalar<int64_t>(0), {.name = "thrown"});
  const shoal::Output count_mine = thrown.AssignAdd(kDarts);
  const shoal::Scope here = graph.Device(me.self().device());
  const shoal::Output darts = ops::RandomUniform(graph, {kDarts, 2}, 0, 1, {.seed = task + 1});
  const shoal::Output inside = ops::Sum(ops::Square(darts), 1) < 1;
  const shoal::Output hits = ops::Sum(ops::Cast(inside, shoal::DType::kInt64));

  shoal::Session session = me.StartSession(graph);
  const shoal::Tensor my_hits = session.Run({hits}, {}, {count_mine.op()})[0];
  const auto all_hits = me.everyone().AllReduce(my_hits).scalar<int64_t>();
  const auto all_darts = session.Eval(thrown).scalar<int64_t>();
  me.Leave();

  const double pi = 4.0 * static_cast<double>(all_hits) / static_cast<double>(all_darts);
  if (me.is_master()) std::printf("pi is about %.3f\n", pi);
  return std::abs(pi - std::numbers::pi) < 0.01 ? 0 : 1;
} catch (const shoal::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

// A port that is bound like this is kept from others, but a task may still listen on it.
std::string ReserveAddress() {
  const int holder = socket(AF_INET, SOCK_STREAM, 0);
  const int on = 1;
  sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  if (setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) != 0 ||
      bind(holder, generic, size) != 0 || getsockname(holder, generic, &size) != 0) {
    std::perror("cannot reserve a port");
    std::exit(1);
  }
  return "127.0.0.1:" + std::to_string(ntohs(address.sin_port));
}

}  // namespace

int main() {
  shoal::ClusterSpec cluster;
  for (int task = 0; task < kNumHosts; ++task) cluster.SetTask("worker", task, ReserveAddress());
  for (int task = 1; task < kNumHosts; ++task) {
    if (fork() == 0) return RunHost(cluster, task);
  }
  int failures = RunHost(cluster, 0);
  for (int status = 0; wait(&status) > 0;) failures += status != 0 ? 1 : 0;
  return failures;
}
