#pragma once

#include <memory>
#include <unordered_map>

#include "base/guarded.h"
#include "base/memory_limit.h"
#include "extras/remote/compiled.h"

namespace shoal::remote {

// What a server keeps for one client, by handle. A handle whose value could not be made holds the
// reason instead. Not thread-safe.
class Holdings {
 public:
  // `usage` is shared by all the clients of the server.
  explicit Holdings(std::shared_ptr<Guarded<Usage>> usage) : usage_(std::move(usage)) {}
  Holdings(const Holdings&) = delete;
  ~Holdings();

  // Gives each handle its array, which is copied if it is borrowed, or gives them all the failure.
  void PutArrays(const std::vector<Handle>& handles, Result<std::vector<Tensor>> arrays);
  void PutCompiled(Handle handle, const Result<std::shared_ptr<const Compiled>>& compiled);
  void Release(Handle handle);

  // Each fails with the first failure that it finds.
  Status Check(std::span<const Handle> handles) const;
  Result<std::vector<Tensor>> Arrays(std::span<const Handle> handles) const;
  Result<std::shared_ptr<const Compiled>> FindCompiled(Handle handle) const;

  Usage server_usage() const { return *usage_->Lock(); }

 private:
  struct Entry {
    Status failure;
    Tensor array;
    std::shared_ptr<const Compiled> compiled;
  };

  void Put(Handle handle, Entry entry);
  void Count(const Entry& entry, int64_t sign);

  const std::shared_ptr<Guarded<Usage>> usage_;
  std::unordered_map<Handle, Entry> entries_;
  // For the entries themselves. Arrays and executables count on their own.
  MemoryCharge charge_;
};

}  // namespace shoal::remote
