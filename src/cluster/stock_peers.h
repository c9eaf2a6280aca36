#pragma once

#include <functional>
#include <memory>

#include "cluster/step_message.h"
#include "exec/step.h"
#include "net/address.h"

namespace shoal {

struct InstalledPlan;

// Where the keyed edges of one task's part of a plan lead.
class KeyedRoutes {
 public:
  virtual ~KeyedRoutes() = default;
  virtual std::shared_ptr<KeyedEdges> Open(const std::shared_ptr<Step>& step, StepId id) const = 0;
};

// How a task or client works with servers that speak only TensorFlow's protocol. Such a server is a
// peer like any other, behind a link of kind kGrpc that takes the same messages. Only tensors go
// another way, since stock pulls each by its key. Thread-safe.
class StockPeers {
 public:
  virtual ~StockPeers() = default;

  // As link/network.h's Dial, for an address that is known to speak gRPC.
  virtual void Dial(const Address& address, const PeerIdentity& self,
                    std::function<void(Result<std::shared_ptr<Link>>)> done) = 0;
  // Fails unless each keyed edge of `plan` leads to a peer that Dial made.
  virtual Result<std::shared_ptr<const KeyedRoutes>> Route(const InstalledPlan& plan) = 0;
};

inline bool IsStock(const Connection& peer) { return peer.link().kind() == LinkKind::kGrpc; }

}  // namespace shoal
