#include "cluster/master/partial_step.h"

#include <algorithm>

namespace shoal {
namespace {

bool All(const std::vector<bool>& flags) {
  return std::find(flags.begin(), flags.end(), false) == flags.end();
}

}  // namespace

PartialStep::PartialStep(StepSignature signature, std::vector<std::vector<size_t>> needs,
                         NameOf name_of)
    : signature_(std::move(signature)),
      needs_(std::move(needs)),
      name_of_(std::move(name_of)),
      state_(State{.is_fed = std::vector<bool>(signature_.feeds.size()),
                   .is_taken = std::vector<bool>(signature_.fetches.size()),
                   .values = std::vector<Tensor>(signature_.fetches.size())}) {}

void PartialStep::OnFetch(size_t index, Tensor value) {
  state_.Lock()->values[index] = std::move(value);
  AnswerWaiting();
}

void PartialStep::OnEnd(const Status& status) {
  {
    auto state = state_.Lock();
    state->has_ended = true;
    state->status = status;
  }
  AnswerWaiting();
}

void PartialStep::Cancel(const Status& cause) {
  if (const auto step = step_.lock()) step->Cancel(cause);
}

void PartialStep::Continue(const StepSignature& stage, std::vector<Tensor> feeds, Runner runner,
                           OnReply on_reply) {
  if (feeds.size() != stage.feeds.size())
    return on_reply({InvalidArgument("each feed needs one value")});
  const Result<std::vector<size_t>> positions = Admit(stage, on_reply);
  if (!positions.ok()) return on_reply({positions.status()});
  if (const auto step = step_.lock()) {
    std::vector<Parcel> parcels;
    for (size_t i = 0; i < feeds.size(); ++i)
      parcels.push_back(step->MakeFeed((*positions)[i], std::move(feeds[i])));
    step->Deliver(std::move(parcels), runner);
  }
  AnswerWaiting();
}

// Returns the positions of the stage's feeds, and takes `on_reply`, unless it fails.
Result<std::vector<size_t>> PartialStep::Admit(const StepSignature& stage, OnReply& on_reply) {
  auto state = state_.Lock();
  std::vector<bool> is_fed = state->is_fed;
  std::vector<bool> is_taken = state->is_taken;
  SHOAL_ASSIGN_OR_RETURN(std::vector<size_t> feeds,
                         Claim(stage.feeds, signature_.feeds, is_fed, "fed"));
  SHOAL_ASSIGN_OR_RETURN(std::vector<size_t> fetches,
                         Claim(stage.fetches, signature_.fetches, is_taken, "fetched"));
  for (const size_t fetch : fetches) {
    for (const size_t feed : needs_[fetch]) {
      if (is_fed[feed]) continue;
      return InvalidArgument("'", name_of_(signature_.fetches[fetch]),
                             "' cannot be fetched before '", name_of_(signature_.feeds[feed]),
                             "' has been fed");
    }
  }
  state->waiting.push_back({std::move(fetches), All(is_fed) && All(is_taken), std::move(on_reply)});
  state->is_fed = std::move(is_fed);
  state->is_taken = std::move(is_taken);
  return feeds;
}

Result<std::vector<size_t>> PartialStep::Claim(const std::vector<Endpoint>& wanted,
                                               const std::vector<Endpoint>& declared,
                                               std::vector<bool>& is_used,
                                               std::string_view verb) const {
  std::vector<size_t> positions;
  for (const Endpoint tensor : wanted) {
    const size_t position = std::find(declared.begin(), declared.end(), tensor) - declared.begin();
    if (position == declared.size()) {
      return InvalidArgument("'", name_of_(tensor), "' cannot be ", verb,
                             ": it was not declared when the partial run was set up");
    }
    if (is_used[position])
      return InvalidArgument("'", name_of_(tensor), "' has already been ", verb,
                             " in this partial run");
    is_used[position] = true;
    positions.push_back(position);
  }
  return positions;
}

bool PartialStep::IsUsedUp() const {
  const auto state = state_.Lock();
  return All(state->is_fed) && All(state->is_taken);
}

void PartialStep::AnswerWaiting() {
  std::vector<std::pair<OnReply, ClientReply>> answers;
  {
    auto state = state_.Lock();
    std::erase_if(state->waiting, [&](Stage& stage) {
      const bool has_values =
          std::all_of(stage.fetches.begin(), stage.fetches.end(),
                      [&](size_t fetch) { return state->values[fetch].has_value(); });
      if (!state->has_ended && (stage.is_last || !has_values)) return false;
      ClientReply reply{state->status};
      for (const size_t fetch : stage.fetches)
        reply.fetches.push_back(std::move(state->values[fetch]));
      answers.emplace_back(std::move(stage.on_reply), std::move(reply));
      return true;
    });
  }
  for (auto& [on_reply, reply] : answers) on_reply(std::move(reply));
}

}  // namespace shoal
