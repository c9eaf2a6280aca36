#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "cluster/connection.h"
#include "link/network.h"

namespace shoal {

class StockPeers;

// The connections of one task or client, in both directions. Thread-safe.
class Peers : public std::enable_shared_from_this<Peers> {
 public:
  using OnConnected = std::function<void(Result<std::shared_ptr<Connection>>)>;
  // Asked, with the reason, each time that the task cannot be reached. True means keep trying.
  using Persist = std::function<bool(const Status& obstacle)>;

  // Without `stock`, a server that speaks only gRPC cannot be reached.
  Peers(PeerIdentity self, DialOptions options, std::weak_ptr<Connection::Handler> handler,
        std::shared_ptr<StockPeers> stock = nullptr)
      : self_(std::move(self)),
        options_(std::move(options)),
        handler_(std::move(handler)),
        stock_(std::move(stock)) {}

  StockPeers* stock() const { return stock_.get(); }
  const std::shared_ptr<Traffic>& traffic() const { return traffic_; }

  // Takes over a link that a peer opened. A peer calls again only when it has given up all its
  // earlier connections with us, so those are closed.
  void Accept(std::shared_ptr<Link> link, Origin origin) {
    Adopt(std::move(link), "", std::move(origin)).status().IgnoreError();
  }

  // Reuses or makes our own connection to `address`, where `task` must answer unless it is empty.
  // Without `persist` there is one attempt. `done` may run before this returns.
  void Connect(const std::string& task, const std::string& address, Persist persist,
               OnConnected done);

  // Any live connection with that peer, whoever opened it; null if there is none.
  std::shared_ptr<Connection> Find(uint64_t incarnation) const;

  // Also closes the other connections with that peer, so that both sides start afresh: a step may
  // wait on one of them for parcels that were lost with this one.
  void Forget(const Connection& lost);
  // No connection is made after this, and nobody goes on waiting for one.
  void CloseAll();

 private:
  using Destination = std::pair<std::string, std::string>;
  struct Waiter {
    Persist persist;
    OnConnected done;
  };
  struct Outgoing {
    std::shared_ptr<Connection> connection;
    // An attempt is under way, or due, while there are any.
    std::vector<Waiter> waiters;
    bool is_dialing = false;
    int attempts = 0;
    int64_t next_log_nanos = 0;
  };
  struct State {
    std::vector<std::shared_ptr<Connection>> TakeAll(uint64_t incarnation);

    std::multimap<uint64_t, std::shared_ptr<Connection>> by_incarnation;
    std::map<Destination, Outgoing> outgoing;
    bool is_closed = false;
  };

  Result<std::shared_ptr<Connection>> Adopt(std::shared_ptr<Link> link, const std::string& address,
                                            Origin origin = {});
  void Attempt(const Destination& destination);
  void Conclude(const Destination& destination, const Result<std::shared_ptr<Connection>>& result);

  const PeerIdentity self_;
  const DialOptions options_;
  const std::weak_ptr<Connection::Handler> handler_;
  const std::shared_ptr<StockPeers> stock_;
  const std::shared_ptr<Traffic> traffic_ = std::make_shared<Traffic>();
  Guarded<State> state_;
};

}  // namespace shoal
