#include "s3/client.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <thread>

#include "base/errors.h"
#include "base/log.h"
#include "base/random.h"
#include "io/object_store.h"
#include "s3/signature.h"

namespace shoal::s3 {
namespace {

Code CodeOf(int64_t status, std::string_view name) {
  if (status >= 500 || status == 408 || status == 429 || status / 100 == 2 ||
      name == "RequestTimeout") {
    return Code::kUnavailable;
  }
  switch (status) {
    case 401:
    case 403:
      return Code::kPermissionDenied;
    case 404:
      return Code::kNotFound;
    case 412:
      return Code::kDataLoss;
    case 416:
      return Code::kOutOfRange;
    default:
      return Code::kFailedPrecondition;
  }
}

// Only the error's name is passed on, as its other fields may quote the credentials. A copy can
// fail after its status has been sent.
Status Verdict(const Call& call, const HttpResponse& response, bool is_anonymous) {
  if (response.is_success() && call.method == std::string_view("GET")) return OkStatus();
  pugi::xml_document document;
  document.load_string(response.body.c_str());
  const std::string name = document.child("Error").child_value("Code");
  if (response.is_success() && name.empty()) return OkStatus();
  const Code code = CodeOf(response.status, name);
  if (code == Code::kDataLoss) return DataLoss("it has been replaced since it was opened");
  const bool needs_keys = is_anonymous && code == Code::kPermissionDenied;
  return {code, StrCat("the store answered ", response.status, name.empty() ? "" : " ", name,
                       needs_keys ? ", and no AWS credentials were found" : "")};
}

bool IsRegion(std::string_view text) {
  const auto fits = [](char c) { return absl::ascii_isalnum(c) || c == '-'; };
  return !text.empty() && std::ranges::all_of(text, fits);
}

}  // namespace

Result<HttpResponse> Client::Send(const Call& call) {
  constexpr int kAttemptThatIsLogged = 4;
  for (int attempt = 1;; ++attempt) {
    Result<HttpResponse> response = SendOnce(call);
    if (response.ok()) return response;
    const auto prefix = call.query.find("prefix");
    const std::string path = call.path + (prefix == call.query.end() ? "" : prefix->second);
    const Status cause = response.status().Prefixed(StrCat("cannot use '", path, "': "));
    if (cause.code() != Code::kUnavailable || attempt >= settings_.max_attempts) return cause;
    if (attempt == kAttemptThatIsLogged) Log(LogLevel::kWarning, cause.message(), "; trying again");
    const uint64_t millis = uint64_t{50} << std::min(attempt, 8);
    std::this_thread::sleep_for(std::chrono::milliseconds(millis / 2 + RandomId() % millis));
  }
}

Result<std::unique_ptr<pugi::xml_document>> Client::SendForXml(const Call& call) {
  SHOAL_ASSIGN_OR_RETURN(const HttpResponse response, Send(call));
  auto document = std::make_unique<pugi::xml_document>();
  if (document->load_string(response.body.c_str())) return document;
  return Unavailable("cannot use '", call.path, "': what answers for the store does not speak S3");
}

Result<HttpResponse> Client::SendOnce(const Call& call) {
  const size_t slash = std::min(call.path.find('/', kObjectScheme.size()), call.path.size());
  const std::string bucket = call.path.substr(kObjectScheme.size(), slash - kObjectScheme.size());
  SHOAL_ASSIGN_OR_RETURN(const Credentials credentials, credentials_.Get());
  std::string region = regions_.Lock()->try_emplace(bucket, settings_.region).first->second;
  for (bool has_moved = false;; has_moved = true) {
    const std::string url = UrlOf(bucket, call.path.substr(slash), region, call.query);
    HttpRequest request = {call.method, url, call.headers, call.body, call.room};
    if (!credentials.id.empty()) Sign(request, credentials, region);
    SHOAL_ASSIGN_OR_RETURN(HttpResponse response, http_.Send(request));
    const std::string home = response.Header("x-amz-bucket-region");
    if (response.is_success() || has_moved || !IsRegion(home) || home == region) {
      SHOAL_RETURN_IF_ERROR(Verdict(call, response, credentials.id.empty()));
      return response;
    }
    region = (*regions_.Lock())[bucket] = home;
  }
}

// A bucket with a dot in its name would not match the certificate of a host named after it.
std::string Client::UrlOf(const std::string& bucket, std::string_view key,
                          const std::string& region,
                          const std::map<std::string, std::string>& query) const {
  const std::string aws =
      StrCat("s3.", region, ".amazonaws.com", region.starts_with("cn-") ? ".cn" : "");
  std::string url = !settings_.endpoint.empty() ? StrCat(settings_.endpoint, "/", bucket)
                    : bucket.find_first_of("._") != std::string::npos
                        ? StrCat("https://", aws, "/", bucket)
                        : StrCat("https://", bucket, ".", aws);
  url += UrlEncoded(key.empty() ? "/" : key, /*is_path=*/true);
  char separator = '?';
  for (const auto& [name, value] : query) {
    url += StrCat(std::exchange(separator, '&'), name, "=", UrlEncoded(value));
  }
  return url;
}

}  // namespace shoal::s3
