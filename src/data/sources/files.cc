#include "data/sources/files.h"

#include <algorithm>
#include <deque>

#include "base/guarded.h"
#include "base/threads.h"

namespace shoal::data {
namespace {

// The allowance grows with what has been taken, so that many files read side by side stay small.
constexpr size_t kFirstReadAheadBytes = size_t{64} << 10;
constexpr size_t kMostReadAheadBytes = size_t{1} << 20;
// What a failure counts as, so that only so many wait.
constexpr size_t kFailureBytes = size_t{4} << 10;

class FileItems final : public FileElements {
 public:
  FileItems(std::unique_ptr<BlockReader> reader, std::string_view unit)
      : reader_(std::move(reader)),
        file_(std::make_shared<SourceFile>(SourceFile{reader_->name(), unit})) {}

  Status Read(std::vector<Result<Run>>& entries) override {
    const Origin first{file_, reader_->count() + 1};
    SHOAL_ASSIGN_OR_RETURN(Tensor items, reader_->NextRun());
    const int64_t count = items.size();
    if (count > 0) entries.emplace_back(Run({Column::Stacked(std::move(items))}, count, first));
    return OkStatus();
  }

 private:
  const std::unique_ptr<BlockReader> reader_;
  const std::shared_ptr<const SourceFile> file_;
};

// What an iterator shares with the task that reads for it, which may outlive it.
class FileFeed : public std::enable_shared_from_this<FileFeed> {
 public:
  FileFeed(std::shared_ptr<const FileSet> files, Waker waker)
      : files_(std::move(files)), waker_(std::move(waker)) {}

  Result<Poll> Take(Run& out) {
    auto state = state_.Lock();
    if (!state->is_reading && !state->has_ended &&
        state->bytes - (state->entries.empty() ? 0 : BytesOf(state->entries.front())) <=
            state->allowance / 2) {
      ScheduleBlocking([self = shared_from_this()] { self->ReadAhead(); });
      state->is_reading = true;
    }
    state->is_awaited = state->entries.empty();
    if (state->entries.empty()) return state->has_ended ? Poll::kEnd : Poll::kPending;
    Result<Run> entry = std::move(state->entries.front());
    state->entries.pop_front();
    state->bytes -= BytesOf(entry);
    state->allowance = std::min(kMostReadAheadBytes, state->allowance + BytesOf(entry));
    SHOAL_ASSIGN_OR_RETURN(out, std::move(entry));
    return Poll::kReady;
  }

  void Abandon() { state_.Lock()->is_abandoned = true; }

 private:
  struct State {
    std::deque<Result<Run>> entries;
    size_t bytes = 0;
    size_t allowance = kFirstReadAheadBytes;
    bool is_reading = false;
    bool is_awaited = false;
    bool is_abandoned = false;
    bool has_ended = false;
  };

  static size_t BytesOf(const Result<Run>& entry) {
    return entry.ok() ? entry->bytes() : kFailureBytes;
  }

  void ReadAhead() {
    const ScopedFilePolicy policy(files_->policy.get());
    std::vector<Result<Run>> entries;
    for (bool goes_on = true; goes_on; entries.clear()) {
      const bool has_ended = index_ == files_->paths.size();
      const Status status = has_ended ? OkStatus() : ReadFromFile(entries);
      if (!has_ended && (!status.ok() || entries.empty())) {
        file_ = nullptr;
        ++index_;
      }
      if (!status.ok()) entries.emplace_back(status);
      bool wakes = false;
      {
        auto state = state_.Lock();
        for (Result<Run>& entry : entries) {
          state->bytes += BytesOf(entry);
          state->entries.push_back(std::move(entry));
        }
        state->has_ended = has_ended;
        wakes = (has_ended || !entries.empty()) && std::exchange(state->is_awaited, false);
        goes_on = state->is_reading =
            !has_ended && !state->is_abandoned && state->bytes < state->allowance;
      }
      if (wakes) waker_();
    }
  }

  Status ReadFromFile(std::vector<Result<Run>>& entries) try {
    if (file_ == nullptr) {
      const auto gives_up = [this] { return state_.Lock()->is_abandoned; };
      SHOAL_ASSIGN_OR_RETURN(auto input,
                             OpenInputStream(files_->paths[index_], files_->compression, gives_up));
      SHOAL_ASSIGN_OR_RETURN(file_, files_->open(index_, std::move(input)));
    }
    return file_->Read(entries);
  } catch (const std::exception&) {
    return CurrentExceptionStatus();
  }

  const std::shared_ptr<const FileSet> files_;
  const Waker waker_;
  Guarded<State> state_;
  // These two belong to the task that is reading.
  size_t index_ = 0;
  std::unique_ptr<FileElements> file_;
};

class FileIterator final : public Iterator {
 public:
  FileIterator(IteratorContext& context, std::shared_ptr<const FileSet> files)
      : feed_(std::make_shared<FileFeed>(std::move(files), context.waker())) {}
  ~FileIterator() override { feed_->Abandon(); }

  Result<Poll> Next(int64_t most, Run& out) override {
    if (rest_.empty()) {
      if (Result<Poll> poll = feed_->Take(rest_); !IsReady(poll)) return poll;
    }
    out = rest_.TakeFront(most);
    return Poll::kReady;
  }

 private:
  const std::shared_ptr<FileFeed> feed_;
  Run rest_;
};

}  // namespace

std::unique_ptr<FileElements> ItemsOf(std::unique_ptr<BlockReader> reader, std::string_view unit) {
  return std::make_unique<FileItems>(std::move(reader), unit);
}

DatasetPtr FromFiles(FileSet files) {
  return DatasetOf<FileIterator>({}, std::make_shared<const FileSet>(std::move(files)));
}

}  // namespace shoal::data
