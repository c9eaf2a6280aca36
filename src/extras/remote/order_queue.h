#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "cluster/connection.h"
#include "extras/remote/holdings.h"
#include "extras/remote/site.h"

namespace shoal::remote {

// Carries out one client's orders, one after another. Like a step it has no thread: whoever brings
// an order, or ends an execution, works through the queue, and passes what is slow to the pool.
// Thread-safe; call it with no lock held.
class OrderQueue : public std::enable_shared_from_this<OrderQueue> {
 public:
  OrderQueue(std::shared_ptr<Connection> client, Site site, std::shared_ptr<Guarded<Usage>> usage)
      : client_(std::move(client)), site_(std::move(site)), holdings_(std::move(usage)) {}

  void Add(uint64_t request, Order order);
  // Stops the running execution and drops the orders that wait. The client's buffers go with the
  // last reference to this.
  void Close();

 private:
  struct Pending {
    uint64_t request = 0;
    Order order;
  };
  struct State {
    std::deque<Pending> waiting;
    // Whether a thread or an execution has the turn.
    bool is_busy = false;
    bool is_closed = false;
  };

  // These belong to whoever has the turn, as does `holdings_`.
  void Work(bool is_in_pool);
  std::optional<Pending> TakeNext(bool may_be_slow, bool is_overdue);
  bool IsSlow(const Order& order) const;
  // False if the turn has gone to an execution that is still running.
  bool CarryOut(Pending pending);
  bool Execute(Order order);

  const std::shared_ptr<Connection> client_;
  const Site site_;
  const std::shared_ptr<Cancellation> cancellation_ = std::make_shared<Cancellation>();
  Guarded<State> state_;
  Holdings holdings_;
  // Set by the first of two events: an execution's Start returns, or it ends. The second goes on.
  std::atomic<bool> is_half_over_ = false;
};

}  // namespace shoal::remote
