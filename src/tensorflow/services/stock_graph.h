#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>

#include "cluster/worker/task_session.h"
#include "tensorflow/services/edge_routes.h"
#include "tensorflow/services/protocol.h"
#include "tensorflow/services/stock_partition.h"

namespace shoal::interop {

class RunGraphRequest;

// A partition that a stock master has registered, and its runs. Thread-safe.
class StockGraph {
 public:
  // `ends` and `routes` are by port.
  StockGraph(std::shared_ptr<TaskSession> session, std::shared_ptr<Executable> executable,
             const std::vector<StockEnd>& ends, std::vector<EdgeRoute> routes,
             std::shared_ptr<Exchange> exchange);

  // Runs a step, or one stage of a partial run. Answers `call` unless it fails at once.
  Status Run(const CallPtr& call, const RunGraphRequest& request, std::vector<NamedValue> feeds);

 private:
  class GraphStep;
  class Answer;
  // The keys that a step has yet to be fed, and to give.
  struct Keys {
    std::set<std::string> feeds;
    std::set<std::string> fetches;
  };
  struct PartialRun {
    std::shared_ptr<GraphStep> step;
    Keys keys;
  };

  static Status Claim(Keys& keys, const RunGraphRequest& request,
                      const std::vector<NamedValue>& feeds);
  // Finds or makes the step. A request that is refused changes nothing.
  Status Admit(const RunGraphRequest& request, const std::vector<NamedValue>& feeds,
               std::shared_ptr<GraphStep>& step, bool& is_new);

  const std::shared_ptr<TaskSession> session_;
  const std::shared_ptr<const InstalledPlan> plan_;
  const std::shared_ptr<const EdgeRoutes> routes_;
  const std::shared_ptr<Exchange> exchange_;
  Keys keys_;
  Guarded<std::map<int64_t, PartialRun>> partial_runs_;
};

}  // namespace shoal::interop
