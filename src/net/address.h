#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "shoal/status.h"

namespace shoal {

struct Address {
  // "host:2222", "10.0.0.1:2222" or "[::1]:2222". Fails with kInvalidArgument, quoting the text.
  static Result<Address> Parse(std::string_view text);

  // Whether the host is "localhost" or a loopback literal. No name is looked up.
  bool IsLoopback() const;

  // Without brackets.
  std::string host;
  uint16_t port = 0;
};

std::string ToString(const Address& address);

// "::1" for "[::1]"; any other host as it is.
std::string WithoutBrackets(std::string_view host);

}  // namespace shoal
