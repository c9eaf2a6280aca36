#pragma once

#include <cstddef>
#include <string_view>

#include "shoal/status.h"

namespace shoal {

// How much memory the tensors of this process may take.
struct MemoryLimit {
  // SHOAL_MEMORY_LIMIT as it was at the first call or, without it, nine tenths of what the host or
  // the cgroup has.
  static const MemoryLimit& OfProcess();

  size_t bytes = 0;
  bool is_users_choice = false;
  // kInvalidArgument if the variable could not be read, and was passed over.
  Status validity;
};

// "1500000", "512M", "1.5 GiB". Every unit is a power of 1024.
Result<size_t> ParseByteCount(std::string_view text);

}  // namespace shoal
