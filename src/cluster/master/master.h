#pragma once

#include <map>
#include <memory>
#include <vector>

#include "cluster/client_protocol.h"
#include "cluster/worker/worker.h"

namespace shoal {

class MasterSession;
struct SessionSetup;

// The side of a task that clients talk to: it keeps their sessions. Thread-safe.
class Master : public std::enable_shared_from_this<Master> {
 public:
  Master(std::shared_ptr<Worker> worker, SessionOptions defaults)
      : worker_(std::move(worker)), defaults_(std::move(defaults)) {}

  // For one session of a client. Its first request must be kOpen.
  std::unique_ptr<MasterChannel> NewChannel(Origin origin);

  // For a service that keeps its clients' sessions itself. `options` gain the server's defaults.
  Result<std::shared_ptr<MasterSession>> OpenSession(SessionOptions& options,
                                                     const SessionSetup& setup);

  // A client in another process has a connection for each session, which ends with it.
  void OnMessage(Connection& from, MessageType type, Decoder& message);
  void OnLost(const Connection& lost);

  void Stop(const Status& cause);

 private:
  class Channel;
  class RemoteClient;
  struct State {
    std::vector<std::weak_ptr<MasterSession>> sessions;
    std::map<const Connection*, std::shared_ptr<RemoteClient>> clients;
    Status stopped;
  };

  void CloseSessions(const MasterSession* spared, const Status& cause);

  const std::shared_ptr<Worker> worker_;
  const SessionOptions defaults_;
  Guarded<State> state_;
};

}  // namespace shoal
