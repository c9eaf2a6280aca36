#pragma once

#include <memory>
#include <string>

#include "cluster/client_protocol.h"
#include "shoal/options.h"

namespace shoal {

class StockPeers;

// A channel to the master at `address`, over a connection of its own. kOpen waits for the master to
// come up. Once the connection is lost, requests fail with kUnavailable while the master is away,
// and with kAborted when it is back. With `stock`, the master may be stock TensorFlow.
std::unique_ptr<MasterChannel> NewRemoteChannel(std::string address, const ClientOptions& options,
                                                std::shared_ptr<StockPeers> stock = nullptr);

}  // namespace shoal
