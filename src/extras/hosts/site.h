#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "base/guarded.h"
#include "shoal/hosts.h"
#include "shoal/queue.h"

namespace shoal::hosts::detail {

// Puts a graph's new nodes on one host, whatever the enclosing scopes say.
class OnHost {
 public:
  OnHost(const Graph& graph, const Host& host);

 private:
  Scope alone_;
  Scope undecided_;
  Scope there_;
};

// When one call must end, over all the steps that it runs.
class Deadline {
 public:
  // Zero means never.
  explicit Deadline(std::chrono::milliseconds timeout);

  // For RunOptions: zero if there is no limit, and otherwise at least a millisecond.
  std::chrono::milliseconds remaining() const;
  // "timed out after 1500 ms".
  std::string Describe() const;

 private:
  std::chrono::milliseconds timeout_;
  std::chrono::steady_clock::time_point start_;
};

// A member's task, and the private graph and session through which it reaches the other hosts.
// Thread-safe.
class Site {
 public:
  Site(ClusterSpec cluster, Host self, std::chrono::milliseconds timeout);

  const Host& self() const { return self_; }
  const Server& server() const { return server_; }
  const Graph& graph() const { return graph_; }
  Session& session() { return session_; }

  Deadline DeadlineOf(const WaitOptions& options) const;

  // State on `host` that all members find by its name, out of the way of their programs' own.
  Queue SharedQueue(const Host& host, const std::string& name, std::vector<DType> dtypes) const;
  // The ref of a scalar that starts uninitialised.
  Output SharedScalar(const Host& host, const std::string& name, DType dtype) const;

  // A step that applies `op` to two tensors, on this host.
  Callable Elementwise(std::string_view op, DType dtype);

  void Stop();
  bool has_stopped() const { return has_stopped_; }
  // Throws Error(kCancelled) once it has stopped.
  void CheckServing() const;

 private:
  Host self_;
  std::chrono::milliseconds timeout_;
  Server server_;
  Graph graph_;
  Session session_;
  Guarded<std::map<std::pair<std::string, DType>, Callable>> elementwise_;
  std::atomic<bool> has_stopped_ = false;
};

// Whether a step failed because a task that it had reached is gone.
inline bool IsLoss(Code code) { return code == Code::kUnavailable || code == Code::kAborted; }

}  // namespace shoal::hosts::detail
