#include "s3/http.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <curl/curl.h>

#include <algorithm>
#include <utility>

#include "base/errors.h"

namespace shoal::s3 {
namespace {

constexpr size_t kMaxBodyBytes = size_t{64} << 20;
constexpr size_t kMaxIdleHandles = 16;

using CurlText = std::unique_ptr<char, void (*)(void*)>;

struct Transfer {
  CURL* handle;
  std::span<char> room;
  size_t filled = 0;
  HttpResponse response;
};

// Returning less than `size` ends the transfer.
size_t OnBody(char* data, size_t /*one*/, size_t size, Transfer* transfer) {
  HttpResponse& response = transfer->response;
  curl_easy_getinfo(transfer->handle, CURLINFO_RESPONSE_CODE, &response.status);
  if (transfer->room.empty() || !response.is_success()) {
    if (response.body.size() + size > kMaxBodyBytes) return 0;
    response.body.append(data, size);
    return size;
  }
  if (size > transfer->room.size() - transfer->filled) return 0;
  std::copy_n(data, size, &transfer->room[transfer->filled]);
  transfer->filled += size;
  return size;
}

Headers HeadersOf(CURL* handle) {
  Headers headers;
  for (curl_header* each = nullptr;
       (each = curl_easy_nextheader(handle, CURLH_HEADER, -1, each)) != nullptr;) {
    headers[absl::AsciiStrToLower(each->name)] = each->value;
  }
  return headers;
}

void SetUp(CURL* handle, const HttpRequest& request) {
  curl_easy_setopt(handle, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(handle, CURLOPT_PATH_AS_IS, 1L);
  curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, 512L << 10);
  curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, request.is_local ? 1L : 10L);
  // A transfer may take any time, as long as it moves.
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, request.is_local ? 2L : 60L);
  if (request.is_local) curl_easy_setopt(handle, CURLOPT_NOPROXY, "*");
  curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, request.method.c_str());
  curl_easy_setopt(handle, CURLOPT_NOBODY, request.method == "HEAD" ? 1L : 0L);
  if (request.method == "PUT" || request.method == "POST") {
    curl_easy_setopt(handle, CURLOPT_POSTFIELDS, request.body.empty() ? "" : request.body.data());
    curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE, curl_off_t(request.body.size()));
  }
}

}  // namespace

std::string HttpResponse::Header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

HttpClient::HttpClient(std::string ca_bundle) : ca_bundle_(std::move(ca_bundle)) {
  curl_global_init(CURL_GLOBAL_DEFAULT);
}

Result<HttpResponse> HttpClient::Send(const HttpRequest& request) {
  Handle handle(nullptr, curl_easy_cleanup);
  if (const auto idle = idle_.Lock(); !idle->empty()) {
    handle = std::move(idle->back());
    idle->pop_back();
  }
  if (handle == nullptr) handle.reset(curl_easy_init());
  if (handle == nullptr) return ResourceExhausted("libcurl cannot start");

  Headers wanted = request.headers;
  wanted.emplace("content-type", "application/octet-stream");
  wanted.emplace("expect", "");
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> lines(nullptr, curl_slist_free_all);
  for (const auto& [name, value] : wanted) {
    lines.reset(curl_slist_append(lines.release(), StrCat(name, ":", value).c_str()));
  }
  Transfer transfer = {handle.get(), request.room};
  char cause[CURL_ERROR_SIZE] = {};
  SetUp(handle.get(), request);
  if (!ca_bundle_.empty()) curl_easy_setopt(handle.get(), CURLOPT_CAINFO, ca_bundle_.c_str());
  curl_easy_setopt(handle.get(), CURLOPT_HTTPHEADER, lines.get());
  curl_easy_setopt(handle.get(), CURLOPT_ERRORBUFFER, cause);
  curl_easy_setopt(handle.get(), CURLOPT_WRITEFUNCTION, OnBody);
  curl_easy_setopt(handle.get(), CURLOPT_WRITEDATA, &transfer);
  const CURLcode code = curl_easy_perform(handle.get());
  HttpResponse& response = transfer.response;
  curl_easy_getinfo(handle.get(), CURLINFO_RESPONSE_CODE, &response.status);
  response.headers = HeadersOf(handle.get());
  curl_easy_reset(handle.get());
  if (const auto idle = idle_.Lock(); idle->size() < kMaxIdleHandles) {
    idle->push_back(std::move(handle));
  }

  if (code != CURLE_OK) {
    const bool will_pass = code != CURLE_PEER_FAILED_VERIFICATION && code != CURLE_URL_MALFORMAT &&
                           code != CURLE_SSL_CACERT_BADFILE && code != CURLE_UNSUPPORTED_PROTOCOL;
    return Status(will_pass ? Code::kUnavailable : Code::kFailedPrecondition,
                  cause[0] != '\0' ? cause : curl_easy_strerror(code));
  }
  if (response.is_success() && transfer.filled != request.room.size()) {
    return Unavailable("the response was cut short");
  }
  return std::move(response);
}

std::string UrlEncoded(std::string_view text, bool is_path) {
  if (text.empty()) return "";
  const CurlText encoded(curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())),
                         curl_free);
  if (encoded == nullptr) throw std::bad_alloc();
  return is_path ? absl::StrReplaceAll(encoded.get(), {{"%2F", "/"}}) : encoded.get();
}

std::string UrlDecoded(std::string text) {
  std::ranges::replace(text, '+', ' ');
  int size = 0;
  const CurlText decoded(curl_easy_unescape(nullptr, text.c_str(), 0, &size), curl_free);
  if (decoded == nullptr) throw std::bad_alloc();
  return {decoded.get(), static_cast<size_t>(size)};
}

}  // namespace shoal::s3
