#pragma once

#include <cstddef>
#include <string_view>
#include <utility>

#include "shoal/status.h"

namespace shoal {

// How much memory this process may hold for its clients: tensors, and whatever has a MemoryCharge.
struct MemoryLimit {
  // SHOAL_MEMORY_LIMIT as it was at the first call or, without it, nine tenths of what the host or
  // the cgroup has.
  static const MemoryLimit& OfProcess();
  // Takes the place of SHOAL_MEMORY_LIMIT. Call it before there is any tensor or other thread.
  static Status SetForProcess(std::string_view text);

  size_t bytes = 0;
  bool is_users_choice = false;
  // kInvalidArgument if the variable could not be read, and was passed over.
  Status validity;
};

// Counts memory that is not a tensor's buffer, such as a plan or a queue's bookkeeping, against the
// MemoryLimit for as long as the charge lives. It allocates nothing itself. Not thread-safe.
class MemoryCharge {
 public:
  MemoryCharge() = default;
  MemoryCharge(MemoryCharge&& other) noexcept : bytes_(std::exchange(other.bytes_, 0)) {}
  MemoryCharge& operator=(MemoryCharge&& other) noexcept {
    if (this != &other) {
      Remove(bytes_);
      bytes_ = std::exchange(other.bytes_, 0);
    }
    return *this;
  }
  ~MemoryCharge() { Remove(bytes_); }

  // Fails with kResourceExhausted, and changes nothing, if `bytes` more do not fit. `what` ends the
  // words "out of memory for ".
  Status Add(size_t bytes, std::string_view what);
  // Like Add, but it may pass the limit by a sixteenth, or by 8 MiB. That reserve lets a task which
  // tensors have filled still take the session and the plan that save them, or free them.
  Status AddWithReserve(size_t bytes, std::string_view what);
  // For memory that is already held and cannot be refused. It may pass the limit.
  void AddUnchecked(size_t bytes);
  // `bytes` must be at most bytes().
  void Remove(size_t bytes);
  // Adds or removes the difference. Shrinking never fails.
  Status Resize(size_t bytes, std::string_view what);

  size_t bytes() const { return bytes_; }

 private:
  Status AddWithin(size_t limit, size_t bytes, std::string_view what);

  size_t bytes_ = 0;
};

// "1500000", "512M", "1.5 GiB". Every unit is a power of 1024.
Result<size_t> ParseByteCount(std::string_view text);

}  // namespace shoal
