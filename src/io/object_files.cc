#include "io/object_files.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/errors.h"
#include "base/log.h"
#include "io/file.h"
#include "io/object_reader.h"

namespace shoal {
namespace {

Result<int64_t> PositionAfterSeek(const std::string& path, int64_t offset,
                                  SeekableFile::Origin origin, int64_t position, int64_t size) {
  using enum SeekableFile::Origin;
  const int64_t base = origin == kStart ? 0 : origin == kEnd ? size : position;
  if (offset < -base || offset > INT64_MAX - base) {
    return InvalidArgument("cannot seek outside '", path, "'");
  }
  return base + offset;
}

class ObjectBeingRead final : public SeekableFile {
 public:
  ObjectBeingRead(std::shared_ptr<const ObjectReader> object, GiveUpCheck gives_up)
      : object_(std::move(object)), gives_up_(std::move(gives_up)) {}

  Result<size_t> Read(std::span<char> room) override {
    if (stream_ == nullptr) stream_ = StreamOfObject(object_, position_, gives_up_);
    SHOAL_ASSIGN_OR_RETURN(const size_t count, stream_->Read(room));
    position_ += static_cast<int64_t>(count);
    return count;
  }
  Status Write(std::string_view /*bytes*/) override {
    return FailedPrecondition("'", object_->path(), "' is not open for writing");
  }
  Result<int64_t> Seek(int64_t offset, Origin origin) override {
    const auto size = static_cast<int64_t>(object_->info().size);
    SHOAL_ASSIGN_OR_RETURN(const int64_t to,
                           PositionAfterSeek(object_->path(), offset, origin, position_, size));
    if (std::exchange(position_, to) != to) stream_ = nullptr;
    return to;
  }
  Status Close() override { return OkStatus(); }

 private:
  const std::shared_ptr<const ObjectReader> object_;
  const GiveUpCheck gives_up_;
  std::unique_ptr<InputStream> stream_;
  int64_t position_ = 0;
};

class ObjectBeingWritten final : public SeekableFile, public OutputStream {
 public:
  explicit ObjectBeingWritten(File spool) : spool_(std::move(spool)) {}
  ~ObjectBeingWritten() override {
    if (const Status status = is_closed_ ? OkStatus() : Flush(); !status.ok()) {
      Log(LogLevel::kError, "a file that was never closed is lost: ", status.message());
    }
  }

  Status StartWith(InputStream& old, bool appends) {
    std::string block(size_t{1} << 20, '\0');
    is_closed_ = true;
    for (size_t count = 1; count > 0;) {
      SHOAL_ASSIGN_OR_RETURN(count, old.Read(block));
      SHOAL_RETURN_IF_ERROR(Write(std::string_view(block).substr(0, count)));
    }
    is_closed_ = has_changed_ = false;
    appends_ = appends;
    if (!appends) position_ = 0;
    return OkStatus();
  }

  Result<size_t> Read(std::span<char> room) override {
    const size_t count = std::clamp<int64_t>(size_ - position_, 0, std::ssize(room));
    SHOAL_RETURN_IF_ERROR(spool_.ReadAt(position_, room.data(), count));
    position_ += static_cast<int64_t>(count);
    return count;
  }
  Status Write(std::string_view bytes) override {
    if (appends_) position_ = size_;
    if (failure_.ok()) failure_ = spool_.WriteAt(position_, bytes);
    position_ += std::ssize(bytes);
    size_ = std::max(size_, position_);
    has_changed_ = true;
    return failure_;
  }
  Result<int64_t> Seek(int64_t offset, Origin origin) override {
    SHOAL_ASSIGN_OR_RETURN(position_,
                           PositionAfterSeek(spool_.path(), offset, origin, position_, size_));
    return position_;
  }
  Status Flush() final {
    SHOAL_RETURN_IF_ERROR(failure_);
    if (has_changed_) SHOAL_RETURN_IF_ERROR(spool_.Sync());
    has_changed_ = false;
    return OkStatus();
  }
  Status Close() override {
    is_closed_ = true;
    return Flush();
  }

 private:
  File spool_;
  int64_t position_ = 0;
  int64_t size_ = 0;
  bool appends_ = false;
  bool has_changed_ = true;
  bool is_closed_ = false;
  Status failure_;
};

}  // namespace

Result<std::unique_ptr<SeekableFile>> OpenSeekableObject(const std::string& path,
                                                         std::string_view mode,
                                                         GiveUpCheck gives_up) {
  std::shared_ptr<const ObjectReader> old;
  if (!mode.starts_with('w')) {
    const auto opened = ObjectReader::Open(path);
    if (opened.ok()) {
      old = *opened;
    } else if (mode.starts_with('r') || opened.status().code() != Code::kNotFound) {
      return opened.status();
    }
  }
  if (mode == "r") return std::make_unique<ObjectBeingRead>(std::move(old), std::move(gives_up));
  SHOAL_ASSIGN_OR_RETURN(File spool, File::SpoolFor(path));
  auto file = std::make_unique<ObjectBeingWritten>(std::move(spool));
  if (old != nullptr) {
    SHOAL_RETURN_IF_ERROR(
        file->StartWith(*StreamOfObject(old, 0, gives_up), mode.starts_with('a')));
  }
  return std::unique_ptr<SeekableFile>(std::move(file));
}

Result<std::unique_ptr<OutputStream>> OpenObjectOutput(const std::string& path) {
  SHOAL_ASSIGN_OR_RETURN(File spool, File::SpoolFor(path));
  return std::make_unique<ObjectBeingWritten>(std::move(spool));
}

}  // namespace shoal
