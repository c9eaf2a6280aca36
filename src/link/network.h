#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "base/descriptor.h"
#include "link/address.h"
#include "link/link.h"

namespace shoal {

// A task's one port.
class Listener {
 public:
  using OnLink = std::function<void(std::shared_ptr<Link>)>;
  // Gets a connection whose caller speaks gRPC, with nothing read from it.
  using OnGrpc = std::function<void(Descriptor)>;

  // Binds at once; port 0 picks a free one. A loopback address listens on loopback only, any other
  // on all interfaces. Fails, naming the address and the cause, if the port is taken.
  static Result<std::unique_ptr<Listener>> Bind(const Address& address);

  // Frees the port before it returns. `on_link` is not called after that; links made stay open.
  virtual ~Listener() = default;

  // With the port that was really bound.
  virtual const Address& address() const = 0;
  // Answers callers as `self`, and hands over each link whose handshake succeeds, not yet started.
  // Callers that came since Bind are served too. Without `on_grpc`, gRPC callers are refused.
  virtual void Accept(PeerIdentity self, OnLink on_link, OnGrpc on_grpc) = 0;
  void Accept(PeerIdentity self, OnLink on_link) {
    Accept(std::move(self), std::move(on_link), nullptr);
  }
};

// Makes one attempt, bounded in time, to reach the task at `address` over the nearest link: in
// process, else shared memory, else TCP. SHOAL_TRANSPORT=tcp forces TCP, and =shm passes over the
// in-process link. `done` gets a link that is not yet started, and may run before Dial returns.
// kUnavailable means that trying again may help, as when nobody listens; other codes, that it
// won't. kUnimplemented means that the server there speaks gRPC.
void Dial(const Address& address, const PeerIdentity& self,
          std::function<void(Result<std::shared_ptr<Link>>)> done);

// The incarnation of the task that listens on `address` in this process, or 0 if none does.
uint64_t LocalIncarnationAt(const Address& address);

// Calls `task` after `delay`, on the process's network thread. It must not wait.
void RunAfter(std::chrono::nanoseconds delay, std::function<void()> task);

}  // namespace shoal
