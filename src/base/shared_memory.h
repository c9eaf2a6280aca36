#pragma once

#include <cstddef>
#include <memory>
#include <utility>

#include "base/descriptor.h"

namespace shoal {

// A mapping of a memory file that has no name, so it goes with its last user. Its size is sealed:
// no peer can cut it short under a reader.
class SharedMemory {
 public:
  enum class PeerMay { kRead, kWrite };

  // Zeroed memory, and the descriptor to hand to the peer. The first is null on failure.
  static std::pair<std::shared_ptr<SharedMemory>, Descriptor> Create(size_t size, PeerMay access);
  // The peer's side. Null if `file` is not sealed or cannot be mapped.
  static std::shared_ptr<SharedMemory> Map(const Descriptor& file, PeerMay access);

  SharedMemory(void* data, size_t size) : data_(static_cast<char*>(data)), size_(size) {}
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  char* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  char* data_;
  size_t size_;
};

}  // namespace shoal
