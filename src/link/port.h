#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "link/network.h"
#include "net/admission.h"
#include "net/handshake.h"

namespace shoal {

// The state behind a Listener, which handshakes in progress and callers in this process share.
// Thread-safe.
class Port : public std::enable_shared_from_this<Port> {
 public:
  static Result<std::shared_ptr<Port>> Open(const Address& address, const ServerOptions& options);
  // The port of this process that `address` leads to, if any. No name is looked up.
  static std::shared_ptr<Port> Find(const Address& address);

  Port(Address address, ServerOptions options, std::vector<Descriptor> sockets);

  const Address& address() const { return address_; }
  // 0 before Accept.
  uint64_t incarnation() const { return incarnation_; }

  void Accept(PeerIdentity self, std::shared_ptr<Admission> admission, Listener::OnLink on_link,
              Listener::OnGrpc on_grpc);
  // The caller's end of a new in-process link; null unless the port is accepting.
  std::shared_ptr<Link> ConnectInProcess(const PeerIdentity& caller);
  void Close();

 private:
  void AwaitCallers(size_t socket_index);
  void AdmitCallers(size_t socket_index);
  void Triage(const std::shared_ptr<WaitableSocket>& socket, const Address& caller,
              TimePoint deadline);
  void AdmitGrpc(const std::shared_ptr<WaitableSocket>& socket, const Address& caller);
  void Authenticate(const std::shared_ptr<WaitableSocket>& socket, const Address& caller,
                    TimePoint deadline);
  void LogRefusal(const Address& caller, const Status& cause) const;
  void Greet(const std::shared_ptr<WaitableSocket>& socket, const Address& caller,
             TimePoint deadline);
  void Admit(const std::shared_ptr<WaitableSocket>& socket, const Address& caller,
             const Greeting& greeting);
  Status Answer(WaitableSocket& connection, const Greeting& greeting,
                const Result<Origin>& verdict);
  void HandOver(std::shared_ptr<Link> link, Origin origin);

  const Address address_;
  const ServerOptions options_;
  // The spellings of the address under which Find knows the port.
  std::vector<std::string> names_;
  std::atomic<uint64_t> incarnation_ = 0;
  // Set by Accept, before any caller is heard.
  std::shared_ptr<Admission> admission_;

  // Held while `on_link_` runs, so that Close waits for it, and recursive, so that it may Close.
  std::recursive_mutex mutex_;
  std::vector<std::unique_ptr<WaitableSocket>> sockets_;
  PeerIdentity self_;
  Listener::OnLink on_link_;
  Listener::OnGrpc on_grpc_;
};

}  // namespace shoal
