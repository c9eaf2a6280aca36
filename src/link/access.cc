#include "link/access.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "base/errors.h"
#include "link/settings.h"

namespace shoal {
namespace {

using AddressBytes = std::array<uint8_t, 16>;
constexpr int kAddressBits = 128;

AddressBytes BytesOf(const SocketAddress& endpoint) {
  AddressBytes bytes{};
  if (endpoint.is_v6()) {
    std::memcpy(bytes.data(), &endpoint.v6.sin6_addr, bytes.size());
  } else {
    bytes[10] = bytes[11] = 0xFF;
    std::memcpy(&bytes[12], &endpoint.v4.sin_addr, sizeof(in_addr));
  }
  return bytes;
}

bool SharePrefix(const AddressBytes& a, const AddressBytes& b, int bits) {
  for (int bit = 0; bit < bits; ++bit) {
    if (((a[bit / 8] ^ b[bit / 8]) & (0x80 >> bit % 8)) != 0) return false;
  }
  return true;
}

std::string WithoutBrackets(std::string_view host) {
  const bool has_both = host.starts_with('[') && host.ends_with(']');
  return std::string(has_both ? host.substr(1, host.size() - 2) : host);
}

// Tries the names from the last to the first.
void CheckNames(std::vector<std::string> names, const SocketAddress& caller, Deadline deadline,
                std::function<void(bool)> done) {
  if (names.empty() || Deadline::clock::now() >= deadline) return done(false);
  const Address address{std::move(names.back()), 0};
  names.pop_back();
  Resolve(address, deadline,
          [=, names = std::move(names)](const Result<std::vector<SocketAddress>>& found) {
            // A host whose own name means 127.0.1.1 calls from 127.0.0.1.
            const auto is_caller = [&](const SocketAddress& one) {
              return BytesOf(one) == BytesOf(caller) || (one.IsLoopback() && caller.IsLoopback());
            };
            if (found.ok() && std::any_of(found->begin(), found->end(), is_caller))
              return done(true);
            CheckNames(names, caller, deadline, done);
          });
}

Result<std::string> ReadTokenFile(const std::string& path) {
  constexpr size_t kMaxBytes = 4096;
  std::string text(kMaxBytes + 1, '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file) return InvalidArgument("cannot read the token file '", path, "': ", ErrorText(errno));
  text.resize(file.read(text.data(), std::ssize(text)).gcount());
  if (text.size() > kMaxBytes || text.find('\0') != std::string::npos)
    return InvalidArgument("the token file '", path, "' must be UTF-8 text of at most 4 KiB");
  std::string token(absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF")));
  if (token.empty()) return InvalidArgument("the token file '", path, "' holds no token");
  return token;
}

// A variable that is set but empty is refused, or a slip in a script would open the port to all.
Result<std::string> ReadToken() {
  const char* path = std::getenv("SHOAL_TOKEN_FILE");
  if (std::getenv("SHOAL_TOKEN") == nullptr) return path ? ReadTokenFile(path) : std::string();
  if (path != nullptr) return InvalidArgument("set SHOAL_TOKEN or SHOAL_TOKEN_FILE, not both");
  std::string token = Setting("SHOAL_TOKEN");
  if (token.empty()) return InvalidArgument("SHOAL_TOKEN is empty; give it a value, or unset it");
  return token;
}

}  // namespace

Result<HostList> HostList::Parse(std::string_view text) {
  HostList list;
  for (const auto piece : absl::StrSplit(std::string(text), ',', absl::SkipWhitespace())) {
    const std::string entry(absl::StripAsciiWhitespace(piece));
    const size_t slash = entry.find('/');
    const auto literal = SocketAddress::FromLiteral(WithoutBrackets(entry.substr(0, slash)), 0);
    const int all_bits = literal && literal->is_v6() ? kAddressBits : 32;
    int bits = all_bits;
    const bool has_good_length =
        slash == std::string::npos ||
        (absl::SimpleAtoi(entry.substr(slash + 1), &bits) && bits >= 0 && bits <= all_bits);
    if (literal && has_good_length) {
      list.networks_.push_back({BytesOf(*literal), kAddressBits - all_bits + bits});
    } else if (!literal && Address::Parse(entry + ":0").ok()) {
      list.names_.push_back(entry);
    } else {
      return InvalidArgument("'", entry, "' is not an address, a network or a host name");
    }
  }
  return list;
}

void HostList::Check(const SocketAddress& caller, Deadline deadline,
                     std::function<void(bool)> done) const {
  for (const Network& network : networks_) {
    if (SharePrefix(network.bytes, BytesOf(caller), network.prefix_bits)) return done(true);
  }
  CheckNames(names_, caller, deadline, std::move(done));
}

Result<Access> Access::FromEnvironment() {
  Access access;
  SHOAL_ASSIGN_OR_RETURN(access.token, ReadToken());
  Result<HostList> callers = HostList::Parse(Setting("SHOAL_ALLOW_GRPC"));
  SHOAL_RETURN_IF_ERROR(callers.status().Prefixed("SHOAL_ALLOW_GRPC or --allow-grpc: "));
  access.grpc_callers = *std::move(callers);

  if (const std::string host = WithoutBrackets(Setting("SHOAL_BIND")); !host.empty()) {
    if (EndpointsWithoutLookUp({host, 0}).empty()) {
      return InvalidArgument("SHOAL_BIND or --bind is '", host,
                             "'; it must be localhost or an IP address, without a port");
    }
    access.bind = host;
  }
  if (const std::string most = Setting("SHOAL_MAX_CONNECTIONS");
      !most.empty() &&
      (!absl::SimpleAtoi(most, &access.max_connections) || access.max_connections < 1)) {
    return InvalidArgument("SHOAL_MAX_CONNECTIONS is '", most, "'; it must be a positive number");
  }
  return access;
}

}  // namespace shoal
