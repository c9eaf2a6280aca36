#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/guarded.h"
#include "link/link.h"

namespace shoal {

// Work under way that ends in one callback. Thread-safe.
class Call {
 public:
  virtual ~Call() = default;
  // Makes the callback come soon, with `cause` unless the work ends by itself first. Hold no lock.
  virtual void Cancel(const Status& cause) = 0;
  // The links between processes on which the result will come.
  virtual std::span<Link* const> links() const { return {}; }
};

// Waits for an answer from each of several tasks. The first failure ends it.
class Barrier final : public Call {
 public:
  Barrier(std::vector<std::string> names, std::function<void(Status)> done);

  // Ends a barrier of nobody. Call it after asking everyone.
  void Seal() { Count(OkStatus()); }
  void Answer(size_t index, const Status& status);
  // Notes why a task has not answered yet. False if nobody waits any longer.
  bool NoteObstacle(size_t index, const Status& obstacle);
  bool has_ended() const { return state_.Lock()->done == nullptr; }
  // The failure names those who have not answered.
  void Cancel(const Status& cause) override;

 private:
  struct Member {
    std::string name;
    Status obstacle;
    bool has_answered = false;
  };
  struct State {
    std::vector<Member> members;
    size_t missing = 0;
    std::function<void(Status)> done;
  };

  void Count(const Status& status);

  Guarded<State> state_;
};

// The answers to one round of requests, for which any number of barriers may wait.
class Answers {
 public:
  void Add(size_t index, const Status& status);
  // Gives `barrier` the answers so far and those to come, and seals it.
  void Feed(const std::shared_ptr<Barrier>& barrier);

 private:
  struct State {
    std::vector<std::pair<size_t, Status>> so_far;
    std::vector<std::shared_ptr<Barrier>> barriers;
  };
  Guarded<State> state_;
};

// Calls that follow one another and are cancelled as one.
class CallChain final : public Call {
 public:
  // Add a call before starting it. It is cancelled at once if the chain has been.
  void Add(const std::shared_ptr<Call>& call);
  void Cancel(const Status& cause) override;

 private:
  struct State {
    // Owned: a call that is itself a chain may have no other owner once its last call has begun.
    std::shared_ptr<Call> current;
    Status cause;
  };
  Guarded<State> state_;
};

// "a, b, c and 7 more".
std::string ListSome(const std::vector<std::string>& names);

}  // namespace shoal
