#include "io/object_reader.h"

#include <algorithm>
#include <cstring>
#include <future>

#include "base/errors.h"
#include "base/threads.h"

namespace shoal {
namespace {

constexpr size_t kBlockBytes = size_t{1} << 20;
constexpr size_t kBlocksKept = 8;
constexpr size_t kChunkBytes = size_t{8} << 20;
constexpr size_t kChunksAhead = 2;
constexpr std::chrono::milliseconds kGiveUpCheckPeriod(100);

class ObjectInput final : public InputStream {
 public:
  ObjectInput(std::shared_ptr<const ObjectReader> object, uint64_t offset, GiveUpCheck gives_up)
      : InputStream(object->path()),
        object_(std::move(object)),
        gives_up_(std::move(gives_up)),
        asked_(offset) {}

  Result<size_t> Read(std::span<char> room) override {
    if (rest_.empty()) SHOAL_RETURN_IF_ERROR(TakeChunk());
    const size_t count = rest_.copy(room.data(), room.size());
    rest_.remove_prefix(count);
    return count;
  }

 private:
  struct Chunk {
    std::shared_ptr<char[]> bytes;
    size_t size = 0;
    std::shared_future<Status> arrival;
  };

  // A reader that wants only a few bytes, as after a seek, causes no more than one block.
  Status TakeChunk() {
    const size_t wanted = current_ == nullptr ? 1 : kChunksAhead;
    while (coming_.size() < wanted && asked_ < object_->info().size) Ask(nullptr);
    if (coming_.empty()) return OkStatus();
    const Chunk next = coming_.front();
    while (next.arrival.wait_for(kGiveUpCheckPeriod) != std::future_status::ready) {
      if (gives_up_ && gives_up_()) return Cancelled("the wait for '", name(), "' was given up");
    }
    SHOAL_RETURN_IF_ERROR(next.arrival.get());
    coming_.pop_front();
    std::shared_ptr<char[]> used = std::exchange(current_, next.bytes);
    rest_ = {current_.get(), next.size};
    if (used != nullptr && asked_ < object_->info().size) Ask(std::move(used));
    return OkStatus();
  }

  // Every buffer has room for a whole chunk, or for all that is left of the object.
  void Ask(std::shared_ptr<char[]> buffer) {
    const size_t most = std::min<uint64_t>(kChunkBytes, object_->info().size - asked_);
    const size_t size =
        current_ == nullptr ? std::min<size_t>(most, kBlockBytes - asked_ % kBlockBytes) : most;
    if (buffer == nullptr) buffer.reset(new char[most]);
    const auto promise = std::make_shared<std::promise<Status>>();
    StartThread("shoal-fetch", [object = object_, offset = asked_, buffer, size, promise] {
      promise->set_value(object->ReadAt(offset, {buffer.get(), size}));
    });
    coming_.push_back({std::move(buffer), size, promise->get_future()});
    asked_ += size;
  }

  const std::shared_ptr<const ObjectReader> object_;
  const GiveUpCheck gives_up_;
  uint64_t asked_;
  std::deque<Chunk> coming_;
  std::shared_ptr<char[]> current_;
  std::string_view rest_;
};

}  // namespace

// One request gives a small object whole, so it is never seen half replaced.
Result<std::shared_ptr<const ObjectReader>> ObjectReader::Open(const std::string& path) {
  const auto object = std::make_shared<ObjectReader>();
  SHOAL_ASSIGN_OR_RETURN(object->store_, ObjectStore::Get());
  const auto start = std::make_shared<std::string>();
  SHOAL_ASSIGN_OR_RETURN(object->info_, object->store_->ReadStart(path, kBlockBytes, *start));
  object->path_ = path;
  object->blocks_.Lock()->emplace_front(0, start);
  return std::shared_ptr<const ObjectReader>(object);
}

bool ObjectReader::IsStillAtPath() const {
  const Result<ObjectStore::Info> now = store_->Stat(path_);
  return now.ok() && now->version == info_.version;
}

Status ObjectReader::ReadAt(uint64_t offset, std::span<char> bytes) const try {
  if (offset > info_.size || bytes.size() > info_.size - offset) {
    return DataLoss("'", path_, "' is cut off before byte ", offset + bytes.size());
  }
  if (bytes.size() > kBlockBytes) return store_->Read(path_, info_.version, offset, bytes);
  while (!bytes.empty()) {
    SHOAL_ASSIGN_OR_RETURN(const Block block, BlockAt(offset - offset % kBlockBytes));
    const size_t count = block->copy(bytes.data(), bytes.size(), offset % kBlockBytes);
    offset += count;
    bytes = bytes.subspan(count);
  }
  return OkStatus();
} catch (const std::exception&) {
  return CurrentExceptionStatus();
}

Result<ObjectReader::Block> ObjectReader::BlockAt(uint64_t start) const {
  {
    const auto blocks = blocks_.Lock();
    for (const auto& [offset, block] : *blocks) {
      if (offset == start) return block;
    }
  }
  const size_t size = std::min<uint64_t>(kBlockBytes, info_.size - start);
  const auto block = std::make_shared<std::string>(size, '\0');
  SHOAL_RETURN_IF_ERROR(store_->Read(path_, info_.version, start, *block));
  const auto blocks = blocks_.Lock();
  blocks->emplace_front(start, block);
  if (blocks->size() > kBlocksKept) blocks->pop_back();
  return Block(block);
}

std::unique_ptr<InputStream> StreamOfObject(std::shared_ptr<const ObjectReader> object,
                                            uint64_t offset, GiveUpCheck gives_up) {
  return std::make_unique<ObjectInput>(std::move(object), offset, std::move(gives_up));
}

}  // namespace shoal
