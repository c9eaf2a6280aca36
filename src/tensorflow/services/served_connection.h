#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>

#include "cluster/connection.h"
#include "link/network.h"
#include "tensorflow/grpc/rpc.h"
#include "tensorflow/services/stock_caller.h"

namespace shoal::interop {

// How long a caller keeps its sessions once its connection, unused for `idle`, has ended.
std::chrono::milliseconds TimeToComeBack(std::chrono::milliseconds idle,
                                         std::chrono::milliseconds peer_timeout);

// One connection from a stock caller. It fails the calls of a caller that is not admitted, and
// closes the connection of one that is cut off, or frozen in a call. Destroying it closes it too.
class ServedConnection : public std::enable_shared_from_this<ServedConnection> {
 public:
  struct Callbacks {
    // Gets the calls of an admitted caller.
    std::function<void(const CallerPtr&, const std::shared_ptr<rpc::IncomingCall>&, rpc::Received)>
        serve;
    // Runs on the network thread when the caller has left.
    std::function<void(const ServedConnection&)> on_left;
    // Gets the bytes of an admitted caller, within a second.
    std::shared_ptr<Traffic> traffic;
  };

  static Result<std::shared_ptr<ServedConnection>> Start(rpc::Runtime& runtime,
                                                         GrpcConnection connection,
                                                         std::chrono::milliseconds peer_timeout,
                                                         Callbacks callbacks);

 private:
  class Door;

  void AwaitTick();
  void Tick();
  bool IsWorthKeeping();

  std::chrono::milliseconds peer_timeout_{0};
  std::chrono::milliseconds tick_{0};
  std::function<void(const ServedConnection&)> on_left_;
  std::shared_ptr<Door> door_;

  // After Start these belong to the network thread. gRPC has a descriptor of its own.
  Descriptor socket_;
  std::unique_ptr<rpc::Server> server_;
  std::shared_ptr<Traffic> traffic_;
  uint64_t bytes_sent_ = 0;
  uint64_t bytes_received_ = 0;
  uint64_t calls_seen_ = 0;
  // These are sums of ticks, so a process that was itself paused does not blame its peer.
  std::chrono::milliseconds age_{0};
  std::chrono::milliseconds idle_{0};
  std::chrono::milliseconds silence_{0};
};

}  // namespace shoal::interop
