#include "ops/readers/reader.h"

#include <algorithm>
#include <utility>

#include "base/threads.h"
#include "io/file_policy.h"
#include "kernel/data_movement.h"
#include "ops/support/decimal_text.h"
#include "tensor/string_arena.h"

namespace shoal {

// Stands in for a step in a dequeue of the next name.
class ReaderResource::NameFetch final : public KernelContext::Suspender,
                                        public Resumption,
                                        public std::enable_shared_from_this<NameFetch> {
 public:
  NameFetch(std::shared_ptr<ReaderResource> reader, std::shared_ptr<Resumption> read)
      : reader_(std::move(reader)), read_(std::move(read)) {}

  std::shared_ptr<Resumption> Suspend(std::function<void()> cancel) override {
    cancel_ = std::move(cancel);
    return shared_from_this();
  }
  void Finish(Outputs outputs) override {
    reader_->AcceptName(outputs.ok() ? Result<Tensor>(outputs->front()) : outputs.status());
    // Not here, since each of many waiting reads could end within the call that ends the last.
    ScheduleBlocking([reader = reader_] { reader->ServeLine(); });
  }
  bool is_abandoned() const override { return read_->is_abandoned(); }

  // Null unless the dequeue was suspended.
  std::function<void()> TakeCancel() { return std::move(cancel_); }

 private:
  const std::shared_ptr<ReaderResource> reader_;
  const std::shared_ptr<Resumption> read_;
  std::function<void()> cancel_;
};

std::shared_ptr<ReaderResource> ReaderResource::Self() {
  return std::static_pointer_cast<ReaderResource>(shared_from_this());
}

Resource::Facts ReaderResource::Describe() const {
  const auto state = state_.Lock();
  return {{"records", state->progress.records}, {"files", state->progress.files}};
}

void ReaderResource::Reset(Progress progress) {
  std::optional<OpenFile> left;
  const auto state = state_.Lock();
  left.swap(state->file);
  state->progress = progress;
  ++resets_;
}

ReaderResource::Outputs ReaderResource::TakeRecords(OpenFile& file, int64_t count,
                                                    bool as_scalars) const try {
  std::vector<Tensor> pieces;
  for (int64_t left = count; left > 0; left -= pieces.back().size()) {
    const Tensor& run = file.runs[pieces.size()];
    pieces.push_back(run.Rows(0, std::min(left, run.size())));
  }
  const Shape shape = as_scalars ? Shape() : Shape({count});
  std::vector<Tensor> outputs = {
      Tensor(DType::kString, shape),
      pieces.size() == 1 ? pieces[0].Reshaped(shape) : Tensor(DType::kString, shape)};
  if (pieces.size() > 1) {
    JoinPieces(
        std::ssize(pieces), [&](int64_t i) -> const Tensor& { return pieces[i]; }, 1, outputs[1]);
  }
  int64_t position = file.position;
  {
    StringWriter keys(outputs[0]);
    std::string key = file.name;
    for (int64_t i = 0; i < count; ++i, key.resize(file.name.size())) {
      if (!format_.has_one_record()) key.append(1, ':').append(DecimalText(position).view());
      keys.Set(i, key);
      position += format_.Advance(outputs[1].strings()[i]);
    }
  }
  // Nothing fails from here on.
  file.runs.erase(file.runs.begin(), file.runs.begin() + std::ssize(pieces) - 1);
  Tensor& last = file.runs.front();
  last = last.Rows(pieces.back().size(), last.size());
  if (last.size() == 0) file.runs.pop_front();
  file.buffered -= count;
  file.position = position;
  return outputs;
} catch (const std::exception&) {
  return CurrentExceptionStatus();
}

std::optional<ReaderResource::Outputs> ReaderResource::TryToTake(
    State& state, std::optional<int64_t> limit) const {
  if (!state.file) return std::nullopt;
  OpenFile& file = *state.file;
  const int64_t wanted = limit.value_or(1);
  if (file.buffered < wanted && !file.ending) return std::nullopt;
  const auto leave_file = [&] {
    state.file.reset();
    ++state.progress.files;
  };
  if (file.buffered == 0) {
    const Status ending = *std::exchange(file.ending, std::nullopt);
    // A lack of memory is no fault of the file, so the next read tries again.
    if (ending.code() != Code::kResourceExhausted) leave_file();
    return ending.ok() ? std::nullopt : std::optional<Outputs>(ending);
  }
  const int64_t count = std::min(wanted, file.buffered);
  Outputs outputs = TakeRecords(file, count, !limit);
  if (!outputs.ok()) return outputs;
  state.progress.records += count;
  if (format_.has_one_record() || (count < wanted && file.ending->ok())) leave_file();
  return outputs;
}

Status ReaderResource::Read(KernelContext& context, QueueResource& names,
                            std::optional<int64_t> limit) {
  constexpr size_t kWaitingReadBytes = 1024;
  {
    const auto state = state_.Lock();
    const bool is_first = state->line.empty() && !state->is_waiting;
    if (auto outputs = is_first ? TryToTake(*state, limit) : std::nullopt) {
      SHOAL_RETURN_IF_ERROR(outputs->status());
      for (int i = 0; i < 2; ++i) context.SetOutput(i, std::move((**outputs)[i]));
      return OkStatus();
    }
    Request request = {limit, std::static_pointer_cast<QueueResource>(names.shared_from_this()),
                       context.node().scope->files, ++state->last_ticket};
    SHOAL_RETURN_IF_ERROR(request.charge.Add(kWaitingReadBytes, "a read that must wait"));
    Request& waiting = state->line.emplace_back(std::move(request));
    waiting.resumption =
        context.Suspend([self = Self(), ticket = waiting.ticket] { self->Cancel(ticket); });
  }
  ServeLine();
  return OkStatus();
}

void ReaderResource::ServeLine() {
  while (true) {
    auto state = state_.Lock();
    if (state->is_waiting || state->line.empty()) return;
    Request& first = state->line.front();
    const std::shared_ptr<Resumption> read = first.resumption;
    std::optional<Outputs> outputs = first.is_cancelled || read->is_abandoned()
                                         ? Cancelled("the read was cancelled")
                                         : TryToTake(*state, first.limit);
    if (outputs) {
      state->line.pop_front();
      state.lock().unlock();
      read->Finish(*std::move(outputs));
    } else if (state->file) {
      ScheduleBlocking([self = Self(), files = first.files] { self->ReadBlock(files.get()); });
      state->is_waiting = true;
    } else {
      state->is_waiting = true;
      const std::shared_ptr<QueueResource> names = first.names;
      const uint64_t ticket = first.fetch = ++state->last_ticket;
      state.lock().unlock();
      FetchName(*names, ticket, read);
    }
  }
}

void ReaderResource::Cancel(uint64_t ticket) {
  auto state = state_.Lock();
  const auto request = std::ranges::find(state->line, ticket, &Request::ticket);
  if (request == state->line.end()) return;
  if (request->fetch != 0) {
    request->is_cancelled = true;
    const std::function<void()> cancel = std::move(request->cancel_fetch);
    state.lock().unlock();
    if (cancel) cancel();
    return;
  }
  const std::shared_ptr<Resumption> read = request->resumption;
  state->line.erase(request);
  state.lock().unlock();
  read->Finish(Cancelled("the read was cancelled"));
}

void ReaderResource::FetchName(QueueResource& names, uint64_t ticket,
                               std::shared_ptr<Resumption> read) {
  const auto fetch = std::make_shared<NameFetch>(Self(), std::move(read));
  const KernelNode no_node;
  Token name;
  KernelContext context(no_node, {}, {&name, 1}, nullptr, fetch.get());
  const Status status = names.Dequeue(context, QueueResource::Action::kDequeue, 1);
  std::function<void()> cancel = fetch->TakeCancel();
  if (!cancel) return AcceptName(status.ok() ? Result<Tensor>(name.tensor) : status);
  {
    const auto state = state_.Lock();
    if (state->line.empty() || state->line.front().fetch != ticket) return;
    if (Request& first = state->line.front(); !first.is_cancelled) {
      first.cancel_fetch = std::move(cancel);
      return;
    }
  }
  cancel();
}

void ReaderResource::AcceptName(const Result<Tensor>& name) {
  auto state = state_.Lock();
  Request& first = state->line.front();
  state->is_waiting = false;
  first.fetch = 0;
  first.cancel_fetch = nullptr;
  if (name.ok() && name->size() == 1) {
    state->file = {.name = name->scalar<std::string>(), .position = format_.first_position()};
    return;
  }
  const std::shared_ptr<Resumption> read = first.resumption;
  state->line.pop_front();
  state.lock().unlock();
  read->Finish(name.ok()
                   ? InvalidArgument("a reader's queue must hold one name in each element, not ",
                                     name->shape())
                   : name.status());
}

void ReaderResource::ReadBlock(const FilePolicy* files) {
  auto state = state_.Lock();
  if (state->file) {
    const uint64_t resets = resets_;
    const std::string name = state->file->name;
    ReaderFormat::Source source = std::move(state->file->source);
    state.lock().unlock();
    const Result<Tensor> run = [&]() -> Result<Tensor> {
      const ScopedFilePolicy policy(files);
      try {
        if (!source) {
          SHOAL_ASSIGN_OR_RETURN(source,
                                 format_.Open(name, [this, resets] { return resets_ != resets; }));
        }
        return source();
      } catch (const std::exception&) {
        return CurrentExceptionStatus();
      }
    }();
    state.lock().lock();
    if (resets_ == resets) {
      OpenFile& file = *state->file;
      file.source = std::move(source);
      if (run.ok() && run->size() > 0) {
        file.buffered += file.runs.emplace_back(*run).size();
      } else {
        file.ending = run.status();
      }
    }
  }
  state->is_waiting = false;
  state.lock().unlock();
  ServeLine();
}

}  // namespace shoal
