#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cluster/stock_peers.h"
#include "tensorflow/services/dialect.h"
#include "tensorflow/services/exchange.h"
#include "tensorflow/services/stub.h"

namespace shoal::interop {

// One keyed edge's end on this task.
struct EdgeRoute {
  std::string key_prefix;
  Dialect dialect = Dialect::k2;
  // For a Recv: the sender's task. Null if the value is put into this task's own exchange.
  std::shared_ptr<Stub> source;
};

// Who says when a step's values are no longer needed.
enum class Cleanup : uint8_t {
  // A stock master, with CleanupGraph. A Send never waits.
  kByMaster,
  // Nobody: a Send waits until its value is taken, so a step that has ended leaves nothing.
  kAtEnd,
};

// The keyed edges of one program. A Send puts its value into the exchange, and a Recv calls
// RecvTensor.
class EdgeRoutes final : public KeyedRoutes, public std::enable_shared_from_this<EdgeRoutes> {
 public:
  // `routes` are by port.
  EdgeRoutes(std::shared_ptr<Executable> executable, std::vector<EdgeRoute> routes,
             std::shared_ptr<Exchange> exchange, Cleanup cleanup)
      : executable_(std::move(executable)),
        routes_(std::move(routes)),
        exchange_(std::move(exchange)),
        cleanup_(cleanup) {}

  std::shared_ptr<KeyedEdges> Open(const std::shared_ptr<Step>& step, StepId id) const override;
  std::shared_ptr<KeyedEdges> Open(const std::shared_ptr<Step>& step, int64_t step_id) const;

 private:
  class OfStep;

  const std::shared_ptr<Executable> executable_;
  const std::vector<EdgeRoute> routes_;
  const std::shared_ptr<Exchange> exchange_;
  const Cleanup cleanup_;
};

// The number under which stock tasks know a step of a Shoal master.
int64_t StockStepId(StepId id);

}  // namespace shoal::interop
