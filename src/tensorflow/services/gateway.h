#pragma once

#include <memory>

#include "cluster/master/master.h"
#include "cluster/stock_peers.h"
#include "link/network.h"

namespace shoal::interop {

// All that a task or a client has to do with TensorFlow's protocol. It costs nothing until a stock
// peer turns up. Thread-safe.
class Gateway {
 public:
  static std::shared_ptr<Gateway> Create(ClientOptions options);
  virtual ~Gateway() = default;

  // The calling side.
  virtual std::shared_ptr<StockPeers> stock_peers() const = 0;

  // The serving side. Call Serve before Accept.
  virtual void Serve(std::shared_ptr<Worker> worker, std::shared_ptr<Master> master) = 0;
  virtual void Accept(GrpcConnection connection) = 0;
  // Closes the connections that it has accepted.
  virtual void Stop() = 0;
};

}  // namespace shoal::interop
