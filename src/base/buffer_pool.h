#pragma once

#include <cstddef>
#include <string>

namespace shoal {

inline constexpr size_t kBufferAlignment = 64;

// Memory for tensors; null if there is none to be had within the MemoryLimit. Large blocks lie on
// huge pages and are reused, because touching fresh memory costs more than copying it. The blocks
// kept for reuse are bounded, and go back to the system after a few idle seconds.
void* AllocateBuffer(size_t bytes);
// `bytes` must be what was asked for.
void FreeBuffer(void* block, size_t bytes);

// Counts memory from elsewhere against the limit, unless it does not fit. See also MemoryCharge.
bool CountForeignBytes(size_t bytes);
void CountForeignBytesUnchecked(size_t bytes);
void UncountForeignBytes(size_t bytes);

// What counts against the limit: the blocks in use and those kept for reuse. Small blocks count
// only under a limit that the user chose, because counting them is not free.
size_t HeldBufferBytes();
// That and the limit, for an error message.
std::string DescribeMemory();
// Bytes now kept for reuse.
size_t IdleBufferBytes();
// Gives those back to the system.
void ReleaseIdleBuffers();

}  // namespace shoal
