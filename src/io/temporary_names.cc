#include "io/temporary_names.h"

#include <algorithm>
#include <fstream>

#include "base/random.h"
#include "base/str_cat.h"
#include "io/checksum.h"
#include "io/file_system.h"

namespace shoal {
namespace {

constexpr size_t kHostDigits = 10;
constexpr size_t kRandomDigits = 20;

std::string PaddedNumber(uint64_t number, size_t width) {
  const std::string digits = StrCat(number);
  return std::string(width - digits.size(), '0') + digits;
}

// Containers on one kernel may each mount a shared file system anew, so the host's name counts too.
std::string HostDigits() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  return PaddedNumber(Crc32c(boot + HostName()), kHostDigits);
}

}  // namespace

std::string NewTemporaryId() { return HostDigits() + PaddedNumber(RandomId(), kRandomDigits); }

bool IsTemporaryId(std::string_view id) {
  return id.size() == kHostDigits + kRandomDigits &&
         std::all_of(id.begin(), id.end(), [](char c) { return c >= '0' && c <= '9'; });
}

bool IsTemporaryIdOfThisHost(std::string_view id) {
  return IsTemporaryId(id) && id.starts_with(HostDigits());
}

bool IsStagingPath(std::string_view path) {
  constexpr std::string_view kMark = "_temp_";
  for (size_t mark = 0; (mark = path.find(kMark)) != std::string_view::npos;) {
    path.remove_prefix(mark + kMark.size());
    if (IsTemporaryId(path.substr(0, path.find('/')))) return true;
  }
  return false;
}

}  // namespace shoal
