#include "s3/signature.h"

#include <absl/strings/escaping.h>
#include <absl/time/clock.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include <algorithm>

#include "base/errors.h"

namespace shoal::s3 {
namespace {

const unsigned char* Unsigned(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

std::string HexDigest(std::string_view bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(Unsigned(bytes), bytes.size(), reinterpret_cast<unsigned char*>(digest.data()));
  return absl::BytesToHexString(digest);
}

std::string Hmac(std::string_view key, std::string_view text) {
  std::string code(SHA256_DIGEST_LENGTH, '\0');
  HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), Unsigned(text), text.size(),
       reinterpret_cast<unsigned char*>(code.data()), nullptr);
  return code;
}

}  // namespace

void Sign(HttpRequest& request, const Credentials& credentials, const std::string& region) {
  const std::string_view url = request.url;
  const size_t host = url.find("://") + 3;
  const size_t path = url.find('/', host);
  const size_t query = std::min(url.find('?'), url.size());
  const std::string time = absl::FormatTime("%Y%m%dT%H%M%SZ", absl::Now(), absl::UTCTimeZone());
  const std::string body = HexDigest(request.body);
  Headers& headers = request.headers;
  headers["host"] = url.substr(host, path - host);
  headers["x-amz-date"] = time;
  headers["x-amz-content-sha256"] = body;
  if (!credentials.session_token.empty()) {
    headers["x-amz-security-token"] = credentials.session_token;
  }

  std::string lines;
  std::string names;
  for (const auto& [name, value] : headers) {
    lines += StrCat(name, ":", value, "\n");
    names += StrCat(names.empty() ? "" : ";", name);
  }
  const std::string canonical =
      StrCat(request.method, "\n", url.substr(path, query - path), "\n",
             url.substr(std::min(query + 1, url.size())), "\n", lines, "\n", names, "\n", body);
  const std::string day = time.substr(0, 8);
  std::string key = "AWS4" + credentials.secret;
  for (const std::string& level : {day, region, std::string("s3"), std::string("aws4_request")}) {
    key = Hmac(key, level);
  }
  const std::string scope = StrCat(day, "/", region, "/s3/aws4_request");
  const std::string signature =
      Hmac(key, StrCat("AWS4-HMAC-SHA256\n", time, "\n", scope, "\n", HexDigest(canonical)));
  headers["authorization"] =
      StrCat("AWS4-HMAC-SHA256 Credential=", credentials.id, "/", scope, ",SignedHeaders=", names,
             ",Signature=", absl::BytesToHexString(signature));
}

}  // namespace shoal::s3
