#include "io/seekable_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <utility>

#include "base/errors.h"
#include "io/file_policy.h"
#include "io/file_system.h"
#include "io/object_files.h"
#include "io/object_store.h"

namespace shoal {
namespace {

class LocalSeekableFile final : public SeekableFile {
 public:
  LocalSeekableFile(std::string path, GiveUpCheck gives_up)
      : path_(std::move(path)), gives_up_(std::move(gives_up)) {}
  ~LocalSeekableFile() override {
    if (descriptor_ >= 0) close(descriptor_);
  }

  Status Open(int flags) {
    SHOAL_ASSIGN_OR_RETURN(const int64_t descriptor, Call("open", [&] {
                             return open(path_.c_str(), flags | O_CLOEXEC, 0666);
                           }));
    descriptor_ = static_cast<int>(descriptor);
    // A pipe has no end to go to.
    if ((flags & O_APPEND) != 0) lseek(descriptor_, 0, SEEK_END);
    return OkStatus();
  }

  Result<size_t> Read(std::span<char> room) override {
    SHOAL_ASSIGN_OR_RETURN(const int64_t count, Call("read", [&] {
                             return read(descriptor_, room.data(), room.size());
                           }));
    return static_cast<size_t>(count);
  }

  Status Write(std::string_view bytes) override {
    while (!bytes.empty()) {
      SHOAL_ASSIGN_OR_RETURN(const int64_t count, Call("write", [&] {
                               return write(descriptor_, bytes.data(), bytes.size());
                             }));
      bytes.remove_prefix(count);
    }
    return OkStatus();
  }

  Result<int64_t> Seek(int64_t offset, Origin origin) override {
    constexpr int kWhence[] = {SEEK_SET, SEEK_CUR, SEEK_END};
    return Call("seek",
                [&] { return lseek(descriptor_, offset, kWhence[static_cast<int>(origin)]); });
  }

  Status Close() override {
    return close(std::exchange(descriptor_, -1)) == 0 ? OkStatus() : FileError("close", path_);
  }

 private:
  template <typename SystemCall>
  Result<int64_t> Call(std::string_view action, const SystemCall& call) const {
    while (true) {
      if (const int64_t result = call(); result >= 0) return result;
      if (errno != EINTR) return FileError(action, path_);
      if (gives_up_ && gives_up_()) return Cancelled("the wait for '", path_, "' was given up");
    }
  }

  const std::string path_;
  const GiveUpCheck gives_up_;
  int descriptor_ = -1;
};

}  // namespace

Result<std::unique_ptr<SeekableFile>> OpenSeekableFile(std::string_view path, std::string_view mode,
                                                       GiveUpCheck gives_up) {
  SHOAL_ASSIGN_OR_RETURN(std::string local, ResolvePath(path));
  SHOAL_RETURN_IF_ERROR(CheckFileUse(mode == "r" ? FileUse::kRead : FileUse::kAppend, local));
  if (IsObjectPath(local)) return OpenSeekableObject(local, mode, std::move(gives_up));
  int flags = mode.ends_with('+') ? O_RDWR : mode == "r" ? O_RDONLY : O_WRONLY;
  if (mode.starts_with('w')) flags |= O_CREAT | O_TRUNC;
  if (mode.starts_with('a')) flags |= O_CREAT | O_APPEND;
  auto file = std::make_unique<LocalSeekableFile>(std::move(local), std::move(gives_up));
  SHOAL_RETURN_IF_ERROR(file->Open(flags));
  return std::unique_ptr<SeekableFile>(std::move(file));
}

}  // namespace shoal
