#pragma once

#include <memory>
#include <vector>

#include "cluster/master/master_step.h"

namespace shoal {

// The master's side of a partial run: one step, whose feeds come and fetches go in stages.
// Thread-safe.
class PartialStep final : public Call {
 public:
  using NameOf = std::function<std::string(Endpoint)>;

  // `needs` holds, for each fetch, the positions of the feeds that it depends on.
  PartialStep(StepSignature signature, std::vector<std::vector<size_t>> needs, NameOf name_of);

  // Connects the step, which must call OnFetch and OnEnd.
  void Attach(const std::shared_ptr<MasterStep>& step) { step_ = step; }
  void OnFetch(size_t index, Tensor value);
  void OnEnd(const Status& status);

  // One stage. A stage that is refused changes nothing. The last one waits for the step to end.
  void Continue(const StepSignature& stage, std::vector<Tensor> feeds, Runner runner,
                OnReply on_reply);
  // Whether every feed and fetch has had its stage.
  bool IsUsedUp() const;
  void Cancel(const Status& cause) override;

 private:
  struct Stage {
    std::vector<size_t> fetches;
    bool is_last = false;
    OnReply on_reply;
  };
  struct State {
    std::vector<bool> is_fed;
    std::vector<bool> is_taken;
    std::vector<Tensor> values;
    std::vector<Stage> waiting;
    bool has_ended = false;
    Status status;
  };

  Result<std::vector<size_t>> Admit(const StepSignature& stage, OnReply& on_reply);
  Result<std::vector<size_t>> Claim(const std::vector<Endpoint>& wanted,
                                    const std::vector<Endpoint>& declared,
                                    std::vector<bool>& is_used, std::string_view verb) const;
  void AnswerWaiting();

  const StepSignature signature_;
  const std::vector<std::vector<size_t>> needs_;
  const NameOf name_of_;
  std::weak_ptr<MasterStep> step_;
  Guarded<State> state_;
};

}  // namespace shoal
