#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "base/memory_limit.h"
#include "shoal/status.h"

// Files at resolved paths (see ResolvePath). Every failure names its file. In an object store, what
// is written waits in a local file until all of that is uploaded, and there are no locks.
namespace shoal {

class ObjectReader;

// Tells one state of a file from a later one, as finely as its file system keeps time.
struct FileStamp {
  auto operator<=>(const FileStamp& other) const = default;

  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
  int64_t modified_nanos = 0;
  // No program can set this one back.
  int64_t changed_nanos = 0;
};

class File {
 public:
  static Result<File> OpenForReading(const std::string& path);
  // For appending. Fails with kAlreadyExists if there is one.
  static Result<File> Create(const std::string& path);
  // A nameless local file, which each Sync uploads as the object at `path`.
  static Result<File> SpoolFor(const std::string& path);

  File(File&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)),
        path_(std::move(other.path_)),
        object_(std::move(other.object_)) {}
  File& operator=(File&&) = delete;
  ~File();

  const std::string& path() const { return path_; }
  Result<uint64_t> Size() const;
  Result<FileStamp> Stamp() const;
  // False once its path has been removed or given to another file.
  bool IsStillAtPath() const;

  // Fails with kDataLoss if the file ends too soon. Thread-safe.
  Status ReadAt(uint64_t offset, void* to, size_t size) const;
  // A `charge` is made to cover the bytes as they come, which fails if they pass the memory limit.
  Result<std::string> ReadToEnd(MemoryCharge* charge = nullptr);

  Status WriteAt(uint64_t offset, std::string_view bytes);
  // Adds to the end, wherever another process has left that. `written` counts the bytes that went
  // in, even if this fails.
  Status Append(std::string_view bytes, uint64_t& written);
  Status Truncate(uint64_t size);
  Status Sync();

  enum class LockState : uint8_t { kTaken, kHeldByOther, kUnsupported };
  // Waits for the exclusive lock, if the file system has locks. The file must be open for writing.
  // A lock lasts until Unlock, or until this process and its forked children have closed the file.
  void Lock();
  LockState TryLockShared();
  void Unlock();

 private:
  friend class PendingFile;
  friend class DirectoryLock;
  File(int descriptor, std::string path) : descriptor_(descriptor), path_(std::move(path)) {}
  Status UploadAs(const std::string& path) const;

  int descriptor_;
  std::string path_;
  // Null unless an object is open for reading.
  std::shared_ptr<const ObjectReader> object_;
};

// A file that appears at its path whole or not at all, and leaves nothing behind if it is dropped
// before that. Where the file system allows it has no name until Seal, so that a kill leaves
// nothing behind either. Any that a kill does leave is for RemoveLeftovers.
class PendingFile {
 public:
  static Result<PendingFile> Create(const std::string& path);
  // A sealed one.
  static Result<PendingFile> WithContents(const std::string& path, std::string_view contents);

  PendingFile(PendingFile&& other) noexcept = default;
  ~PendingFile();

  // Where the next bytes go, which is the file's size unless Seek has moved it.
  uint64_t size() const { return written_ + buffer_.size(); }
  Status Seek(uint64_t offset);
  // Only small pieces are buffered.
  Status Append(std::string_view bytes);
  // Fills `bytes` with what has been written from `offset` on.
  Status ReadBack(uint64_t offset, std::span<char> bytes);
  // Puts all the bytes on the disk.
  Status Seal();
  // After Seal: a path that has them, from which the caller may rename it. A store has no cheap
  // rename, so there that is the file's own path unless something is at it.
  Result<std::string> Stage();
  // After Seal: replaces whatever is at the path, durably.
  Status Publish();

 private:
  PendingFile(File file, std::string temporary_path, bool has_name)
      : file_(std::move(file)), temporary_path_(std::move(temporary_path)), has_name_(has_name) {}
  Status Write(std::string_view bytes);
  Status Flush();

  File file_;
  std::string temporary_path_;
  bool has_name_;
  std::string buffer_;
  uint64_t written_ = 0;
  uint64_t unsent_to_disk_ = 0;
};

// Makes writers to one directory take turns, across processes, if its file system has such locks.
class DirectoryLock {
 public:
  explicit DirectoryLock(const std::string& directory);
  ~DirectoryLock();

 private:
  File directory_;
};

Result<std::string> ReadWholeFile(const std::string& path);
// Atomically and durably.
Status ReplaceFile(const std::string& path, std::string_view contents);
// Gives `to` the bytes of `from`: as a hard link or, on a file system without those, as a copy.
Status LinkOrCopy(const std::string& from, const std::string& to);

}  // namespace shoal
