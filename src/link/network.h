#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "base/descriptor.h"
#include "link/link.h"
#include "net/address.h"
#include "net/origin.h"
#include "shoal/options.h"

namespace shoal {

class Admission;

// A connection whose caller speaks gRPC, with nothing read from it.
struct GrpcConnection {
  Descriptor socket;
  // A caller that is refused is handed over too, since only gRPC can tell it why.
  Result<Origin> verdict;
  // Asks again, for a refused caller that has turned out to be a task. See Admission::OnVerdict.
  std::function<void(std::function<void(Result<Origin>)>)> appeal;
};

// A task's one port.
class Listener {
 public:
  using OnLink = std::function<void(std::shared_ptr<Link>, Origin)>;
  using OnGrpc = std::function<void(GrpcConnection)>;

  // Binds at once; port 0 picks a free one. A loopback address listens on loopback only, any other
  // on all interfaces. Fails, naming the address and the cause, if the port is taken.
  static Result<std::unique_ptr<Listener>> Bind(const Address& address,
                                                const ServerOptions& options);

  // Frees the port before it returns. `on_link` is not called after that; links made stay open.
  virtual ~Listener() = default;

  // With the port that was really bound.
  virtual const Address& address() const = 0;
  // Answers callers as `self`, and hands over each link whose handshake succeeds, not yet started.
  // Callers that came since Bind are served too. Without `on_grpc`, gRPC callers are refused.
  virtual void Accept(PeerIdentity self, std::shared_ptr<Admission> admission, OnLink on_link,
                      OnGrpc on_grpc) = 0;
};

struct DialOptions {
  ClientOptions client;
  // If the caller is a task: its host, as its cluster spec names it.
  std::string own_host;
};

// Makes one attempt, bounded in time, to reach the task at `address` over the nearest link that the
// options allow: in process, else shared memory, else TCP. `done` gets a link that is not yet
// started, and may run before Dial returns. kUnavailable means that trying again may help, as when
// nobody listens; other codes, that it won't. kUnimplemented means that the server there speaks
// gRPC.
void Dial(const Address& address, const PeerIdentity& self, const DialOptions& options,
          std::function<void(Result<std::shared_ptr<Link>>)> done);

// The incarnation of the task that listens on `address` in this process, or 0 if none does.
uint64_t LocalIncarnationAt(const Address& address);

}  // namespace shoal
