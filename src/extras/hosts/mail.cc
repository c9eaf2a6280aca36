#include "extras/hosts/mail.h"

#include "shoal/ops.h"

namespace shoal::hosts::detail {

Mail::Mail(std::shared_ptr<Site> site, const std::string& group, std::vector<Host> hosts, int rank)
    : site_(std::move(site)), shared_name_("group/" + group), hosts_(std::move(hosts)) {
  const Graph& graph = site_->graph();
  Session& session = site_->session();
  const OnHost here(graph, site_->self());
  for (const DType dtype : MessageTypes()) outgoing_.push_back(ops::Placeholder(graph, dtype));
  const Queue inbox = InboxOf(rank);
  take_ = session.MakeCallable(inbox.Dequeue("wait_for_hosts"));
  count_ = session.MakeCallable({inbox.Size()});
  const Output round = ops::Placeholder(graph, DType::kInt64, Shape());
  const Operation assign = ops::AddOp("Assign", {RoundCounterOf(rank), round});
  publish_ = session.MakeCallable({}, {round}, {assign});
}

Queue Mail::InboxOf(int rank) const {
  return site_->SharedQueue(hosts_[rank], shared_name_, MessageTypes());
}

Output Mail::RoundCounterOf(int rank) const {
  return site_->SharedScalar(hosts_[rank], shared_name_, DType::kInt64);
}

Callable Mail::Delivery(const std::vector<int>& ranks) {
  auto state = state_.Lock();
  const auto found = state->deliveries.find(ranks);
  if (found != state->deliveries.end()) return found->second;
  std::vector<Operation> enqueues;
  for (const int rank : ranks) {
    const OnHost there(site_->graph(), hosts_[rank]);
    enqueues.push_back(InboxOf(rank).Enqueue({outgoing_.begin(), outgoing_.end()}));
  }
  return state->deliveries[ranks] = site_->session().MakeCallable({}, outgoing_, enqueues);
}

Callable Mail::RoundReader(int rank) {
  auto state = state_.Lock();
  const auto found = state->round_readers.find(rank);
  if (found != state->round_readers.end()) return found->second;
  const OnHost there(site_->graph(), hosts_[rank]);
  return state->round_readers[rank] =
             site_->session().MakeCallable({ops::Identity(RoundCounterOf(rank))});
}

void Mail::Send(const std::vector<int>& ranks, const Message& message, const RunOptions& options) {
  Delivery(ranks).Run(Pack(message), options);
  state_.Lock()->reached.insert(ranks.begin(), ranks.end());
}

Message Mail::Take(const RunOptions& options) { return Unpack(take_.Run({}, options)); }

bool Mail::HasMessages() { return count_.Run()[0].scalar<int32_t>() > 0; }

void Mail::PublishRound(int64_t round) { publish_.Run({Tensor::Scalar(round)}); }

int64_t Mail::RoundOf(int rank, const RunOptions& options) {
  int64_t round = 0;
  try {
    round = RoundReader(rank).Run({}, options)[0].scalar<int64_t>();
  } catch (const Error& error) {
    if (error.code() != Code::kFailedPrecondition) throw;
  }
  state_.Lock()->reached.insert(rank);
  return round;
}

}  // namespace shoal::hosts::detail
