#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/guarded.h"
#include "tensorflow/grpc/rpc.h"

namespace shoal::interop {

// A channel whose calls fail with kUnavailable once its server has been silent for the peer
// timeout.
//
// Stock hangs up on a caller that pings more often than every five minutes. So while calls wait,
// the server is sent health checks, which gRPC answers by itself however busy the task's own
// threads are.
class WatchedChannel final : public rpc::Channel,
                             public std::enable_shared_from_this<WatchedChannel> {
 public:
  WatchedChannel(rpc::Runtime& runtime, std::string address,
                 std::chrono::milliseconds peer_timeout);

  std::shared_ptr<rpc::OutgoingCall> Call(const char* method, rpc::Outgoing request,
                                          std::chrono::milliseconds timeout,
                                          OnResponse on_response) override;
  bool IsConnected() const override { return silence().ok() && channel_->IsConnected(); }
  void WhenDisconnected(std::function<void()> callback) override;

  // The failure of its calls if the server has been given up, and OK until then.
  Status silence() const { return state_.Lock()->silence; }

 private:
  struct State {
    // A call is null while it is being started.
    std::unordered_map<uint64_t, std::shared_ptr<rpc::OutgoingCall>> calls;
    uint64_t next_call = 0;
    bool is_ticking = false;
    // Ticks are counted, not timed, so a process that was itself paused does not blame its peer.
    int silent_ticks = 0;
    // A second connection, for when the first may be filled by a large tensor.
    std::shared_ptr<rpc::Channel> spare;
    Status silence;
    std::vector<std::function<void()>> on_silence;
  };

  void AwaitTick();
  void Tick();
  void Probe(rpc::Channel& channel);
  void GiveUp();

  rpc::Runtime& runtime_;
  const std::string address_;
  const std::chrono::milliseconds peer_timeout_;
  const std::shared_ptr<rpc::Channel> channel_;
  Guarded<State> state_;
};

}  // namespace shoal::interop
