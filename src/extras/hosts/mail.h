#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "base/guarded.h"
#include "extras/hosts/message.h"
#include "extras/hosts/site.h"

namespace shoal::hosts::detail {

// Carries the messages of one group, whose hosts it knows by rank. Each host keeps an inbox without
// a limit, and the number of the round that it has reached, on its own task. So a sender waits only
// for the receiver's task and never for its program, and a message outlives its sender.
//
// Each call is a step, and throws what that throws. Thread-safe.
class Mail {
 public:
  Mail(std::shared_ptr<Site> site, const std::string& group, std::vector<Host> hosts, int rank);

  // Returns once the message is in all those inboxes.
  void Send(const std::vector<int>& ranks, const Message& message, const RunOptions& options = {});
  Message Take(const RunOptions& options = {});
  bool HasMessages();

  void PublishRound(int64_t round);
  // 0 before its first.
  int64_t RoundOf(int rank, const RunOptions& options);

  // Whether a step has reached that host. Until one has, steps wait for it to come up; afterwards
  // they fail if it is gone.
  bool HasReached(int rank) const { return state_.Lock()->reached.contains(rank); }

 private:
  struct State {
    std::map<std::vector<int>, Callable> deliveries;
    std::map<int, Callable> round_readers;
    std::set<int> reached;
  };

  Queue InboxOf(int rank) const;
  Output RoundCounterOf(int rank) const;
  Callable Delivery(const std::vector<int>& ranks);
  Callable RoundReader(int rank);

  std::shared_ptr<Site> site_;
  std::string shared_name_;
  std::vector<Host> hosts_;
  // The placeholders of an outgoing message.
  std::vector<Output> outgoing_;
  Callable take_;
  Callable count_;
  Callable publish_;
  Guarded<State> state_;
};

}  // namespace shoal::hosts::detail
