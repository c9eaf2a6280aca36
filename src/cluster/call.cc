#include "cluster/call.h"

#include <utility>

#include "base/errors.h"

namespace shoal {

std::string ListSome(const std::vector<std::string>& names) {
  constexpr size_t kShown = 8;
  if (names.size() <= kShown) return StrJoin(names);
  return StrCat(StrJoin(std::span(names).first(kShown)), " and ", names.size() - kShown, " more");
}

Barrier::Barrier(std::vector<std::string> names, std::function<void(Status)> done) {
  auto state = state_.Lock();
  for (std::string& name : names) state->members.push_back({std::move(name)});
  state->missing = names.size() + 1;
  state->done = std::move(done);
}

void Barrier::Answer(size_t index, const Status& status) {
  state_.Lock()->members[index].has_answered = true;
  Count(status);
}

void Barrier::Count(const Status& status) {
  std::function<void(Status)> done;
  if (auto state = state_.Lock(); !status.ok() || --state->missing == 0) done.swap(state->done);
  if (done) done(status);
}

bool Barrier::NoteObstacle(size_t index, const Status& obstacle) {
  auto state = state_.Lock();
  state->members[index].obstacle = obstacle;
  return state->done != nullptr;
}

void Barrier::Cancel(const Status& cause) {
  std::vector<std::string> missing;
  {
    const auto state = state_.Lock();
    for (const Member& member : state->members) {
      if (member.has_answered) continue;
      missing.push_back(member.obstacle.ok()
                            ? member.name
                            : StrCat(member.name, " (", member.obstacle.message(), ")"));
    }
  }
  Count(missing.empty() ? cause
                        : Status(cause.code(), StrCat(cause.message(), " while waiting for ",
                                                      ListSome(missing))));
}

void Answers::Add(size_t index, const Status& status) {
  const std::vector<std::shared_ptr<Barrier>> barriers = [&] {
    auto state = state_.Lock();
    state->so_far.emplace_back(index, status);
    return state->barriers;
  }();
  for (const auto& barrier : barriers) barrier->Answer(index, status);
}

void Answers::Feed(const std::shared_ptr<Barrier>& barrier) {
  const std::vector<std::pair<size_t, Status>> so_far = [&] {
    auto state = state_.Lock();
    std::erase_if(state->barriers, [](const auto& other) { return other->has_ended(); });
    state->barriers.push_back(barrier);
    return state->so_far;
  }();
  for (const auto& [index, status] : so_far) barrier->Answer(index, status);
  barrier->Seal();
}

void CallChain::Add(const std::shared_ptr<Call>& call) {
  std::shared_ptr<Call> previous;  // Goes after the lock.
  const Status cause = [&] {
    auto state = state_.Lock();
    previous = std::exchange(state->current, call);
    return state->cause;
  }();
  if (!cause.ok()) call->Cancel(cause);
}

void CallChain::Cancel(const Status& cause) {
  const std::shared_ptr<Call> current = [&] {
    auto state = state_.Lock();
    if (state->cause.ok()) state->cause = cause;
    return state->current;
  }();
  if (current != nullptr) current->Cancel(cause);
}

}  // namespace shoal
