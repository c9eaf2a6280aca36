#pragma once

#include <memory>
#include <string>

#include "base/bytes.h"

namespace shoal {

class Resource;

// The element of a kResource tensor: the name of state that one task holds. Copies share their
// names, which count against the memory limit once.
class ResourceHandle {
 public:
  struct Names {
    bool operator==(const Names& other) const = default;

    std::string device;
    std::string container;
    std::string kind;
    std::string name;
  };
  static constexpr int kNumNames = 4;

  ResourceHandle() = default;
  // Throws Error(kResourceExhausted) if the names do not fit.
  explicit ResourceHandle(Names names, std::shared_ptr<Resource> resolved = nullptr);

  const Names& names() const;

  // Saves the look-up on the resource's own task. It does not travel between processes.
  std::shared_ptr<Resource> resolved;

 private:
  std::shared_ptr<const Names> names_;
};

// A handle travels as its names, each a string.
void PutHandle(std::string& out, const ResourceHandle& handle);
ResourceHandle ReadHandle(ByteReader& in);

}  // namespace shoal
