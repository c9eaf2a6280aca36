#include "io/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "base/errors.h"
#include "io/file_policy.h"
#include "io/file_system.h"
#include "io/object_paths.h"
#include "io/object_reader.h"
#include "io/temporary_names.h"

namespace shoal {
namespace {

constexpr size_t kBufferBytes = size_t{256} << 10;
constexpr uint64_t kWritebackBytes = uint64_t{8} << 20;
constexpr int kCreateFlags = O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC;

int OpenDirectoryOf(const std::string& directory, int flags) {
  return open(JoinPath(directory, ".").c_str(), flags | O_CLOEXEC, 0666);
}

// The only path by which an unprivileged process can name a nameless file.
std::string PathOfDescriptor(int descriptor) { return StrCat("/proc/self/fd/", descriptor); }

}  // namespace

Result<File> File::OpenForReading(const std::string& path) {
  SHOAL_RETURN_IF_ERROR(CheckFileUse(FileUse::kRead, path));
  if (IsObjectPath(path)) {
    File file(-1, path);
    SHOAL_ASSIGN_OR_RETURN(file.object_, ObjectReader::Open(path));
    return file;
  }
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return FileError("open", path);
  return File(descriptor, path);
}

Result<File> File::Create(const std::string& path) {
  SHOAL_RETURN_IF_ERROR(CheckFileUse(FileUse::kReplace, path));
  if (IsObjectPath(path)) {
    if (PathExists(path)) return AlreadyExists("cannot create '", path, "': it exists");
    return SpoolFor(path);
  }
  const int descriptor = open(path.c_str(), kCreateFlags | O_APPEND, 0666);
  if (descriptor < 0) return FileError("create", path);
  return File(descriptor, path);
}

Result<File> File::SpoolFor(const std::string& path) {
  std::string name = std::filesystem::temp_directory_path() / "shoal-upload-XXXXXX";
  const int descriptor = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0) return FileError(StrCat("prepare '", path, "' in"), name);
  unlink(name.c_str());
  return File(descriptor, path);
}

Status File::UploadAs(const std::string& path) const {
  SHOAL_ASSIGN_OR_RETURN(ObjectStore * store, ObjectStore::Get());
  SHOAL_ASSIGN_OR_RETURN(const uint64_t size, Size());
  return store->Write(path, size, [this](uint64_t offset, std::span<char> bytes) {
    return ReadAt(offset, bytes.data(), bytes.size());
  });
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

Result<uint64_t> File::Size() const {
  if (object_ != nullptr) return object_->info().size;
  struct stat info = {};
  if (fstat(descriptor_, &info) != 0) return FileError("measure", path_);
  return static_cast<uint64_t>(info.st_size);
}

Result<FileStamp> File::Stamp() const {
  if (object_ != nullptr) {
    const auto& [size, modified, version] = object_->info();
    const std::hash<std::string> hash;
    return FileStamp{hash(path_), hash(version), size, modified, modified};
  }
  struct stat info = {};
  if (fstat(descriptor_, &info) != 0) return FileError("measure", path_);
  const auto nanos = [](const timespec& time) {
    return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
  };
  return FileStamp{info.st_dev, info.st_ino, static_cast<uint64_t>(info.st_size),
                   nanos(info.st_mtim), nanos(info.st_ctim)};
}

bool File::IsStillAtPath() const {
  if (IsObjectPath(path_)) return object_ == nullptr || object_->IsStillAtPath();
  struct stat ours = {};
  struct stat current = {};
  return fstat(descriptor_, &ours) == 0 && stat(path_.c_str(), &current) == 0 &&
         ours.st_dev == current.st_dev && ours.st_ino == current.st_ino;
}

Status File::ReadAt(uint64_t offset, void* to, size_t size) const {
  if (object_ != nullptr) return object_->ReadAt(offset, {static_cast<char*>(to), size});
  for (size_t done = 0; done < size;) {
    const ssize_t count = pread(descriptor_, static_cast<char*>(to) + done, size - done,
                                static_cast<off_t>(offset + done));
    if (count == 0) return DataLoss("'", path_, "' is cut off before byte ", offset + size);
    if (count < 0 && errno != EINTR) return FileError("read", path_);
    done += std::max<ssize_t>(count, 0);
  }
  return OkStatus();
}

Result<std::string> File::ReadToEnd(MemoryCharge* charge) {
  // The size is only a hint: the file may be growing, or be no regular file.
  SHOAL_ASSIGN_OR_RETURN(const uint64_t hint, Size());
  std::string bytes;
  if (object_ != nullptr) {
    if (charge != nullptr) {
      SHOAL_RETURN_IF_ERROR(charge->Resize(hint, StrCat("the contents of '", path_, "'")));
    }
    bytes.resize(hint);
    SHOAL_RETURN_IF_ERROR(object_->ReadAt(0, bytes));
    return bytes;
  }
  for (size_t done = 0;;) {
    if (done == bytes.size()) {
      const size_t size = done > 0 ? 2 * done + 4096 : IsDirectory(path_) ? 1 : hint + 1;
      if (charge != nullptr) {
        SHOAL_RETURN_IF_ERROR(charge->Resize(size, StrCat("the contents of '", path_, "'")));
      }
      bytes.resize(size);
    }
    const ssize_t count = read(descriptor_, bytes.data() + done, bytes.size() - done);
    if (count == 0) {
      bytes.resize(done);
      return bytes;
    }
    if (count < 0 && errno != EINTR) return FileError("read", path_);
    done += std::max<ssize_t>(count, 0);
  }
}

Status File::WriteAt(uint64_t offset, std::string_view bytes) {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = pwrite(descriptor_, bytes.data() + done, bytes.size() - done,
                                 static_cast<off_t>(offset + done));
    if (count < 0 && errno != EINTR) return FileError("write", path_);
    done += std::max<ssize_t>(count, 0);
  }
  return OkStatus();
}

Status File::Append(std::string_view bytes, uint64_t& written) {
  for (written = 0; written < bytes.size();) {
    const ssize_t count = write(descriptor_, bytes.data() + written, bytes.size() - written);
    if (count < 0 && errno != EINTR) return FileError("write", path_);
    written += std::max<ssize_t>(count, 0);
  }
  return OkStatus();
}

Status File::Truncate(uint64_t size) {
  if (ftruncate(descriptor_, static_cast<off_t>(size)) != 0) return FileError("truncate", path_);
  lseek(descriptor_, 0, SEEK_END);
  return OkStatus();
}

Status File::Sync() {
  if (IsObjectPath(path_)) return UploadAs(path_);
  return fsync(descriptor_) == 0 ? OkStatus() : FileError("sync", path_);
}

void File::Lock() {
  while (flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) {
  }
}

File::LockState File::TryLockShared() {
  if (flock(descriptor_, LOCK_SH | LOCK_NB) == 0) return LockState::kTaken;
  return errno == EWOULDBLOCK ? LockState::kHeldByOther : LockState::kUnsupported;
}

void File::Unlock() { flock(descriptor_, LOCK_UN); }

Result<PendingFile> PendingFile::Create(const std::string& path) {
  SHOAL_RETURN_IF_ERROR(CheckFileUse(FileUse::kReplace, path));
  const auto new_name = [&] { return StrCat(path, ".tmp", NewTemporaryId()); };
  if (IsObjectPath(path)) {
    SHOAL_ASSIGN_OR_RETURN(File spool, File::SpoolFor(path));
    return PendingFile(std::move(spool), new_name(), false);
  }
  File nameless(OpenDirectoryOf(DirName(path), O_RDWR | O_TMPFILE), path);
  if (nameless.descriptor_ >= 0 &&
      access(PathOfDescriptor(nameless.descriptor_).c_str(), F_OK) == 0) {
    nameless.Lock();
    return PendingFile(std::move(nameless), new_name(), false);
  }
  constexpr int kMaxAttempts = 8;
  for (int attempt = 1;; ++attempt) {
    std::string temporary = new_name();
    const int descriptor = open(temporary.c_str(), kCreateFlags, 0666);
    if (descriptor < 0) return FileError("create", path);
    File named(descriptor, path);
    named.Lock();
    // Before it had the lock, another process may have taken it for a leftover.
    if (access(temporary.c_str(), F_OK) == 0 || attempt == kMaxAttempts) {
      return PendingFile(std::move(named), std::move(temporary), true);
    }
  }
}

Result<PendingFile> PendingFile::WithContents(const std::string& path, std::string_view contents) {
  SHOAL_ASSIGN_OR_RETURN(PendingFile file, Create(path));
  SHOAL_RETURN_IF_ERROR(file.Append(contents));
  SHOAL_RETURN_IF_ERROR(file.Seal());
  return file;
}

PendingFile::~PendingFile() {
  if (file_.descriptor_ < 0 || !has_name_) return;
  if (IsObjectPath(temporary_path_)) {
    objects::RemoveFile(temporary_path_).IgnoreError();
  } else {
    unlink(temporary_path_.c_str());
  }
}

Status PendingFile::Append(std::string_view bytes) {
  if (buffer_.size() + bytes.size() > kBufferBytes) SHOAL_RETURN_IF_ERROR(Flush());
  if (bytes.size() >= kBufferBytes) return Write(bytes);
  buffer_ += bytes;
  return OkStatus();
}

Status PendingFile::Seek(uint64_t offset) {
  if (offset == size()) return OkStatus();
  SHOAL_RETURN_IF_ERROR(Flush());
  written_ = offset;
  return OkStatus();
}

Status PendingFile::ReadBack(uint64_t offset, std::span<char> bytes) {
  SHOAL_RETURN_IF_ERROR(Flush());
  return file_.ReadAt(offset, bytes.data(), bytes.size());
}

Status PendingFile::Flush() {
  SHOAL_RETURN_IF_ERROR(Write(buffer_));
  buffer_.clear();
  return OkStatus();
}

Status PendingFile::Write(std::string_view bytes) {
  SHOAL_RETURN_IF_ERROR(file_.WriteAt(written_, bytes));
  written_ += bytes.size();
  // The disk works while we do, which leaves little for Seal to wait for.
  unsent_to_disk_ += bytes.size();
  if (unsent_to_disk_ >= kWritebackBytes && !IsObjectPath(file_.path())) {
    sync_file_range(file_.descriptor_, 0, /*nbytes: to the end*/ 0, SYNC_FILE_RANGE_WRITE);
    unsent_to_disk_ = 0;
  }
  return OkStatus();
}

Status PendingFile::Seal() {
  SHOAL_RETURN_IF_ERROR(Flush());
  if (IsObjectPath(file_.path())) return OkStatus();
  SHOAL_RETURN_IF_ERROR(file_.Sync());
  if (!has_name_ && linkat(AT_FDCWD, PathOfDescriptor(file_.descriptor_).c_str(), AT_FDCWD,
                           temporary_path_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    return FileError("create", file_.path());
  }
  has_name_ = true;
  return OkStatus();
}

Result<std::string> PendingFile::Stage() {
  if (!IsObjectPath(file_.path())) return temporary_path_;
  has_name_ = PathExists(file_.path());
  const std::string& path = has_name_ ? temporary_path_ : file_.path();
  SHOAL_RETURN_IF_ERROR(file_.UploadAs(path));
  return path;
}

Status PendingFile::Publish() {
  if (IsObjectPath(file_.path())) return file_.Sync();
  SHOAL_RETURN_IF_ERROR(RenameFile(temporary_path_, file_.path()));
  has_name_ = false;
  file_.Unlock();
  return SyncDirectory(DirName(file_.path()));
}

DirectoryLock::DirectoryLock(const std::string& directory)
    : directory_(!IsObjectPath(directory) && CheckFileUse(FileUse::kRead, directory).ok()
                     ? OpenDirectoryOf(directory, O_RDONLY)
                     : -1,
                 directory) {
  directory_.Lock();
}

// Closing would not release the lock if the process has forked meanwhile.
DirectoryLock::~DirectoryLock() { directory_.Unlock(); }

Result<std::string> ReadWholeFile(const std::string& path) {
  SHOAL_ASSIGN_OR_RETURN(File file, File::OpenForReading(path));
  return file.ReadToEnd();
}

Status ReplaceFile(const std::string& path, std::string_view contents) {
  SHOAL_ASSIGN_OR_RETURN(PendingFile file, PendingFile::WithContents(path, contents));
  return file.Publish();
}

Status LinkOrCopy(const std::string& from, const std::string& to) {
  SHOAL_RETURN_IF_ERROR(CheckFileUse(FileUse::kReplace, from));
  SHOAL_RETURN_IF_ERROR(RemovePath(to));
  if (IsObjectPath(from) && IsObjectPath(to)) return objects::Copy(from, to);
  if (link(from.c_str(), to.c_str()) == 0) return OkStatus();
  SHOAL_ASSIGN_OR_RETURN(const File source, File::OpenForReading(from));
  SHOAL_ASSIGN_OR_RETURN(const uint64_t size, source.Size());
  SHOAL_ASSIGN_OR_RETURN(PendingFile copy, PendingFile::Create(to));
  std::string chunk;
  while (copy.size() < size) {
    chunk.resize(std::min<uint64_t>(kBufferBytes, size - copy.size()));
    SHOAL_RETURN_IF_ERROR(source.ReadAt(copy.size(), chunk.data(), chunk.size()));
    SHOAL_RETURN_IF_ERROR(copy.Append(chunk));
  }
  SHOAL_RETURN_IF_ERROR(copy.Seal());
  return copy.Publish();
}

}  // namespace shoal
