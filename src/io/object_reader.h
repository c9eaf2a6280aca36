#pragma once

#include <deque>
#include <memory>
#include <string>
#include <utility>

#include "base/guarded.h"
#include "io/object_store.h"
#include "io/stream.h"

namespace shoal {

// One version of an object. It keeps the blocks of the last few small reads. Thread-safe.
class ObjectReader {
 public:
  static Result<std::shared_ptr<const ObjectReader>> Open(const std::string& path);

  const std::string& path() const { return path_; }
  const ObjectStore::Info& info() const { return info_; }
  bool IsStillAtPath() const;
  // Fails with kDataLoss if the object ends too soon, or has been replaced.
  Status ReadAt(uint64_t offset, std::span<char> bytes) const;

 private:
  using Block = std::shared_ptr<const std::string>;
  Result<Block> BlockAt(uint64_t start) const;

  ObjectStore* store_ = nullptr;
  std::string path_;
  ObjectStore::Info info_;
  // By their offsets, the newest first.
  Guarded<std::deque<std::pair<uint64_t, Block>>> blocks_;
};

// The object from `offset` on. Other threads fetch up to 16 MiB ahead of its reads.
std::unique_ptr<InputStream> StreamOfObject(std::shared_ptr<const ObjectReader> object,
                                            uint64_t offset, GiveUpCheck gives_up);

}  // namespace shoal
