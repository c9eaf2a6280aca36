#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "shoal/cluster_spec.h"
#include "shoal/options.h"
#include "shoal/run_options.h"

namespace shoal {

// One task's place in a cluster.
struct ServerDef {
  // Reads the value of TF_CONFIG. Throws Error(kInvalidArgument).
  static ServerDef FromTfConfig(std::string_view json);

  ClusterSpec cluster;
  std::string job;
  int task = 0;
  // Every session on this server has these, besides its own.
  SessionOptions session_defaults;
};

// A task: it listens on its address, holds variables and queues, runs its part of any session's
// steps and is the master of the sessions that target it. Destroying it stops it. Thread-safe.
class Server {
 public:
  // Serves at once. Port 0 picks a free port. Throws Error if the task is not in the cluster, an
  // option is bad or its address cannot be bound.
  explicit Server(ServerDef def, const ServerOptions& options = ServerOptions::FromEnvironment());
  Server(ClusterSpec cluster, std::string job, int task,
         const ServerOptions& options = ServerOptions::FromEnvironment());
  Server(Server&& other) noexcept;
  Server& operator=(Server&& other) noexcept;
  ~Server();

  // "grpc://host:port", for Session.
  const std::string& target() const;
  // The definition, with the port that was really bound.
  const ServerDef& def() const;

  // Fails the running steps, drops all state and frees the port.
  void Stop();
  // Waits until the server has stopped. Throws Error(kCancelled) if interrupted.
  void Join(const InterruptCheck& interrupted = {}) const;

 private:
  friend struct LocalCluster;
  class Impl;
  explicit Server(std::shared_ptr<Impl> impl);

  std::shared_ptr<Impl> impl_;
};

// The jobs "worker" and "ps" in this process, on free loopback ports.
struct LocalCluster {
  LocalCluster(int num_workers, int num_ps, const SessionOptions& worker_defaults = {},
               const SessionOptions& ps_defaults = {},
               const ServerOptions& options = ServerOptions::FromEnvironment());

  std::vector<Server> workers;
  std::vector<Server> ps;
};

}  // namespace shoal
