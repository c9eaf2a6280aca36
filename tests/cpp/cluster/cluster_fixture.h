#pragma once

#include <cstdlib>
#include <optional>
#include <string>

#include "shoal/shoal.h"
#include "support/status_checks.h"

namespace shoal {

// Two workers and two ps in this process, joined by the link that the parameter names.
class ClusterTest : public ::testing::TestWithParam<const char*> {
 protected:
  ClusterTest() {
    setenv("SHOAL_TRANSPORT", GetParam(), 1);
    cluster_.emplace(2, 2);
  }
  ~ClusterTest() override { unsetenv("SHOAL_TRANSPORT"); }

  Session NewSession(int worker = 0, const SessionOptions& options = {}) {
    return Session(graph_, cluster_->workers[worker].target(), options);
  }

  // What `build` returns, with its nodes on `task`.
  template <typename Build>
  auto On(const char* task, const Build& build) {
    const Scope scope = graph_.Device(task);
    return build();
  }

  Variable NewVariable(const char* task, const Input& value, const VariableOptions& options = {}) {
    return On(task, [&] { return Variable(graph_, value, options); });
  }
  Queue NewQueue(const char* task) {
    return On(task, [&] {
      return Queue::Fifo(graph_,
                         {.dtypes = {DType::kInt32}, .shapes = {{}}, .shared_name = "line"});
    });
  }

  static constexpr const char* kPs0 = "/job:ps/task:0";
  static constexpr const char* kPs1 = "/job:ps/task:1";
  static constexpr const char* kWorker0 = "/job:worker/task:0";
  static constexpr const char* kWorker1 = "/job:worker/task:1";

  Graph graph_;
  std::optional<LocalCluster> cluster_;
};

inline RunOptions Within(int milliseconds) {
  return {.timeout = std::chrono::milliseconds(milliseconds)};
}

}  // namespace shoal
