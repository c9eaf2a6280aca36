#pragma once

#include <memory>

#include "cluster/stock_peers.h"
#include "tensorflow/services/dialect.h"
#include "tensorflow/services/exchange.h"
#include "tensorflow/services/stub.h"

// A link to a stock server has a stand-in at its far end, in this process. That takes the messages
// of cluster/ as a Shoal task would, and carries them out by calling the server.
namespace shoal::interop {

// A stock server, and who calls it.
struct StockServer {
  std::shared_ptr<Stub> stub;
  std::string address;
  PeerIdentity identity;
  Dialect dialect = Dialect::k2;
  PeerIdentity caller;
};

// `exchange` is where the caller's own tensors wait for stock tasks.
std::shared_ptr<StockPeers> NewStockPeers(std::shared_ptr<Exchange> exchange,
                                          ClientOptions options);

}  // namespace shoal::interop
