#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

namespace shoal {

inline constexpr size_t kBufferAlignment = 64;
inline constexpr size_t kSmallestPooledBytes = size_t{32} << 10;

// Memory for tensors; null if there is none to be had within the MemoryLimit. Large blocks lie on
// huge pages and are reused, because touching fresh memory costs more than copying it. The blocks
// kept for reuse are bounded, and go back to the system after a few idle seconds.
void* AllocateBuffer(size_t bytes);
// The same, but it releases nothing to make room.
void* TryToAllocateBuffer(size_t bytes);
// The same as AllocateBuffer, but it throws Error(kResourceExhausted), in which `what` follows "out
// of memory for".
void* AllocateBufferOrThrow(size_t bytes, std::string_view what);
// `bytes` must be what was asked for.
void FreeBuffer(void* block, size_t bytes);

// Counts memory from elsewhere, unless all that is held would pass `limit`, or the system
// is short of memory. A limit of SIZE_MAX refuses nothing. See MemoryCharge.
bool CountForeignBytes(size_t bytes, size_t limit);
void UncountForeignBytes(size_t bytes);

// What counts against the limit: the blocks in use, those kept for reuse, and foreign bytes. Unless
// the user chose the limit, each thread reports its small blocks only every 256 KiB.
size_t HeldBufferBytes();
// That and the limit, for an error message.
std::string DescribeMemory();
// Bytes now kept for reuse, and the most that may be.
size_t IdleBufferBytes();
size_t MaxIdleBufferBytes();
// Gives those back to the system, and the spare room of each SpareRoom.
void ReleaseIdleBuffers();
// Gives back only the idle blocks that would serve for `bytes`.
void ReleaseIdleBuffers(size_t bytes);
// Gives back the whole pages in part of a block, whose contents are lost. They still count.
void DiscardPages(void* start, size_t bytes);

// While it lives, `release` is called when memory is short, on any thread, to give back what its
// owner holds and does not use. That must allocate nothing, and take no lock under which buffers
// are allocated by other means than TryToAllocateBuffer.
class SpareRoom {
 public:
  explicit SpareRoom(std::function<void()> release);
  SpareRoom(const SpareRoom&) = delete;
  SpareRoom& operator=(const SpareRoom&) = delete;
  ~SpareRoom();

 private:
  const std::function<void()> release_;
};

}  // namespace shoal
