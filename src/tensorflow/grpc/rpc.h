#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "shoal/status.h"
#include "shoal/tensor.h"

// Unary gRPC calls, as bytes. The library lives in a module that is loaded on first use, so that a
// cluster without stock tasks never pays for it, and its symbols never meet another copy's.
//
// Everything here is thread-safe. Callbacks run on the module's threads, never inside the call that
// asked for them unless that says so, and must not wait.
namespace shoal::rpc {

// A message as it arrived, in pieces that `owner` keeps and counts against the memory limit.
struct Received {
  std::vector<std::string_view> pieces;
  size_t size = 0;
  std::shared_ptr<const void> owner;
};

// Some bytes of a message to send, followed by the elements of `tensor`, which are not copied.
struct Part {
  std::string bytes;
  Tensor tensor;
};
using Outgoing = std::vector<Part>;

// A call that waits for our answer. The first answer counts. Dropping it unanswered fails the call.
class IncomingCall {
 public:
  virtual ~IncomingCall() = default;
  // "/package.Service/Method".
  virtual std::string_view method() const = 0;
  // Whether the caller will give up by itself at some time.
  virtual bool has_deadline() const = 0;
  virtual void Respond(Outgoing response) = 0;
  virtual void Fail(const Status& failure) = 0;
  // Calls `callback` if the caller gives up or goes away before the answer; at once, if it has.
  virtual void OnCancel(std::function<void()> callback) = 0;
};

// Serves one connection. Destroying it closes the connection and cancels its calls.
class Server {
 public:
  using Handler = std::function<void(const std::shared_ptr<IncomingCall>& call, Received request)>;
  // Sees each call before its request is read, and lets it pass or fails it, at any later time.
  using Gate = std::function<void(std::string_view method, std::function<void(Status)> decide)>;

  struct Setup {
    Handler handler;
    // With a gate the caller is not trusted yet, so little of what it sends ahead is buffered.
    Gate gate;
    // How often the caller is pinged while it has calls open. Nothing is done if it does not
    // answer.
    std::chrono::milliseconds ping_period{0};
  };

  virtual ~Server() = default;
  // Those that have begun and not ended.
  virtual int open_calls() const = 0;
  // All that have begun.
  virtual uint64_t total_calls() const = 0;
};

class OutgoingCall {
 public:
  virtual ~OutgoingCall() = default;
  // Unless the call has ended, it ends with kCancelled.
  virtual void Cancel() = 0;
};

// A connection to one server, made when first needed and never through a proxy. Calls fail with
// kUnavailable while there is none. They outlive the channel.
class Channel {
 public:
  using OnResponse = std::function<void(Result<Received>)>;

  virtual ~Channel() = default;
  // `method` is a literal. A `timeout` of zero is none.
  virtual std::shared_ptr<OutgoingCall> Call(const char* method, Outgoing request,
                                             std::chrono::milliseconds timeout,
                                             OnResponse on_response) = 0;
  virtual bool IsConnected() const = 0;
  // Calls `callback` once the channel is no longer connected, or is gone.
  virtual void WhenDisconnected(std::function<void()> callback) = 0;
};

class Runtime {
 public:
  virtual ~Runtime() = default;
  // Takes over a connected, non-blocking socket from which nothing has been read.
  virtual std::unique_ptr<Server> NewServer(int socket, Server::Setup setup) = 0;
  // The connection breaks if what is sent on it goes unacknowledged for `send_timeout`.
  virtual std::shared_ptr<Channel> NewChannel(const std::string& address,
                                              std::chrono::milliseconds send_timeout) = 0;
};

// Gives the process's runtime, which is never destroyed. `done` runs before this returns if the
// module is loaded, and on another thread otherwise.
void WithRuntime(std::function<void(Result<Runtime*>)> done);

}  // namespace shoal::rpc

// The module's one symbol. It starts gRPC, and is called once.
extern "C" shoal::rpc::Runtime* ShoalStartGrpc();
