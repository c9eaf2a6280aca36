#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "base/per_process.h"
#include "cluster/deadline.h"
#include "cluster/peers.h"
#include "extras/remote/protocol.h"
#include "extras/remote/service.h"

namespace shoal::remote {

// A client's connection to one run of a server; its handles mean something on this one only.
// Destroying it closes it. Failures are thrown. Thread-safe.
class Attachment {
 public:
  // `address` is empty for a private server; otherwise `options` have a link. Without
  // `waits_for_server` there is one attempt.
  Attachment(std::string address, ClientOptions options, bool waits_for_server);
  ~Attachment() { Close(); }

  const Connection& connection() const { return *connection_; }
  Handle NewHandle() { return next_handle_.fetch_add(1, std::memory_order_relaxed); }

  // Throws the reason if its handles are of no use any more.
  void Check() const;
  // Throws unless a handle of `other` may be used here. `what` names it.
  void CheckSame(const Attachment& other, std::string_view what) const;

  // Waits only if the server has fallen far behind.
  void Tell(const Order& order);
  Answer Ask(const Order& order);
  // Neither waits nor throws.
  void Release(Handle handle);
  void Close();

 private:
  bool IsInherited() const { return generation_ != ForkGeneration(); }
  Deadline BeginWait() const;
  Status Restarted() const;
  Status ExplainLoss() const;

  const std::string address_;
  const ClientOptions options_;
  const uint32_t generation_ = ForkGeneration();
  std::shared_ptr<Service> private_server_;
  std::shared_ptr<Connection> connection_;
  std::atomic<bool> is_closed_ = false;
  std::atomic<Handle> next_handle_ = 1;
  // The weight of the orders that have been sent since the last answered one.
  std::atomic<int64_t> unconfirmed_ = 0;
};

Status ClientClosed();

}  // namespace shoal::remote
