#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "link/network_thread.h"

namespace shoal {

// Networks, addresses and host names.
class HostList {
 public:
  // From "10.0.0.0/8, fd00::7, worker0.example". Fails with kInvalidArgument.
  static Result<HostList> Parse(std::string_view text);

  // Names are looked up anew each time, since a host may appear, or move, after the task starts.
  // `done` may run before this returns, or on the network thread.
  void Check(const SocketAddress& caller, Deadline deadline, std::function<void(bool)> done) const;

 private:
  struct Network {
    // IPv4 is mapped into IPv6.
    std::array<uint8_t, 16> bytes;
    int prefix_bits;
  };

  std::vector<Network> networks_;
  std::vector<std::string> names_;
};

// Who may use a task's port.
struct Access {
  // Reads SHOAL_TOKEN, SHOAL_TOKEN_FILE, SHOAL_ALLOW_GRPC, SHOAL_BIND and SHOAL_MAX_CONNECTIONS.
  // Fails with kInvalidArgument; no message quotes the token.
  static Result<Access> FromEnvironment();

  // Empty if there is none.
  std::string token;
  // Served although they cannot prove that they know the token.
  HostList grpc_callers;
  // The host to listen on, if not the one that the task's address implies.
  std::optional<std::string> bind;
  int max_connections = 65536;
};

}  // namespace shoal
