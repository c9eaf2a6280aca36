#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "base/function_ref.h"

namespace shoal {

// Owns a file descriptor. A forked child closes its copy at once, so that it keeps neither its
// parent's port nor its parent's connections alive.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd);
  // Adopts what the system call `open` returns, raising the process's soft limit on descriptors if
  // that is in the way. On failure the result is empty and errno says why.
  static Descriptor Open(FunctionRef<int()> open);
  // Prepares for `count` more. The system doubles its table as needed, and in a process with
  // threads each doubling waits for several milliseconds; this makes it one wait.
  static void Reserve(int64_t count);

  Descriptor(Descriptor&& other) noexcept { *this = std::move(other); }
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    std::swap(generation_, other.generation_);
    return *this;
  }
  ~Descriptor();

  explicit operator bool() const { return fd_ >= 0; }
  int get() const { return fd_; }

 private:
  int fd_ = -1;
  uint32_t generation_ = 0;
};

// The system's words for an errno value.
std::string ErrorText(int error);

}  // namespace shoal
