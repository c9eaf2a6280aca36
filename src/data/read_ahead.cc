#include "data/read_ahead.h"

#include <algorithm>
#include <deque>

#include "base/guarded.h"
#include "base/threads.h"

namespace shoal::data {

// At most one task of the pool works for it at a time, and only that task touches the input.
class ReadAhead::Producer : public std::enable_shared_from_this<Producer> {
 public:
  Producer(Waker consumer, Dataset::Opener open, const Options& options)
      : consumer_(std::move(consumer)),
        open_(std::move(open)),
        options_(options),
        buffer_(Buffer{.run_size = options.run_size}) {}

  void Connect() {
    context_.emplace([weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->Wake();
    });
    if (options_.starts_at_once) Wake();
  }

  Result<Poll> Take(int64_t most, Run& out) {
    auto buffer = buffer_.Lock();
    buffer->run_size = std::max(buffer->run_size, most);
    Result<Poll> poll = buffer->ended ? Poll::kEnd : Poll::kPending;
    if (!buffer->items.empty()) poll = buffer->Pop(most, out);
    buffer->wanted = IsPending(poll) ? most : 0;
    StartIfUseful(*buffer);
    return poll;
  }

  void Stop() {
    const bool is_idle = [&] {
      auto buffer = buffer_.Lock();
      buffer->is_stopped = true;
      return !buffer->is_running && !buffer->ended;
    }();
    context_->cancellation()->Cancel(Cancelled("its iterator is no longer in use"));
    // The input may hold much, and the caller may be the thread that reads the links.
    if (is_idle) Schedule([self = shared_from_this()] { self->input_.reset(); });
  }

  int64_t size() const { return buffer_.Lock()->size; }
  size_t bytes() const { return buffer_.Lock()->bytes; }

 private:
  struct Buffer {
    Result<Poll> Pop(int64_t most, Run& out) {
      Result<Run>& front = items.front();
      const Status failure = front.status();
      if (failure.ok()) out = front->TakeFront(most);
      size -= failure.ok() ? out.size() : 1;
      bytes -= failure.ok() ? out.bytes() : 0;
      if (!failure.ok() || front->empty()) items.pop_front();
      if (!failure.ok()) return failure;
      return Poll::kReady;
    }
    void Push(Result<Run> item) {
      size += item.ok() ? item->size() : 1;
      bytes += item.ok() ? item->bytes() : 0;
      items.push_back(std::move(item));
    }

    std::deque<Result<Run>> items;
    int64_t size = 0;
    size_t bytes = 0;
    int64_t run_size = 1;
    // How many elements the consumer is waiting for.
    int64_t wanted = 0;
    bool ended = false;
    bool is_running = false;
    // The input has been asked, and has not called the waker since.
    bool waits_for_input = false;
    bool is_stopped = false;
  };

  // How many elements to ask for. After a failure that is none, since its cause may be mended
  // before the next one is asked for.
  int64_t Demand(const Buffer& buffer) const {
    if (buffer.ended || buffer.is_stopped || buffer.bytes >= options_.max_bytes) return 0;
    if (!buffer.items.empty() && !buffer.items.back().ok()) return 0;
    const int64_t room = std::max(options_.capacity - buffer.size, buffer.wanted);
    if (room <= 0) return 0;
    return options_.is_pure ? buffer.run_size : std::min(room, buffer.run_size);
  }

  void StartIfUseful(Buffer& buffer) {
    if (buffer.is_running || buffer.waits_for_input || Demand(buffer) == 0) return;
    ScheduleAlongside([self = shared_from_this()] { self->Work(); });
    buffer.is_running = true;
  }

  void Wake() {
    auto buffer = buffer_.Lock();
    buffer->waits_for_input = false;
    StartIfUseful(*buffer);
  }

  void Work() {
    context_->BeginTurn();
    while (const int64_t most = BeginCall()) {
      if (!Produce(most) || context_->ShouldYield()) break;
    }
    if (auto buffer = buffer_.Lock(); !buffer->is_stopped) {
      buffer->is_running = false;
      return StartIfUseful(*buffer);
    }
    input_.reset();
  }

  int64_t BeginCall() {
    auto buffer = buffer_.Lock();
    const int64_t most = Demand(*buffer);
    // It is set in advance, as the waker may be called before the input has answered.
    buffer->waits_for_input = most != 0;
    return most;
  }

  // False if the input has nothing more for now.
  bool Produce(int64_t most) {
    Run run;
    const Result<Poll> poll = Ask(most, run);
    if (IsPending(poll)) return false;
    if (IsEnd(poll)) input_.reset();
    bool is_awaited = false;
    {
      auto buffer = buffer_.Lock();
      buffer->waits_for_input = false;
      buffer->ended = IsEnd(poll);
      if (!buffer->ended) buffer->Push(poll.ok() ? Result<Run>(std::move(run)) : poll.status());
      is_awaited = std::exchange(buffer->wanted, 0) != 0;
    }
    if (is_awaited) consumer_();
    return true;
  }

  Result<Poll> Ask(int64_t most, Run& run) try {
    if (input_ == nullptr) input_ = open_(*context_);
    return input_->Next(most, run);
  } catch (const std::exception&) {
    return CurrentExceptionStatus();
  }

  const Waker consumer_;
  const Dataset::Opener open_;
  const Options options_;
  Guarded<Buffer> buffer_;
  std::optional<IteratorContext> context_;
  std::unique_ptr<Iterator> input_;
};

ReadAhead::ReadAhead(IteratorContext& context, Dataset::Opener open, const Options& options)
    : producer_(std::make_shared<Producer>(context.waker(), std::move(open), options)) {
  producer_->Connect();
}

ReadAhead::~ReadAhead() {
  try {
    producer_->Stop();
  } catch (const std::exception&) {
    // With no thread to be had, the input goes with the producer.
  }
}

Result<Poll> ReadAhead::Next(int64_t most, Run& out) { return producer_->Take(most, out); }
int64_t ReadAhead::size() const { return producer_->size(); }
size_t ReadAhead::bytes() const { return producer_->bytes(); }

DatasetPtr Prefetched(const DatasetPtr& input, int64_t buffer_size) {
  if (buffer_size < kAutotune) {
    throw Error(InvalidArgument("buffer_size must be >= 0 or AUTOTUNE, not ", buffer_size));
  }
  // A few elements cover a producer's stalls. A longer buffer cannot make up for a slow one, so
  // what programs ask for is bounded too.
  ReadAhead::Options options{.capacity = buffer_size, .max_bytes = size_t{256} << 20};
  if (buffer_size == kAutotune) options = {.capacity = 4};
  // Steps, and the other buffers, need memory too.
  options.max_bytes = std::min(options.max_bytes, MemoryLimit::OfProcess().bytes / 16);
  options.is_pure = input->traits().is_pure;
  Dataset::Traits traits = Dataset::After({input}, input->cardinality());
  traits.is_buffered = true;
  return DatasetOf<ReadAhead>(traits, OpenerOf(input), options);
}

}  // namespace shoal::data
