#pragma once

#include <array>
#include <chrono>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "net/socket.h"

namespace shoal {

// Networks, addresses and host names.
class HostList {
 public:
  struct Query {
    SocketAddress address;
    // The name to try first. It need not be in the list.
    std::string likely_name;
    // How long to wait for the answers about names that are slow.
    std::chrono::milliseconds patience{0};
  };
  struct Finding {
    bool is_listed = false;
    // The name by which it is listed, if it is by one.
    std::string name;
    // If it is not listed: the names that have given no address since the query began.
    std::set<std::string> unresolved;
    // Whether one of those has never been answered at all.
    bool awaits_first_answer = false;
  };

  // From "10.0.0.0/8, fd00::7, worker0.example". Fails with kInvalidArgument.
  static Result<HostList> Parse(std::string_view text);
  // `host` is a name, or an address without brackets.
  void AddHost(const std::string& host);

  // Answers from cached look-ups if they list the address. Otherwise it looks the names up again,
  // since a host may appear or move at any time. `done` may run before this returns, or on the
  // network thread.
  static void Find(std::shared_ptr<const HostList> list, Query query,
                   std::function<void(Finding)> done);

 private:
  class Search;
  struct Network {
    // IPv4 is mapped into IPv6.
    std::array<uint8_t, 16> bytes;
    int prefix_bits;
  };

  std::vector<Network> networks_;
  std::set<std::string> names_;
};

}  // namespace shoal
