#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>

// The settings of servers and clients. Each is filled once, so two in one process can differ.
// Options that are built by hand take nothing from the environment, not even its token.
namespace shoal {

// The nearest kind of link that may be used.
enum class Transport { kAuto, kSharedMemory, kTcp };

// The release of TensorFlow that gRPC peers are taken for. kAuto goes by their traffic.
enum class StockDialect { kAuto, k1_14, k2 };

// What a ps that dies may lose, if another holds its backup: 200 ms of its updates, or none of
// those whose steps have returned.
enum class BackupMode { kOff, kBounded, kExact };

// How a client, or a task, calls on tasks.
struct ClientOptions {
  // Reads the variables named below. Throws Error(kInvalidArgument), which never quotes the token.
  static ClientOptions FromEnvironment();

  // SHOAL_TOKEN or SHOAL_TOKEN_FILE. Both ends of a link must have the same one, or none.
  std::string token;
  // SHOAL_TRANSPORT.
  Transport transport = Transport::kAuto;
  // SHOAL_PEER_TIMEOUT: how long a peer may be silent, from 100 ms to a year.
  std::chrono::milliseconds peer_timeout = std::chrono::seconds(15);
  // SHOAL_STOCK_DIALECT.
  StockDialect stock_dialect = StockDialect::kAuto;
};

// How a task serves. It calls on other tasks as any client does.
struct ServerOptions : ClientOptions {
  // Reads the variables named here and in ClientOptions. `overrides`, such as a program's flags,
  // stand in for the variables of the same names. Throws Error(kInvalidArgument).
  static ServerOptions FromEnvironment(const std::map<std::string, std::string>& overrides = {});

  // SHOAL_ALLOW_HOSTS: networks, addresses and host names, such as "10.0.0.0/24,w0.example". A task
  // without a token admits everyone there, besides the hosts of its cluster.
  std::string allow_hosts;
  // SHOAL_ALLOW_GRPC: the same kind of list, of gRPC callers that are served despite a token.
  std::string allow_grpc;
  // SHOAL_BIND: the IP address to listen on, or "localhost". If empty, the task's address decides.
  std::string bind;
  // SHOAL_FILE_ROOT: the directory to which the files of graphs are confined.
  std::optional<std::string> file_root;
  // SHOAL_MAX_CONNECTIONS. The process's other open files count too.
  int max_connections = 65536;
  // SHOAL_STALL_SECONDS: after this long, a blocked step logs what it waits for.
  std::chrono::milliseconds stall_time = std::chrono::seconds(30);
  // SHOAL_OPTIMIZE: whether graphs are rewritten for speed.
  bool optimize = true;
  // SHOAL_BACKUP. It applies to the tasks of the job "ps", all of which must have one.
  BackupMode backup = BackupMode::kOff;
  // SHOAL_METRICS: a port on which the task serves its figures to Prometheus; 0 for any free one.
  std::optional<int> metrics_port;
  // SHOAL_RESTARTS, which the launcher sets. It is only reported.
  int restarts = 0;
};

}  // namespace shoal
