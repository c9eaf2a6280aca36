#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "shoal/status.h"

// Files as bytes in order. Every reader and writer of data files opens its path through the two
// functions here, which ask the thread's FilePolicy. A stream is not thread-safe, its calls may
// wait for a disk or a pipe, and its failures name it.
namespace shoal {

class InputStream {
 public:
  explicit InputStream(std::string name) : name_(std::move(name)) {}
  virtual ~InputStream() = default;

  const std::string& name() const { return name_; }
  // Fills the start of `room`, which is not empty, and says how far. 0 means the end, though a file
  // that grows has more to give later.
  virtual Result<size_t> Read(std::span<char> room) = 0;

 private:
  std::string name_;
};

class OutputStream {
 public:
  virtual ~OutputStream() = default;

  // Small pieces are buffered. After a failure every call fails, as the file has a gap.
  virtual Status Write(std::string_view bytes) = 0;
  // Lets readers see all that was written.
  virtual Status Flush() = 0;
  // The last call. A stream that is dropped without it loses what it has buffered.
  virtual Status Close() = 0;
};

// Asked now and then while a pipe has nothing to give. If it says yes, Read fails with kCancelled.
using GiveUpCheck = std::function<bool()>;

// A file, a pipe or a device.
Result<std::unique_ptr<InputStream>> OpenInputStream(std::string_view path,
                                                     GiveUpCheck gives_up = nullptr);
// Creates the file, or empties it.
Result<std::unique_ptr<OutputStream>> OpenOutputStream(std::string_view path);

// Reads `bytes`, which must outlive it.
std::unique_ptr<InputStream> StreamOfBytes(std::string name, std::string_view bytes);

}  // namespace shoal
