#include "state/growing/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdint>

#include "base/errors.h"
#include "base/threads.h"

namespace shoal {
namespace {

constexpr size_t kHugePageBytes = size_t{2} << 20;
// A smaller run would waste too much of its last huge page.
constexpr size_t kSmallestOnHugePages = 4 * kHugePageBytes;
// MADV_COLLAPSE, which Linux has from 6.1 on and older headers lack.
constexpr int kCollapse = 25;

size_t RoundUp(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

// Huge pages stay whole in a move only if both places are aligned for them. Null on failure.
char* MapAligned(size_t bytes) {
  auto* const start =
      static_cast<char*>(mmap(nullptr, bytes + kHugePageBytes, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  if (start == MAP_FAILED) return nullptr;
  const auto address = reinterpret_cast<uintptr_t>(start);
  const size_t before = RoundUp(address, kHugePageBytes) - address;
  if (before != 0) munmap(start, before);
  munmap(start + before + bytes, kHugePageBytes - before);
  return start + before;
}

// A short run grows by small pages, and each stretch that it has filled becomes a huge one. A long
// run gets its next page before it needs it. Both are only advice, which older kernels refuse.
void PrepareHugePages(std::span<char> run, size_t from) {
  const size_t start = from / kHugePageBytes * kHugePageBytes;
  if (start + kHugePageBytes > run.size()) return;
  madvise(&run[start], kHugePageBytes,
          start < kSmallestOnHugePages ? kCollapse : MADV_POPULATE_WRITE);
}

}  // namespace

PageRun::~PageRun() {
  *shared_->Lock() = {};
  if (data_ != nullptr) munmap(data_, mapped_);
}

size_t PageRun::SizeFor(size_t bytes) {
  static const auto kPageBytes = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  if (bytes > kSmallestOnHugePages) return RoundUp(bytes, kHugePageBytes);
  return RoundUp(bytes, std::max(kPageBytes, std::bit_floor(bytes / 16)));
}

size_t PageRun::LeadFor(size_t bytes) {
  return bytes > kSmallestOnHugePages ? kHugePageBytes / 4 : 0;
}

Status PageRun::Resize(size_t size) {
  if (size == size_) return OkStatus();
  const auto shared = shared_->Lock();
  if (size > mapped_) {
    const size_t mapped = std::bit_ceil(size);
    char* const place = MapAligned(mapped);
    if (place == nullptr ||
        (data_ != nullptr &&
         mremap(data_, mapped_, mapped, MREMAP_MAYMOVE | MREMAP_FIXED, place) == MAP_FAILED)) {
      if (place != nullptr) munmap(place, mapped);
      return ResourceExhausted("the system has no room for ", size, " bytes of a table's rows");
    }
    data_ = place;
    mapped_ = mapped;
  }
  if (size < size_) madvise(data_ + size, size_ - size, MADV_DONTNEED);
  if (const bool is_large = size > kSmallestOnHugePages;
      is_large != (size_ > kSmallestOnHugePages)) {
    madvise(data_, mapped_, is_large ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  }
  *shared = {data_, size};
  if (size / kHugePageBytes > size_ / kHugePageBytes) {
    ScheduleBlocking([run = shared_, from = size_] { PrepareHugePages(*run->Lock(), from); });
  }
  size_ = size;
  return OkStatus();
}

}  // namespace shoal
