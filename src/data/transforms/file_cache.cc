// The file is kCacheMagic and then blocks, each of which is its size (8 bytes), its CRC-32C and
// some variants. A variant is an optional that holds one element, or a list of stacked components.

#include <algorithm>
#include <deque>

#include "base/bytes.h"
#include "data/awaited.h"
#include "data/sources/tensors.h"
#include "data/transforms/cache.h"
#include "io/checksum.h"
#include "io/file.h"
#include "io/file_system.h"
#include "tensor/variant.h"

namespace shoal::data {
namespace {

constexpr std::string_view kCacheMagic = "shoal dataset cache 1\n";
constexpr size_t kCacheBlockBytes = size_t{1} << 20;
constexpr size_t kCacheBlockHeader = sizeof(uint64_t) + sizeof(uint32_t);

struct CacheBlock {
  void Add(const Run& run) {
    const std::vector<Column> columns = run.columns();
    const auto is_stacked = [](const Column& each) {
      return each.form() == Column::Form::kStacked;
    };
    if (std::ranges::all_of(columns, is_stacked)) {
      Variant rows{.kind = Variant::Kind::kList};
      for (const Column& column : columns) rows.items.push_back(column.tensor());
      return PutVariant(bytes, rows, charge);
    }
    for (int64_t i = 0; i < run.size(); ++i) {
      const Element element = run.At(i);
      PutVariant(bytes, {.kind = Variant::Kind::kSome, .items = {element.begin(), element.end()}},
                 charge);
    }
  }

  std::string bytes;
  MemoryCharge charge;
};

// Its methods wait for the disk, and are called by one thread at a time.
class CacheFile {
 public:
  explicit CacheFile(std::string path) : path_(std::move(path)) {}

  // True if there is a cache to read. Otherwise it is ready to be written.
  Result<bool> Open() {
    SHOAL_ASSIGN_OR_RETURN(path_, ResolvePath(path_));
    if (!PathExists(path_)) {
      writer_.emplace(PendingFile::Create(path_).ValueOrThrow());
      SHOAL_RETURN_IF_ERROR(writer_->Append(kCacheMagic));
      return false;
    }
    reader_.emplace(File::OpenForReading(path_).ValueOrThrow());
    SHOAL_ASSIGN_OR_RETURN(size_, reader_->Size());
    if (Read(kCacheMagic.size()).bytes != kCacheMagic) return Damaged();
    return true;
  }

  Result<bool> Write(const CacheBlock& block, bool is_last) {
    std::string header;
    PutFixed<uint64_t>(header, block.bytes.size());
    PutFixed(header, Crc32c(block.bytes));
    if (!block.bytes.empty()) SHOAL_RETURN_IF_ERROR(writer_->Append(header));
    SHOAL_RETURN_IF_ERROR(writer_->Append(block.bytes));
    if (!is_last) return true;
    // An empty block tells the end from a cut.
    SHOAL_RETURN_IF_ERROR(writer_->Append(std::string(kCacheBlockHeader, '\0')));
    SHOAL_RETURN_IF_ERROR(writer_->Seal());
    SHOAL_RETURN_IF_ERROR(writer_->Publish());
    return true;
  }

  // Empty at the end.
  Result<std::deque<Run>> ReadBlock() {
    const CacheBlock header_bytes = Read(kCacheBlockHeader);
    ByteReader header(header_bytes.bytes);
    const CacheBlock block = Read(header.Fixed<uint64_t>());
    if (header.Fixed<uint32_t>() != Crc32c(block.bytes)) return Damaged();
    std::deque<Run> runs;
    for (ByteReader in(block.bytes); in.remaining() != 0;) {
      const Variant value = ReadVariant(in);
      Element items(value.items.begin(), value.items.end());
      if (!in.ok() || !std::ranges::all_of(items, &Tensor::has_value)) return Damaged();
      runs.push_back(value.kind == Variant::Kind::kList ? RunOfRows(items) : Run(std::move(items)));
      if (runs.back().empty()) return Damaged();
    }
    return runs;
  }

 private:
  Status Damaged() const {
    return DataLoss("the cache '", path_,
                    "' is damaged or cut off; remove it to have it made anew");
  }

  CacheBlock Read(uint64_t count) {
    if (count > size_ - offset_) throw Error(Damaged());
    CacheBlock block;
    block.charge.Add(count, "a block of a dataset's cache").ThrowIfError();
    block.bytes.resize(count);
    reader_->ReadAt(std::exchange(offset_, offset_ + count), block.bytes.data(), count)
        .ThrowIfError();
    return block;
  }

  std::string path_;
  std::optional<PendingFile> writer_;
  std::optional<File> reader_;
  uint64_t size_ = 0;
  uint64_t offset_ = 0;
};

class FileCacheIterator final : public Iterator {
 public:
  FileCacheIterator(IteratorContext& context, DatasetPtr input, const std::string& path,
                    std::shared_ptr<const FilePolicy> files)
      : context_(context),
        dataset_(std::move(input)),
        files_(std::move(files)),
        file_(std::make_shared<CacheFile>(path)) {
    task_.StartBlocking(context_, files_, [file = file_] { return file->Open(); });
  }

  Result<Poll> Next(int64_t most, Run& out) override {
    if (task_.is_started()) {
      const std::optional<Result<bool>> done = task_.Take();
      if (!done) return Poll::kPending;
      const DatasetPtr unopened = std::move(dataset_);
      if (!done->ok()) {
        file_ = nullptr;
        return done->status();
      }
      if (unopened != nullptr && !**done) input_ = unopened->Open(context_);
    }
    return input_ != nullptr ? Write(most, out) : Read(most, out);
  }

 private:
  Result<Poll> Write(int64_t most, Run& out) {
    // Elements that a lack of memory has cost must not be missing from later passes too.
    const std::shared_ptr<CacheFile> file = std::move(file_);
    Result<Poll> poll = input_->Next(most, out);
    if (file == nullptr || poll.status().code() == Code::kResourceExhausted) return poll;
    if (IsReady(poll)) block_->Add(out);
    const bool is_last = IsEnd(poll);
    if (is_last || block_->bytes.size() >= kCacheBlockBytes) {
      const auto full = std::exchange(block_, std::make_shared<CacheBlock>());
      task_.StartBlocking(context_, files_, [=] { return file->Write(*full, is_last); });
    }
    if (is_last) return Next(most, out);
    file_ = file;
    return poll;
  }

  Result<Poll> Read(int64_t most, Run& out) {
    while (runs_.empty()) {
      if (file_ == nullptr) return Poll::kEnd;
      if (!reading_.is_started()) StartReading();
      std::optional<Result<std::deque<Run>>> block = reading_.Take();
      if (!block) return Poll::kPending;
      if (!block->ok() || (*block)->empty()) file_ = nullptr;
      SHOAL_ASSIGN_OR_RETURN(runs_, *std::move(block));
      if (file_ != nullptr) StartReading();
    }
    out = runs_.front().TakeFront(most);
    if (runs_.front().empty()) runs_.pop_front();
    return Poll::kReady;
  }

  void StartReading() {
    reading_.StartBlocking(context_, files_, [file = file_] { return file->ReadBlock(); });
  }

  IteratorContext& context_;
  // Null once it is known whether there is a cache.
  DatasetPtr dataset_;
  const std::shared_ptr<const FilePolicy> files_;
  // Null once there is no more to read or write.
  std::shared_ptr<CacheFile> file_;
  // The opening of the file, or a write.
  Awaited<bool> task_;

  // Null unless this pass makes the cache.
  std::unique_ptr<Iterator> input_;
  std::shared_ptr<CacheBlock> block_ = std::make_shared<CacheBlock>();

  Awaited<std::deque<Run>> reading_;
  std::deque<Run> runs_;
};

}  // namespace

DatasetPtr CachedInFile(const DatasetPtr& input, const std::string& prefix,
                        std::shared_ptr<const FilePolicy> files) {
  return DatasetOf<FileCacheIterator>(Dataset::After({input}, input->cardinality()), input,
                                      prefix + ".shoal-cache", std::move(files));
}

}  // namespace shoal::data
