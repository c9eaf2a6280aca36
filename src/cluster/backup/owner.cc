#include "cluster/backup/owner.h"

#include <deque>

#include "base/errors.h"
#include "base/log.h"
#include "base/threads.h"
#include "cluster/stock_peers.h"
#include "net/timer.h"
#include "state/replica/change_writer.h"

namespace shoal::backup {
namespace {

// How many parts may be on their way. This is all that a slow holder makes anyone keep.
constexpr size_t kWindow = 8;
constexpr std::chrono::milliseconds kPauseAfterLoss(50);
constexpr std::chrono::milliseconds kPauseAfterFailure(2000);

Answer TakeFirst(std::deque<std::future<Answer>>& answers) {
  Answer answer = answers.front().get();
  answers.pop_front();
  return answer;
}

}  // namespace

void Owner::Start() {
  StartThread("shoal-backup", [self = shared_from_this()] { self->Run(); });
  WatchForFreezes();
}

void Owner::WatchForFreezes() {
  if (task_.gate->has_stopped()) return;
  task_.gate->MayBeReplaced();
  RunAfter(std::chrono::nanoseconds(BackupGate::kPeriodNanos), [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->WatchForFreezes();
  });
}

Owner::Owner(const Ring& ring, Task task)
    : job_(ring.job),
      holder_(ring.holders.at(task.name)),
      task_(std::move(task)),
      report_(Report{holder_.task, task_.gate->mode()}),
      reader_(task_.store, /*records=*/true) {}

// The batch that follows finds out what has happened.
void Owner::OnLost(const Connection& lost) {
  if (lost.peer().task == holder_.task) task_.gate->NoteChange();
}

Owner::Report Owner::Describe() const {
  Report report = *report_.Lock();
  report.nanos_behind = task_.gate->NanosBehind();
  return report;
}

void Owner::Run() {
  BackupGate& gate = *task_.gate;
  while (true) {
    Status status;
    try {
      status = ServeConnection();
    } catch (const std::exception&) {
      status = CurrentExceptionStatus();
    }
    const bool had_connection = std::exchange(connection_, nullptr) != nullptr;
    if (gate.has_stopped()) return;
    if (status.code() == Code::kAborted) {
      const Status cause = Unavailable(task_.name, " is stopping: ", status.message());
      Log(LogLevel::kError, cause.message());
      gate.Stop(cause);
      return task_.on_replaced();
    }
    if (status.code() != Code::kUnavailable) {
      status = status.Prefixed(StrCat(task_.name, " cannot keep a backup on ", holder_.task, ": "));
      SetState("failed", status);
      gate.Waive(status);
      gate.Pause(kPauseAfterFailure);
    } else if (is_filled_ && gate.MayBeReplaced()) {
      SetState("waiting", status);
      gate.Pause(kPauseAfterLoss);
    } else if (!had_connection) {
      // Steps have waited for this one attempt, since a holder that lives may know of a successor.
      SetState("unprotected", status);
      gate.Waive(OkStatus());
      gate.Pause(kPauseAfterLoss);
    }
  }
}

Status Owner::ServeConnection() {
  SHOAL_RETURN_IF_ERROR(Connect());
  const Opening opening = {job_, generation_, is_filled_ && task_.gate->MayBeReplaced()};
  const Answer opened = Ask(MessageType::kOpenBackup, opening).get();
  SHOAL_RETURN_IF_ERROR(opened.status);
  generation_ = opened.generation;
  if (is_filled_) {
    reader_.Forget();
    if (report_.Lock()->state != "failed") {
      SetState("copying");
      task_.gate->Waive(OkStatus());
    }
    SHOAL_RETURN_IF_ERROR(SendBatch());
  } else {
    if (opened.has_backup) SHOAL_RETURN_IF_ERROR(Fill(opened.age));
    is_filled_ = true;
    task_.gate->Open();
  }
  // This brings what steps have changed while they did not wait.
  SHOAL_RETURN_IF_ERROR(SendBatch());
  SetState("protected");
  while (task_.gate->AwaitBatch()) SHOAL_RETURN_IF_ERROR(SendBatch());
  return Cancelled("the task has stopped");
}

// A task that starts cannot know whether it has a backup, so it waits for the holder.
Status Owner::Connect() {
  const auto promise = std::make_shared<std::promise<Result<std::shared_ptr<Connection>>>>();
  Peers::Persist persist;
  if (!is_filled_) persist = [](const Status& /*obstacle*/) { return true; };
  auto future = promise->get_future();
  task_.peers->Connect(holder_.task, holder_.address, std::move(persist),
                       [promise](auto connection) { promise->set_value(std::move(connection)); });
  SHOAL_ASSIGN_OR_RETURN(connection_, future.get());
  return IsStock(*connection_) ? FailedPrecondition("that task runs TensorFlow") : OkStatus();
}

Status Owner::Fill(std::chrono::milliseconds age) {
  const int64_t start = NowNanos();
  ChangeWriter writer(task_.store);
  std::deque<std::future<Answer>> answers;
  while (!writer.is_whole()) {
    while (answers.size() < kWindow) answers.push_back(Ask(MessageType::kFetchBackup));
    Answer answer = TakeFirst(answers);
    // The store may hold what kernels have opened for the steps that wait, such as queues.
    answer.changes.drops_others = false;
    if (answer.status.ok()) answer.status = writer.Apply(answer.changes);
    if (answer.status.ok()) continue;
    task_.store->ClearAll();
    return answer.status;
  }
  reader_.SkipToPresent();
  Log(LogLevel::kInfo, task_.name, " has filled itself in ", (NowNanos() - start) / 1'000'000,
      " ms from its backup on ", holder_.task, ", whose last update was ", age.count(), " ms old");
  return OkStatus();
}

Status Owner::SendBatch() {
  std::deque<std::future<Answer>> answers;
  task_.gate->BeginBatch();
  reader_.Begin();
  for (bool has_ended = false; !has_ended;) {
    const Result<StateChanges> part = reader_.Next();
    // A task that stops clears its resources, which must not reach the backup.
    if (task_.gate->has_stopped()) return Cancelled("the task has stopped");
    if (!part.ok()) {
      reader_.Begin();
      continue;
    }
    has_ended = part->ends_batch;
    answers.push_back(Ask(MessageType::kBackUp, *part));
    while (answers.size() > (has_ended ? 0 : kWindow)) {
      SHOAL_RETURN_IF_ERROR(TakeFirst(answers).status);
    }
  }
  task_.gate->ConfirmBatch();
  return OkStatus();
}

template <typename... Values>
std::future<Answer> Owner::Ask(MessageType type, const Values&... values) {
  const auto promise = std::make_shared<std::promise<Answer>>();
  std::future<Answer> future = promise->get_future();
  const auto on_response = [promise](Connection& from, Decoder* response) {
    if (response == nullptr) return promise->set_value({Unavailable(from.cause().message())});
    auto answer = response->Read<Answer>();
    if (response->is_incomplete()) answer = {NoMemoryForResponse(from)};
    promise->set_value(response->ok() ? std::move(answer) : Answer{Internal("it sent nonsense")});
  };
  connection_->Request(type, connection_->NewRequestId(), on_response, values...);
  return future;
}

void Owner::SetState(std::string_view state, const Status& cause) {
  {
    const auto report = report_.Lock();
    report->cause = cause;
    if (std::exchange(report->state, state) == state) return;
  }
  if (state == "failed") {
    Log(LogLevel::kError, cause.message());
  } else if (state == "waiting") {
    Log(LogLevel::kWarning, task_.name, " was frozen, and confirms no update until the holder of ",
        "its backup says that it has not been replaced: ", cause.message());
  } else if (state == "protected") {
    if (std::exchange(was_protected_, true))
      Log(LogLevel::kInfo, task_.name, " is protected again");
  } else {
    Log(LogLevel::kWarning, task_.name, " is unprotected ",
        cause.ok() ? StrCat("while it copies its state to ", holder_.task)
                   : StrCat("until the holder of its backup is back: ", cause.message()));
  }
}

}  // namespace shoal::backup
