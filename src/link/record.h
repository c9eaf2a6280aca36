#pragma once

#include <cstddef>
#include <cstdint>

// A stream is a sequence of records, each a RecordHeader and then `size` bytes. A small frame is
// one record. A large one is many, and small frames and heartbeats may come between them.
//
// Bulk that is written in place is read from the sender's memory until it has reached the peer. So
// the sender asks for a receipt, and holds both that memory and the frame's last byte until it
// comes. If the link ends first, the memory may change, but the frame is never complete.

namespace shoal {

enum class RecordKind : uint32_t {
  kHeartbeat = 1,
  kWholeFrame = 2,  // A head that no bulk follows.
  kHeadPart = 3,
  kHeadEnd = 4,
  kBulk = 5,
  kAskForReceipt = 6,  // For all that came before. No bytes follow this or the next.
  kReceipt = 7,
};

struct RecordHeader {
  RecordKind kind;
  uint32_t size;
};

inline constexpr size_t kMaxWholeFrameBytes = size_t{32} << 10;
inline constexpr size_t kMaxStreamRecordBytes = size_t{1} << 20;

}  // namespace shoal
