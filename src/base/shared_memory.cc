#include "base/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace shoal {
namespace {

std::shared_ptr<SharedMemory> MapFile(const Descriptor& file, size_t size, bool writable) {
  const int protection = writable ? PROT_READ | PROT_WRITE : PROT_READ;
  void* data = mmap(nullptr, size, protection, MAP_SHARED, file.get(), 0);
  if (data == MAP_FAILED) return nullptr;
  madvise(data, size, MADV_HUGEPAGE);
  return std::make_shared<SharedMemory>(data, size);
}

}  // namespace

std::pair<std::shared_ptr<SharedMemory>, Descriptor> SharedMemory::Create(size_t size,
                                                                          PeerMay access) {
  Descriptor file =
      Descriptor::Open([] { return memfd_create("shoal", MFD_CLOEXEC | MFD_ALLOW_SEALING); });
  if (!file || ftruncate(file.get(), static_cast<off_t>(size)) != 0) return {};
  std::shared_ptr<SharedMemory> memory = MapFile(file, size, /*writable=*/true);
  // Kernels before 5.1 lack this seal; the peer's mapping is read-only all the same.
  if (access == PeerMay::kRead) fcntl(file.get(), F_ADD_SEALS, F_SEAL_FUTURE_WRITE);
  if (fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) return {};
  return {std::move(memory), std::move(file)};
}

std::shared_ptr<SharedMemory> SharedMemory::Map(const Descriptor& file, PeerMay access) {
  const int seals = fcntl(file.get(), F_GET_SEALS);
  struct stat status {};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(file.get(), &status) != 0) return nullptr;
  return MapFile(file, status.st_size, access == PeerMay::kWrite);
}

SharedMemory::~SharedMemory() { munmap(data_, size_); }

}  // namespace shoal
