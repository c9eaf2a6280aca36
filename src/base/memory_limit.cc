#include "base/memory_limit.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <string>

#include "base/buffer_pool.h"
#include "base/cgroup.h"
#include "base/errors.h"

namespace shoal {
namespace {

size_t MachineBytes() {
  const int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return std::min(bytes, CgroupLimits::Read().memory_bytes.value_or(bytes));
}

Result<MemoryLimit> ChosenLimit(std::string_view text) {
  const Result<size_t> chosen = ParseByteCount(text);
  if (!chosen.ok()) return chosen.status().Prefixed("the memory limit ");
  return MemoryLimit{.bytes = *chosen, .is_users_choice = true};
}

MemoryLimit LimitFromEnvironment() {
  const size_t usual = MachineBytes() / 10 * 9;
  const char* setting = std::getenv("SHOAL_MEMORY_LIMIT");
  if (setting == nullptr || *setting == '\0') return {.bytes = usual};
  const Result<MemoryLimit> chosen = ChosenLimit(setting);
  return chosen.ok() ? *chosen : MemoryLimit{.bytes = usual, .validity = chosen.status()};
}

MemoryLimit& TheLimit() {
  // Never destroyed: threads free tensors during exit.
  static MemoryLimit& limit = *new MemoryLimit(LimitFromEnvironment());
  return limit;
}

}  // namespace

const MemoryLimit& MemoryLimit::OfProcess() { return TheLimit(); }

Status MemoryLimit::SetForProcess(std::string_view text) {
  SHOAL_ASSIGN_OR_RETURN(TheLimit(), ChosenLimit(text));
  return OkStatus();
}

Status MemoryCharge::Add(size_t bytes, std::string_view what) {
  return AddWithin(MemoryLimit::OfProcess().bytes, bytes, what);
}

Status MemoryCharge::AddWithReserve(size_t bytes, std::string_view what) {
  const size_t limit = MemoryLimit::OfProcess().bytes;
  return AddWithin(limit + std::max(limit / 16, size_t{8} << 20), bytes, what);
}

Status MemoryCharge::AddWithin(size_t limit, size_t bytes, std::string_view what) {
  if (bytes == 0) return OkStatus();
  if (!CountForeignBytes(bytes, limit)) {
    ReleaseIdleBuffers();
    if (!CountForeignBytes(bytes, limit)) {
      return ResourceExhausted("out of memory for ", what, "; ", DescribeMemory());
    }
  }
  bytes_ += bytes;
  return OkStatus();
}

void MemoryCharge::AddUnchecked(size_t bytes) {
  CountForeignBytes(bytes, SIZE_MAX);
  bytes_ += bytes;
}

void MemoryCharge::Remove(size_t bytes) {
  if (bytes == 0) return;
  SHOAL_CHECK(bytes <= bytes_);
  UncountForeignBytes(bytes);
  bytes_ -= bytes;
}

Status MemoryCharge::Resize(size_t bytes, std::string_view what) {
  if (bytes > bytes_) return Add(bytes - bytes_, what);
  Remove(bytes_ - bytes);
  return OkStatus();
}

Result<size_t> ParseByteCount(std::string_view text) {
  const std::string lowered = absl::AsciiStrToLower(std::string(text));
  absl::string_view number = absl::StripAsciiWhitespace(lowered);
  if (!absl::ConsumeSuffix(&number, "ib")) absl::ConsumeSuffix(&number, "b");
  const size_t unit =
      number.empty() ? std::string_view::npos : std::string_view("kmgt").find(number.back());
  const int power = unit == std::string_view::npos ? 0 : static_cast<int>(unit) + 1;
  if (power > 0) number.remove_suffix(1);
  double count = 0;
  const double bytes = absl::SimpleAtod(number, &count) ? std::ldexp(count, 10 * power) : 0;
  if (bytes >= 1 && bytes <= 0x1p62) return static_cast<size_t>(bytes);
  return InvalidArgument("'", text, "' is not a size such as 512M or 8G");
}

}  // namespace shoal
