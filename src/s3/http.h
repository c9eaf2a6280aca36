#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/guarded.h"
#include "shoal/status.h"

namespace shoal::s3 {

// By their names, in lower case.
using Headers = std::map<std::string, std::string>;

struct HttpRequest {
  std::string method = "GET";
  std::string url;
  Headers headers;
  std::string_view body;
  // If it is not empty, the body of a success goes here, and must fill it.
  std::span<char> room;
  // For a service on this host or its link: no proxy, and little patience.
  bool is_local = false;
};

struct HttpResponse {
  bool is_success() const { return status / 100 == 2; }
  std::string Header(const std::string& name) const;

  int64_t status = 0;
  Headers headers;
  std::string body;
};

// Makes requests with libcurl, over connections that it keeps. It follows no redirect. Thread-safe.
class HttpClient {
 public:
  // `ca_bundle` may be empty for the system's.
  explicit HttpClient(std::string ca_bundle);

  // Fails with kUnavailable if no whole response came, and kFailedPrecondition for a certificate.
  Result<HttpResponse> Send(const HttpRequest& request);

 private:
  using Handle = std::unique_ptr<void, void (*)(void*)>;

  const std::string ca_bundle_;
  Guarded<std::vector<Handle>> idle_;
};

// Percent-encodes all but letters, digits, "-._~" and, in a path, '/'.
std::string UrlEncoded(std::string_view text, bool is_path = false);
// The reverse, where '+' is a space.
std::string UrlDecoded(std::string text);

}  // namespace shoal::s3
