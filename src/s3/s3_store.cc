// ObjectStore in S3's protocol, and the module's entry point.

#include <absl/strings/numbers.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <sstream>

#include "base/errors.h"
#include "base/function_ref.h"
#include "io/object_store.h"
#include "s3/client.h"

namespace shoal::s3 {
namespace {

constexpr uint64_t kUploadPartBytes = uint64_t{16} << 20;
constexpr uint64_t kCopyPartBytes = uint64_t{64} << 20;
constexpr uint64_t kMaxParts = 10'000;
constexpr int kPartsAtOnce = 4;

std::string Range(uint64_t offset, uint64_t size) {
  return StrCat("bytes=", offset, "-", offset + size - 1);
}

Result<ObjectStore::Info> InfoOf(const std::string& path, const HttpResponse& response) {
  ObjectStore::Info info = {.version = response.Header("etag")};
  const std::string range = response.Header("content-range");
  const std::string size =
      range.empty() ? response.Header("content-length") : range.substr(range.find('/') + 1);
  if (!absl::SimpleAtoi(size, &info.size)) {
    return Unavailable("cannot use '", path, "': the store does not give its size");
  }
  if (absl::Time time; absl::ParseTime("%a, %d %b %Y %H:%M:%S GMT",
                                       response.Header("last-modified"), &time, nullptr)) {
    info.modified_nanos = absl::ToUnixNanos(time);
  }
  return info;
}

class S3Store final : public ObjectStore {
 public:
  Result<Info> Stat(const std::string& path) override {
    SHOAL_ASSIGN_OR_RETURN(const HttpResponse response, client_.Send({"HEAD", path}));
    return InfoOf(path, response);
  }

  Result<Info> ReadStart(const std::string& path, size_t most, std::string& bytes) override {
    if (path.ends_with('/') || path.find('/', kObjectScheme.size()) == std::string::npos) {
      return FailedPrecondition("cannot read '", path, "': it is a directory");
    }
    Result<HttpResponse> response = client_.Send({"GET", path, {}, {{"range", Range(0, most)}}});
    // An empty object has no such range.
    if (response.status().code() == Code::kOutOfRange) response = client_.Send({"GET", path});
    SHOAL_RETURN_IF_ERROR(response.status());
    SHOAL_ASSIGN_OR_RETURN(Info info, InfoOf(path, *response));
    bytes = std::move(response->body);
    if (bytes.size() < std::min<uint64_t>(most, info.size)) {
      return Unavailable("cannot read '", path, "': the response was cut short");
    }
    return info;
  }

  Status Read(const std::string& path, const std::string& version, uint64_t offset,
              std::span<char> bytes) override {
    if (bytes.empty()) return OkStatus();
    const Headers headers = {{"if-match", version}, {"range", Range(offset, bytes.size())}};
    return client_.Send({"GET", path, {}, headers, {}, bytes}).status();
  }

  Result<std::vector<std::string>> List(const std::string& prefix, bool is_deep,
                                        int most) override {
    const size_t key_start = prefix.find('/', kObjectScheme.size()) + 1;
    const std::string key = prefix.substr(key_start);
    // Not every name can stand in XML as it is.
    Call call = {"GET",
                 prefix.substr(0, key_start),
                 {{"encoding-type", "url"}, {"list-type", "2"}, {"prefix", key}}};
    if (!is_deep) call.query["delimiter"] = "/";
    if (most > 0) call.query["max-keys"] = StrCat(most);
    std::vector<std::string> names;
    while (true) {
      SHOAL_ASSIGN_OR_RETURN(const auto document, client_.SendForXml(call));
      const pugi::xml_node page = document->child("ListBucketResult");
      if (!page) return Unavailable("cannot list '", prefix, "': the store gave no list");
      const bool is_encoded = page.child_value("EncodingType") == std::string_view("url");
      for (const pugi::xml_node item : page.children()) {
        const pugi::xml_node given = item.child("Key") ? item.child("Key") : item.child("Prefix");
        const std::string name = is_encoded ? UrlDecoded(given.child_value()) : given.child_value();
        if (given && name.starts_with(key)) names.push_back(name.substr(key.size()));
      }
      const std::string next = page.child_value("NextContinuationToken");
      const bool has_enough = most > 0 && !names.empty();
      if (has_enough || !page.child("IsTruncated").text().as_bool()) return names;
      if (std::exchange(call.query["continuation-token"], next) == next) {
        return Unavailable("cannot list '", prefix, "': the store does not go on to its next page");
      }
    }
  }

  Status Write(const std::string& path, uint64_t size, const Source& source) override {
    const auto send = [&](Call call, uint64_t offset, uint64_t count) -> Result<std::string> {
      std::string bytes(count, '\0');
      if (count > 0) SHOAL_RETURN_IF_ERROR(source(offset, bytes));
      call.body = bytes;
      SHOAL_ASSIGN_OR_RETURN(const HttpResponse response, client_.Send(call));
      return response.Header("etag");
    };
    if (size > kUploadPartBytes) return WriteInParts(path, size, kUploadPartBytes, send);
    return send({"PUT", path}, 0, size).status();
  }

  Status Copy(const std::string& from, const std::string& to) override {
    SHOAL_ASSIGN_OR_RETURN(const Info info, Stat(from));
    const std::string source = UrlEncoded(from.substr(kObjectScheme.size() - 1), /*is_path=*/true);
    const auto send = [&](Call call, uint64_t offset, uint64_t count) -> Result<std::string> {
      call.headers["x-amz-copy-source"] = source;
      if (count < info.size) call.headers["x-amz-copy-source-range"] = Range(offset, count);
      SHOAL_ASSIGN_OR_RETURN(const auto document, client_.SendForXml(call));
      return std::string(document->document_element().child_value("ETag"));
    };
    if (info.size > kCopyPartBytes) return WriteInParts(to, info.size, kCopyPartBytes, send);
    return send({"PUT", to}, 0, info.size).status();
  }

  Status Remove(const std::string& path) override {
    const Status status = client_.Send({"DELETE", path}).status();
    return status.code() == Code::kNotFound ? OkStatus() : status;
  }

 private:
  // Makes that call with those bytes of the object, and gives the part's tag.
  using SendPart = FunctionRef<Result<std::string>(Call, uint64_t offset, uint64_t count)>;

  Status WriteInParts(const std::string& path, uint64_t size, uint64_t usual, SendPart send) {
    SHOAL_ASSIGN_OR_RETURN(const auto begun, client_.SendForXml({"POST", path, {{"uploads", ""}}}));
    const std::string id = begun->document_element().child_value("UploadId");
    const uint64_t part_bytes = std::max(usual, size / kMaxParts + 1);
    std::vector<std::string> tags((size + part_bytes - 1) / part_bytes);
    std::atomic<size_t> next = 0;
    const auto send_some = [&]() -> Status {
      for (size_t i = next++; i < tags.size(); i = next++) {
        const Call call = {"PUT", path, {{"partNumber", StrCat(i + 1)}, {"uploadId", id}}};
        const auto tag = send(call, i * part_bytes, std::min(part_bytes, size - i * part_bytes));
        if (!tag.ok()) next = tags.size();
        SHOAL_ASSIGN_OR_RETURN(tags[i], tag);
      }
      return OkStatus();
    };
    std::vector<std::future<Status>> senders(kPartsAtOnce);
    for (auto& sender : senders) sender = std::async(std::launch::async, send_some);
    Status status;
    for (auto& sender : senders) {
      if (const Status sent = sender.get(); status.ok()) status = sent;
    }
    if (status.ok()) status = Complete(path, id, tags);
    if (!status.ok()) client_.Send({"DELETE", path, {{"uploadId", id}}}).status().IgnoreError();
    return status;
  }

  Status Complete(const std::string& path, const std::string& id,
                  const std::vector<std::string>& tags) {
    pugi::xml_document document;
    pugi::xml_node list = document.append_child("CompleteMultipartUpload");
    for (size_t i = 0; i < tags.size(); ++i) {
      pugi::xml_node part = list.append_child("Part");
      part.append_child("PartNumber").text() = static_cast<int>(i + 1);
      part.append_child("ETag").text() = tags[i].c_str();
    }
    std::ostringstream text;
    document.save(text, "", pugi::format_raw);
    return client_.SendForXml({"POST", path, {{"uploadId", id}}, {}, text.view()}).status();
  }

  Client client_;
};

}  // namespace
}  // namespace shoal::s3

extern "C" __attribute__((visibility("default"))) shoal::ObjectStore* ShoalNewS3Store() {
  return new shoal::s3::S3Store();
}
