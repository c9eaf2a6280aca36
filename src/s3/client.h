#pragma once

#include <map>
#include <memory>
#include <pugixml.hpp>
#include <string>

#include "s3/credentials.h"
#include "s3/http.h"
#include "s3/settings.h"

namespace shoal::s3 {

// One request of S3's protocol.
struct Call {
  const char* method = "GET";
  // "s3://bucket/key", or "s3://bucket/" for the bucket.
  std::string path;
  std::map<std::string, std::string> query;
  Headers headers;
  std::string_view body;
  std::span<char> room;
};

// Sends calls to their bucket's region, signed, and again after passing failures. Thread-safe.
class Client {
 public:
  // A refusal fails with the code that fits it. Asking for a range past the end is kOutOfRange.
  Result<HttpResponse> Send(const Call& call);
  Result<std::unique_ptr<pugi::xml_document>> SendForXml(const Call& call);

 private:
  Result<HttpResponse> SendOnce(const Call& call);
  std::string UrlOf(const std::string& bucket, std::string_view key, const std::string& region,
                    const std::map<std::string, std::string>& query) const;

  const Settings settings_ = Settings::Read();
  HttpClient http_{settings_.ca_bundle};
  CredentialsSource credentials_{settings_, http_};
  // By bucket, where it is not the region of the settings.
  Guarded<std::map<std::string, std::string>> regions_;
};

}  // namespace shoal::s3
