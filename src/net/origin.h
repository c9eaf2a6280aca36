#pragma once

#include <string>

namespace shoal {

// How far an admitted caller, and every session that it starts, is trusted.
struct Origin {
  // A guest is not the task's own user, and no token vouches for it. Its use of files is restricted
  // on every task that its graph reaches.
  bool is_guest() const { return !guest_address.empty(); }

  // The IP address at which a guest was seen.
  std::string guest_address;
};

}  // namespace shoal
