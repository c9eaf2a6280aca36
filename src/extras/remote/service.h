#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/guarded.h"
#include "cluster/connection.h"
#include "extras/remote/site.h"

namespace shoal::remote {

class OrderQueue;
struct Usage;

// The side of a task that keeps buffers and executables. Those of a client last as long as its
// connection. Thread-safe.
class Service final : public Connection::Handler {
 public:
  explicit Service(Site site);
  ~Service() override;

  // Takes MessageType::kRemoteOrder.
  void OnMessage(Connection& from, MessageType type, Decoder& message) override;
  void OnLost(Connection& lost) override;

 private:
  const Site site_;
  const std::shared_ptr<Guarded<Usage>> usage_;
  Guarded<std::map<const Connection*, std::shared_ptr<OrderQueue>>> clients_;
};

}  // namespace shoal::remote
