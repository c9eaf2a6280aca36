#include "net/host_list.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "base/errors.h"
#include "net/name_cache.h"
#include "net/timer.h"

namespace shoal {
namespace {

using AddressBytes = std::array<uint8_t, 16>;
constexpr int kAddressBits = 128;

// After this long, an address counts only once its name has been looked up again.
constexpr std::chrono::seconds kNameLifetime(10);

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

bool Mentions(const NameRecord& record, const SocketAddress& caller) {
  // A host whose own name means 127.0.1.1 calls from 127.0.0.1.
  return std::any_of(record.addresses.begin(), record.addresses.end(), [&](const auto& one) {
    return BytesOf(one) == BytesOf(caller) || (one.IsLoopback() && caller.IsLoopback());
  });
}

}  // namespace

// Looks at the cache, ever less often, until that settles the query or its patience ends.
class HostList::Search : public std::enable_shared_from_this<Search> {
 public:
  Search(std::shared_ptr<const HostList> list, Query query, std::function<void(Finding)> done)
      : list_(std::move(list)), query_(std::move(query)), done_(std::move(done)) {}

  void Look() {
    const std::chrono::nanoseconds waited = TimePoint::clock::now() - began_;
    if (std::optional<Finding> finding = Settle(waited)) return done_(*std::move(finding));
    RunAfter(std::max<std::chrono::nanoseconds>(waited / 8, std::chrono::milliseconds(1)),
             [self = shared_from_this()] { self->Look(); });
  }

 private:
  std::optional<Finding> Settle(std::chrono::nanoseconds waited) const {
    const bool may_wait_for_one = waited < query_.patience / 2;
    // A task of a large cluster should cost one look-up, not one for each host.
    if (const std::string& name = query_.likely_name; list_->names_.contains(name)) {
      const NameRecord record = RecallName(name);
      if (Mentions(record, query_.address)) return Confirm(name, record, may_wait_for_one);
      RefreshName(name, kShortestPause);
      if (record.asked_at < began_ && may_wait_for_one) return std::nullopt;
    }
    Finding finding;
    bool awaits_answer = false;
    for (const std::string& name : list_->names_) {
      const NameRecord record = RecallName(name);
      if (Mentions(record, query_.address)) return Confirm(name, record, may_wait_for_one);
      if (record.addresses.empty() || record.asked_at < began_) finding.unresolved.insert(name);
      if (record.asked_at < began_) awaits_answer = true;
      if (!record.has_answer()) finding.awaits_first_answer = true;
    }
    // However many strangers call, the resolver gets at most some hundred questions a second.
    const auto pause = kShortestPause + std::chrono::milliseconds(2) * std::ssize(list_->names_);
    for (const std::string& name : finding.unresolved) RefreshName(name, pause);
    if (awaits_answer && waited < query_.patience) return std::nullopt;
    return finding;
  }

  // An old answer stands if the new one is slow to come.
  std::optional<Finding> Confirm(const std::string& name, const NameRecord& record,
                                 bool may_wait) const {
    if (record.asked_at < began_ - kNameLifetime) {
      RefreshName(name, kShortestPause);
      if (may_wait) return std::nullopt;
    }
    return Finding{.is_listed = true, .name = name};
  }

  static constexpr std::chrono::milliseconds kShortestPause{200};

  const std::shared_ptr<const HostList> list_;
  const Query query_;
  const std::function<void(Finding)> done_;
  const TimePoint began_ = TimePoint::clock::now();
};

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
      list.AddHost(entry);
    } else {
      return InvalidArgument("'", entry, "' is not an address, a network or a host name");
    }
  }
  return list;
}

void HostList::AddHost(const std::string& host) {
  const std::vector<SocketAddress> endpoints = EndpointsWithoutLookUp({host});
  if (endpoints.empty()) names_.insert(host);
  for (const SocketAddress& one : endpoints) networks_.push_back({BytesOf(one), kAddressBits});
}

void HostList::Find(std::shared_ptr<const HostList> list, Query query,
                    std::function<void(Finding)> done) {
  const AddressBytes bytes = BytesOf(query.address);
  for (const Network& network : list->networks_) {
    if (SharePrefix(network.bytes, bytes, network.prefix_bits)) return done({.is_listed = true});
  }
  std::make_shared<Search>(std::move(list), std::move(query), std::move(done))->Look();
}

}  // namespace shoal
