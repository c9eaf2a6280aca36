#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shoal/status.h"

namespace shoal {

inline constexpr std::string_view kObjectScheme = "s3://";
inline bool IsObjectPath(std::string_view path) { return path.starts_with(kObjectScheme); }

// Objects at "s3://bucket/key". An object appears whole or not at all. Passing failures are tried
// again, and end as kUnavailable; a missing object is kNotFound. Thread-safe.
class ObjectStore {
 public:
  struct Info {
    uint64_t size = 0;
    int64_t modified_nanos = 0;
    // It differs for other contents.
    std::string version;
  };
  // Fills the span from that offset. Several threads may call it at once.
  using Source = std::function<Status(uint64_t offset, std::span<char>)>;

  // The module is loaded on the first call, so a task that uses no store pays nothing for it.
  static Result<ObjectStore*> Get();
  virtual ~ObjectStore() = default;

  virtual Result<Info> Stat(const std::string& path) = 0;
  // Also gives up to `most` of its first bytes.
  virtual Result<Info> ReadStart(const std::string& path, size_t most, std::string& bytes) = 0;
  // Fails with kDataLoss if the object is no longer that version.
  virtual Status Read(const std::string& path, const std::string& version, uint64_t offset,
                      std::span<char> bytes) = 0;
  // What follows `prefix` in the paths that start with it: all of that if `is_deep`, and otherwise
  // up to and with the next '/'. With `most` above 0, it gives at most one page of that many.
  virtual Result<std::vector<std::string>> List(const std::string& prefix, bool is_deep,
                                                int most) = 0;
  virtual Status Write(const std::string& path, uint64_t size, const Source& source) = 0;
  // Within the store.
  virtual Status Copy(const std::string& from, const std::string& to) = 0;
  // Succeeds if there is none.
  virtual Status Remove(const std::string& path) = 0;
};

}  // namespace shoal
