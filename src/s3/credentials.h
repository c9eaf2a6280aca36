#pragma once

#include <absl/time/time.h>

#include <optional>
#include <string>

#include "s3/http.h"
#include "s3/settings.h"

namespace shoal::s3 {

// No message may quote any of these. Without an id, requests are anonymous.
struct Credentials {
  std::string id;
  std::string secret;
  std::string session_token;
  absl::Time expiry = absl::InfiniteFuture();
};

// Looks in the environment, a web identity, the profile, the container's service and the instance's
// service, in that order, and again before what it found expires. Thread-safe.
class CredentialsSource {
 public:
  CredentialsSource(const Settings& settings, HttpClient& http)
      : settings_(settings), http_(http) {}

  Result<Credentials> Get();

 private:
  Result<Credentials> Find() const;
  Result<Credentials> OfWebIdentity() const;
  Result<Credentials> OfContainer(const std::string& url) const;
  Result<Credentials> OfInstance() const;

  const Settings& settings_;
  HttpClient& http_;
  Guarded<std::optional<Credentials>> known_;
};

}  // namespace shoal::s3
