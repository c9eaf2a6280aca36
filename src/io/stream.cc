#include "io/stream.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/errors.h"
#include "io/file_policy.h"
#include "io/file_system.h"
#include "io/object_files.h"
#include "io/object_reader.h"

namespace shoal {
namespace {

constexpr int kGiveUpCheckMillis = 100;
constexpr size_t kOutputBufferBytes = size_t{64} << 10;

class LocalInput final : public InputStream {
 public:
  LocalInput(std::string path, int descriptor, GiveUpCheck gives_up)
      : InputStream(std::move(path)), descriptor_(descriptor), gives_up_(std::move(gives_up)) {
    struct stat info = {};
    is_regular_ = fstat(descriptor_, &info) == 0 && S_ISREG(info.st_mode);
  }
  ~LocalInput() override { close(descriptor_); }

  Result<size_t> Read(std::span<char> room) override {
    while (true) {
      if (is_regular_ || BecomesReadable()) {
        const ssize_t count = read(descriptor_, room.data(), room.size());
        if (count >= 0) return static_cast<size_t>(count);
        if (errno != EINTR && errno != EAGAIN) return FileError("read", name());
      }
      if (gives_up_ && gives_up_()) return Cancelled("the wait for '", name(), "' was given up");
    }
  }

 private:
  // A FIFO that no writer has opened yet would read as ended, but does not poll as readable.
  bool BecomesReadable() const {
    pollfd request = {.fd = descriptor_, .events = POLLIN};
    return poll(&request, 1, kGiveUpCheckMillis) > 0;
  }

  const int descriptor_;
  const GiveUpCheck gives_up_;
  bool is_regular_ = false;
};

class LocalOutput final : public OutputStream {
 public:
  LocalOutput(std::string path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}
  ~LocalOutput() override {
    if (descriptor_ >= 0) close(descriptor_);
  }

  Status Write(std::string_view bytes) override {
    if (buffer_.size() + bytes.size() > kOutputBufferBytes) SHOAL_RETURN_IF_ERROR(Flush());
    if (bytes.size() >= kOutputBufferBytes) return Send(bytes);
    buffer_ += bytes;
    return failure_;
  }

  Status Flush() override {
    Status status = Send(buffer_);
    buffer_.clear();
    return status;
  }

  Status Close() override {
    const Status flushed = Flush();
    const bool is_closed = close(std::exchange(descriptor_, -1)) == 0;
    return is_closed || !flushed.ok() ? flushed : FileError("write", path_);
  }

 private:
  Status Send(std::string_view bytes) {
    while (failure_.ok() && !bytes.empty()) {
      const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
      if (count < 0 && errno != EINTR) failure_ = FileError("write", path_);
      bytes.remove_prefix(std::max<ssize_t>(count, 0));
    }
    return failure_;
  }

  const std::string path_;
  int descriptor_;
  std::string buffer_;
  Status failure_;
};

class BytesInput final : public InputStream {
 public:
  BytesInput(std::string name, std::string_view bytes)
      : InputStream(std::move(name)), rest_(bytes) {}

  Result<size_t> Read(std::span<char> room) override {
    const size_t count = rest_.copy(room.data(), room.size());
    rest_.remove_prefix(count);
    return count;
  }

 private:
  std::string_view rest_;
};

}  // namespace

Result<std::unique_ptr<InputStream>> OpenInputStream(std::string_view path, GiveUpCheck gives_up) {
  SHOAL_ASSIGN_OR_RETURN(std::string local, ResolvePath(path));
  SHOAL_RETURN_IF_ERROR(CheckFileUse(FileUse::kRead, local));
  if (IsObjectPath(local)) {
    SHOAL_ASSIGN_OR_RETURN(auto object, ObjectReader::Open(local));
    return StreamOfObject(std::move(object), 0, std::move(gives_up));
  }
  // Without O_NONBLOCK, opening a FIFO would wait for its writer.
  const int descriptor = open(local.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return FileError("open", local);
  return std::make_unique<LocalInput>(std::move(local), descriptor, std::move(gives_up));
}

Result<std::unique_ptr<OutputStream>> OpenOutputStream(std::string_view path) {
  SHOAL_ASSIGN_OR_RETURN(std::string local, ResolvePath(path));
  SHOAL_RETURN_IF_ERROR(CheckFileUse(FileUse::kAppend, local));
  if (IsObjectPath(local)) return OpenObjectOutput(local);
  const int descriptor = open(local.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (descriptor < 0) return FileError("create", local);
  return std::make_unique<LocalOutput>(std::move(local), descriptor);
}

std::unique_ptr<InputStream> StreamOfBytes(std::string name, std::string_view bytes) {
  return std::make_unique<BytesInput>(std::move(name), bytes);
}

}  // namespace shoal
