#include "net/address.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <charconv>

#include "base/errors.h"
#include "net/socket.h"

namespace shoal {
namespace {

bool Contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool IsHostCharacter(char c) { return absl::ascii_isalnum(c) || Contains(".-_:%", {&c, 1}); }

}  // namespace

Result<Address> Address::Parse(std::string_view text) {
  const auto bad = [&](std::string_view why) {
    return InvalidArgument("'", text, "' is not a host:port address: ", why);
  };
  if (Contains(text, "://")) return bad("leave out the scheme");
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || text.ends_with(']')) return bad("it has no port");

  Address address;
  const std::string_view port = text.substr(colon + 1);
  const auto [end, error] = std::from_chars(port.begin(), port.end(), address.port);
  if (error != std::errc() || end != port.end()) {
    return bad("the port must be a number from 0 to 65535");
  }

  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
    if (!SocketAddress::FromLiteral(std::string(host.substr(0, host.find('%'))), 0)) {
      return bad("the brackets do not hold an IPv6 address");
    }
  } else if (Contains(host, ":")) {
    return bad("an IPv6 address needs brackets, as in [::1]:2222");
  }
  if (host.empty()) return bad("it has no host");
  if (!std::all_of(host.begin(), host.end(), IsHostCharacter)) {
    return bad("a host name holds only letters, digits, '.', '-' and '_'");
  }
  address.host = host;
  return address;
}

bool Address::IsLoopback() const {
  const std::vector<SocketAddress> endpoints = EndpointsWithoutLookUp(*this);
  return !endpoints.empty() && endpoints.front().IsLoopback();
}

std::string WithoutBrackets(std::string_view host) {
  const bool has_both = host.starts_with('[') && host.ends_with(']');
  return std::string(has_both ? host.substr(1, host.size() - 2) : host);
}

std::string ToString(const Address& address) {
  if (Contains(address.host, ":")) return StrCat("[", address.host, "]:", address.port);
  return StrCat(address.host, ":", address.port);
}

}  // namespace shoal
