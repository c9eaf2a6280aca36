#include "cluster/master/contacts.h"

namespace shoal {

Status SessionEnded(const Connection& before, const Connection& now) {
  if (before.peer().incarnation != now.peer().incarnation) {
    return Aborted(before.peer().task,
                   " has restarted since this session first used it, and its variables are gone. "
                   "Make a new session, then restore the latest checkpoint.");
  }
  return Aborted("this session lost its connection to ", before.peer().task,
                 ", which has dropped its state. Make a new session.");
}

const std::string& Contacts::AddressOf(int task) const {
  const DeviceName& name = (*tasks_)[task].parts;
  const ClusterSpec& cluster = cluster_.jobs().empty() ? worker_->identity().cluster : cluster_;
  return *cluster.FindAddress(*name.job, *name.task);
}

PlanRegistration::Peer Contacts::Describe(int task, const Connection& connection) const {
  const DeviceName& name = (*tasks_)[task].parts;
  return {*name.job, *name.task, AddressOf(task), connection.peer().incarnation};
}

void Contacts::Reach(const std::vector<int>& tasks, const std::shared_ptr<CallChain>& chain,
                     std::function<void(Result<Connections>)> done) {
  const auto found = std::make_shared<Connections>(tasks.size());
  std::vector<std::string> names;
  names.reserve(tasks.size());
  for (const int task : tasks) names.push_back((*tasks_)[task].name);
  // The callback keeps the chain alive, for whoever knows it only weakly and wants to cancel it.
  const auto barrier = std::make_shared<Barrier>(
      std::move(names), [chain, found, done = std::move(done)](const Status& status) {
        done(status.ok() ? Result<Connections>(std::move(*found)) : status);
      });
  chain->Add(barrier);
  for (size_t i = 0; i < tasks.size(); ++i) {
    ReachOne(
        tasks[i], [=](const Status& obstacle) { return barrier->NoteObstacle(i, obstacle); },
        [=](const Result<std::shared_ptr<Connection>>& connection) {
          if (connection.ok()) (*found)[i] = *connection;
          barrier->Answer(i, connection.status());
        });
  }
  barrier->Seal();
}

void Contacts::ReachOne(int task, Peers::Persist persist, Peers::OnConnected done) {
  std::shared_ptr<Connection> tie;
  {
    const auto ties = ties_.Lock();
    if (const auto found = ties->find(task); found != ties->end()) tie = found->second;
  }
  if (tie != nullptr && !tie->is_lost()) return done(std::move(tie));
  const auto bind = [self = shared_from_this(), task,
                     done = std::move(done)](Result<std::shared_ptr<Connection>> connection) {
    if (!connection.ok()) return done(std::move(connection));
    const std::shared_ptr<Connection> tied =
        self->ties_.Lock()->try_emplace(task, *connection).first->second;
    done(tied == *connection ? std::move(connection) : SessionEnded(*tied, **connection));
  };
  // In a cluster of the session's own, a task answers under another name.
  worker_->peers().Connect(cluster_.jobs().empty() ? (*tasks_)[task].name : "", AddressOf(task),
                           tie == nullptr ? std::move(persist) : nullptr, bind);
}

void Contacts::AskAll(const Connections& tasks, const Ask& ask,
                      const std::shared_ptr<Answers>& answers) {
  for (size_t i = 0; i < tasks.size(); ++i) {
    ask(i, *tasks[i], [answers, i](Connection& from, Decoder* response) {
      Status status = response != nullptr ? response->Read<Status>() : from.loss();
      if (response != nullptr && !response->ok())
        status = Unavailable(from.peer().task, " sent a malformed response");
      answers->Add(i, status);
    });
  }
}

void Contacts::AwaitAll(const Connections& tasks, Answers& answers, CallChain& chain,
                        std::function<void(Status)> done) {
  std::vector<std::string> names;
  names.reserve(tasks.size());
  for (const auto& task : tasks) names.push_back(task->peer().task);
  const auto barrier = std::make_shared<Barrier>(std::move(names), std::move(done));
  chain.Add(barrier);
  answers.Feed(barrier);
}

std::set<int> Contacts::StockTasks() const {
  std::set<int> stock;
  const auto ties = ties_.Lock();
  for (const auto& [task, connection] : *ties) {
    if (IsStock(*connection)) stock.insert(task);
  }
  return stock;
}

Contacts::Connections Contacts::All() const {
  Connections all;
  const auto ties = ties_.Lock();
  for (const auto& [task, connection] : *ties) all.push_back(connection);
  return all;
}

}  // namespace shoal
