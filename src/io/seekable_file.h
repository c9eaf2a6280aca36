#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "io/stream.h"

namespace shoal {

// A file with a position, which a program reads and writes for itself. Nothing is buffered, but in
// a store. It is not thread-safe, and its failures name it.
class SeekableFile {
 public:
  enum class Origin : uint8_t { kStart, kPosition, kEnd };

  virtual ~SeekableFile() = default;

  // Fills the start of `room`, and says how far. 0 means the end.
  virtual Result<size_t> Read(std::span<char> room) = 0;
  virtual Status Write(std::string_view bytes) = 0;
  // Gives the new position.
  virtual Result<int64_t> Seek(int64_t offset, Origin origin) = 0;
  // Lets readers see all that was written.
  virtual Status Flush() { return OkStatus(); }
  // The last call.
  virtual Status Close() = 0;
};

// `mode` is r, w or a, with or without a +, as for fopen. A call that waits for a pipe and is
// interrupted by a signal asks `gives_up`, and fails with kCancelled if that says yes.
Result<std::unique_ptr<SeekableFile>> OpenSeekableFile(std::string_view path, std::string_view mode,
                                                       GiveUpCheck gives_up);

}  // namespace shoal
