#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/per_process.h"
#include "client/wait.h"
#include "net/address.h"
#include "server/task.h"
#include "shoal/graph.h"

namespace shoal::detail {

// The client's side of a session: it finds the master, and keeps it up to date with the graph.
// Failures are thrown. Thread-safe.
class SessionState {
 public:
  SessionState(Graph graph, const std::string& target, SessionOptions options,
               std::optional<ClientOptions> client);

  const Graph& graph() const { return graph_; }

  // Starts the clock of one call; `timeout` replaces the session's unless it is zero.
  Deadline BeginCall(const InterruptCheck& interrupted,
                     std::chrono::milliseconds timeout = {}) const;
  // Opens the session if need be, and sends the nodes that the master has not seen.
  void Synchronize(Deadline& deadline);
  // The session must have been synchronized.
  ClientReply Ask(ClientRequest request, Deadline& deadline);
  // Does not wait for the reply.
  void Tell(ClientRequest request);
  void Close();

 private:
  // Throws if this process was forked from the session's, and cannot go on with it.
  void CheckProcess() const;
  void FindMaster();
  std::shared_ptr<MasterChannel> channel() const;
  void Open(Deadline& deadline);
  [[noreturn]] void Throw(const Status& failure) const;

  const Graph graph_;
  const SessionOptions options_;
  // If it was not given, it is filled when a master in another process is first called.
  std::optional<ClientOptions> client_;
  // Empty for a private task.
  std::optional<Address> address_;
  std::atomic<std::chrono::milliseconds> timeout_;
  std::atomic<bool> is_closed_ = false;
  // Of the process that last used the session.
  mutable std::atomic<uint32_t> fork_generation_ = ForkGeneration();
  std::atomic<bool> has_been_used_ = false;
  std::atomic<int> calls_under_way_ = 0;

  struct Ties {
    std::shared_ptr<Task> private_task;
    std::shared_ptr<MasterChannel> channel;
    // If the master is in this process.
    uint64_t local_incarnation = 0;
  };
  Guarded<Ties> ties_;

  // Held while the master is brought up to date, which may mean waiting for it. A signal handler
  // that runs during that wait may use the session too.
  std::recursive_timed_mutex synchronizing_;
  bool is_open_ = false;
  size_t num_sent_ = 0;
};

}  // namespace shoal::detail
