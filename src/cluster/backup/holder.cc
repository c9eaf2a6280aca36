#include "cluster/backup/holder.h"

#include <algorithm>

#include "base/buffer_pool.h"
#include "base/errors.h"
#include "base/memory_limit.h"
#include "base/threads.h"

namespace shoal::backup {
namespace {

// How long a holder that starts gives an owner's successor to call before the owner itself.
constexpr int64_t kSuccessorsLeadNanos = 1'000'000'000;

Status Superseded() { return Aborted("another process has taken its place"); }

// The clock keeps generations in order when the holder restarts and forgets them.
uint64_t GenerationAfter(uint64_t last) {
  return std::max<uint64_t>(last + 1, std::chrono::system_clock::now().time_since_epoch().count());
}

}  // namespace

std::shared_ptr<Holder> Holder::Start(const Ring& ring, const std::string& task) {
  auto holder = std::make_shared<Holder>();
  holder->job_ = ring.job;
  holder->start_nanos_ = NowNanos();
  for (const auto& [owner, member] : ring.holders) {
    if (member.task == task) holder->backups_[owner];
  }
  StartThread("shoal-holder", [holder] { holder->Serve(); });
  return holder;
}

void Holder::OnRequest(Connection& from, MessageType type, Decoder& message) {
  Request request = {from.shared_from_this(), type, message.Read<uint64_t>()};
  if (type == MessageType::kOpenBackup) message(request.opening);
  if (type == MessageType::kBackUp) message(request.changes);
  if (!message.ok()) return;
  request.is_incomplete = message.is_incomplete();
  if (const auto inbox = inbox_.Lock(); !inbox->has_stopped) {
    inbox->requests.push_back(std::move(request));
  }
  arrived_.notify_one();
}

std::map<std::string, size_t> Holder::Bytes() const {
  std::map<std::string, size_t> sizes;
  for (const auto& [owner, backup] : backups_) {
    size_t& bytes = sizes[owner];
    for (const auto& resource : backup.store->List()) bytes += resource->bytes();
  }
  return sizes;
}

void Holder::Stop() {
  inbox_.Lock()->has_stopped = true;
  arrived_.notify_one();
}

void Holder::Serve() {
  while (true) {
    auto inbox = inbox_.Lock();
    arrived_.wait(inbox.lock(), [&] { return inbox->has_stopped || !inbox->requests.empty(); });
    if (inbox->has_stopped) break;
    Request request = std::move(inbox->requests.front());
    inbox->requests.pop_front();
    inbox.lock().unlock();
    const Answer answer = Handle(request);
    request.changes = {};
    request.from->Respond(request.id, answer);
  }
  const std::deque<Request> unanswered = std::move(inbox_.Lock()->requests);
  for (auto& [owner, backup] : backups_) Drop(backup);
}

Answer Holder::Handle(const Request& request) try {
  const auto found = backups_.find(request.from->peer().task);
  const bool is_opening = request.type == MessageType::kOpenBackup;
  if (found == backups_.end() || (is_opening && request.opening.job != job_)) {
    return {FailedPrecondition("it belongs to another job, whose ps are at ", job_,
                               "; give every ps the same cluster spec")};
  }
  Backup& backup = found->second;
  if (is_opening) return Open(backup, request);
  if (backup.connection.lock() != request.from) {
    if (backup.incarnation != request.from->peer().incarnation) return {Superseded()};
    return {Unavailable("the backup is not open on this connection")};
  }
  return request.type == MessageType::kBackUp ? Answer{Apply(backup, request)} : Fetch(backup);
} catch (const std::exception&) {
  return {CurrentExceptionStatus()};
}

Answer Holder::Open(Backup& backup, const Request& request) const {
  const uint64_t incarnation = request.from->peer().incarnation;
  if (incarnation != backup.incarnation) {
    const uint64_t claimed = request.opening.generation;
    if (claimed != 0 && claimed <= backup.generation) return {Superseded()};
    if (request.opening.may_be_replaced && NowNanos() - start_nanos_ < kSuccessorsLeadNanos) {
      return {Unavailable("it has only just started")};
    }
    backup.generation = claimed != 0 ? claimed : GenerationAfter(backup.generation);
    backup.incarnation = incarnation;
    if (const auto old = backup.connection.lock()) old->Close(Unavailable("it has been replaced"));
  }
  backup.connection = request.from;
  backup.reader.reset();
  if (!backup.writer->is_whole()) Drop(backup);
  backup.writer->DropUnfinished();
  return {.generation = backup.generation,
          .has_backup = backup.writer->is_whole(),
          .age = std::chrono::milliseconds((NowNanos() - backup.last_batch_nanos) / 1'000'000)};
}

// The owner asks ahead, so it gets empty answers after the last part.
Answer Holder::Fetch(Backup& backup) {
  if (backup.reader == nullptr) {
    backup.reader = std::make_unique<ChangeReader>(backup.store, /*records=*/false);
    backup.reader->Begin();
  }
  Result<StateChanges> part = backup.reader->Next();
  return part.ok() ? Answer{.changes = *std::move(part)} : Answer{part.status()};
}

Status Holder::Apply(Backup& backup, const Request& request) {
  const Status status = request.is_incomplete
                            ? ResourceExhausted("out of memory; ", DescribeMemory())
                            : backup.writer->Apply(request.changes);
  if (request.changes.ends_batch) backup.last_batch_nanos = NowNanos();
  if (status.ok()) return status;
  // The parts that are already on their way must not pass for a whole backup.
  backup.connection.reset();
  Drop(backup);
  return status;
}

void Holder::Drop(Backup& backup) {
  backup.reader.reset();
  backup.writer = std::make_unique<ChangeWriter>(backup.store);
  backup.store->ClearAll();
}

}  // namespace shoal::backup
