#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "base/function_ref.h"
#include "extras/hosts/mail.h"

namespace shoal::hosts::detail {

class Round;

// What a host keeps of one group from call to call. Each call is a numbered round.
class Meeting {
 public:
  // `hosts` are sorted, and include the site's own.
  Meeting(std::shared_ptr<Site> site, std::string name, std::vector<Host> hosts);

  Site& site() const { return *site_; }
  const std::string& name() const { return name_; }
  const std::vector<Host>& hosts() const { return hosts_; }
  int size() const { return static_cast<int>(hosts_.size()); }
  int rank() const { return rank_; }
  // Throws Error(kInvalidArgument) for a stranger.
  int RankOf(const Host& host) const;

  // Runs the next round. `call` is its description, on which all hosts must agree. An Error from
  // `play` breaks the group: the other hosts are told, and it is thrown with the missing ones
  // named.
  void Hold(const std::string& call, const Deadline& deadline, const InterruptCheck& interrupted,
            FunctionRef<void(Round&)> play);

  bool is_broken() const { return !breakage_.Lock()->cause.ok(); }
  std::vector<Host> missing() const;

 private:
  friend class Round;
  struct Breakage {
    Status cause;
    std::vector<int64_t> missing;
  };

  std::optional<int> Find(const Host& host) const;
  // Keeps a message until its round asks for it.
  void File(Message message);
  void FileWaitingMessages();

  std::shared_ptr<Site> site_;
  std::string name_;
  std::vector<Host> hosts_;
  int rank_;
  // Equal on hosts whose lists of hosts are.
  uint64_t digest_;
  Mail mail_;
  Guarded<Breakage> breakage_;

  // The rest belongs to the thread that holds this.
  std::mutex in_use_;
  int64_t round_ = 0;
  bool all_came_up_ = false;
  // By round, step and sender.
  std::map<std::tuple<int64_t, int64_t, int>, Message> parts_;
  // Why each host that is gone is thought to be.
  std::map<int, std::string> losses_;
  // That of the earliest round.
  std::optional<Message> alarm_;
};

// One host's view of one call. Its steps are numbered alike on all hosts.
class Round {
 public:
  // The steps of the roll call come first.
  static constexpr int64_t kFirstFreeStep = 2;

  // Reports to `waiter`, or on that host waits for all the others' reports.
  void Join(int waiter);
  // Returns once all hosts have begun the round.
  void CallTheRoll();

  // Gets in touch with a host that cannot finish the round before this one goes on. The loss of a
  // host that has been reached is noticed at once.
  void Reach(int rank);
  // A receiver that is gone is no failure here: it may have taken the message, finished and left.
  // Whoever needs something from it finds out.
  void Send(const std::vector<int>& ranks, int64_t step, const Tensor& value = {});
  // One message from each, in the same order.
  std::vector<Message> Receive(const std::vector<int>& ranks, int64_t step);

  std::vector<int> others() const;

 private:
  friend class Meeting;
  Round(Meeting& meeting, const std::string& call, const Deadline& deadline,
        const InterruptCheck& interrupted);

  RunOptions Options();
  void Deliver(const std::vector<int>& ranks, const Message& message);
  bool TryToDeliver(const std::vector<int>& ranks, const Message& message);
  bool MakeFirstContact(int rank);
  void CollectReports();
  bool HasPartFrom(int rank) const;
  bool HasAlarm() const;
  void CheckForAlarm() const;

  // In failure.cc. Finds out who is missing, and tells the others.
  Meeting::Breakage Explain(const Status& failure);
  Meeting::Breakage BreakageOfAlarm() const;
  void RaiseAlarm(const Meeting::Breakage& breakage, const std::vector<int>& ranks);

  Meeting& meeting_;
  const std::string& call_;
  const Deadline& deadline_;
  const InterruptCheck& interrupted_;
  bool was_interrupted_ = false;
  bool all_have_arrived_ = false;
  // What it is waiting for: a message of that step from those hosts, or to reach them.
  int64_t step_ = 0;
  std::set<int> awaited_;
  // Those whose absence would be a reason for a failure.
  std::vector<int> suspects_;
};

}  // namespace shoal::hosts::detail
