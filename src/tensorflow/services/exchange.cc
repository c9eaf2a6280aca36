#include "tensorflow/services/exchange.h"

namespace shoal::interop {
namespace {

void Hand(Exchange::Offer offer, const Exchange::OnValue& on_value) {
  on_value(offer.variable != nullptr ? offer.variable->Read(offer.dtype)
                                     : Result<Tensor>(std::move(offer.tensor)));
  if (offer.on_taken) offer.on_taken();
}

}  // namespace

void Exchange::Begin(int64_t step_id, const void* owner, const std::shared_ptr<Step>& step) {
  auto state = state_.Lock();
  state->ended.erase(step_id);
  StepSlots& slots = state->open[step_id];
  slots.owner = owner;
  slots.steps.push_back(step);
}

void Exchange::Put(int64_t step_id, std::string key, Offer offer) {
  OnValue on_value;
  {
    auto state = state_.Lock();
    if (state->ended.contains(step_id)) return;
    auto& slots = state->open[step_id].slots;
    const auto slot = slots.try_emplace(std::move(key)).first;
    std::vector<Taker>& takers = slot->second.takers;
    if (takers.empty()) {
      slot->second.offer = std::move(offer);
      return;
    }
    on_value = std::move(takers.front().on_value);
    takers.erase(takers.begin());
    if (takers.empty()) slots.erase(slot);
  }
  Hand(std::move(offer), on_value);
}

std::optional<Exchange::Ticket> Exchange::Take(int64_t step_id, const std::string& key,
                                               OnValue on_value) {
  Result<Offer> found = Offer();
  if (auto state = state_.Lock(); state->ended.contains(step_id)) {
    found = state->ended[step_id];
  } else {
    auto& slots = state->open[step_id].slots;
    const auto slot = slots.try_emplace(key).first;
    std::optional<Offer>& offer = slot->second.offer;
    if (!offer) {
      slot->second.takers.push_back({state->next_ticket, std::move(on_value)});
      return state->next_ticket++;
    }
    found = *std::move(offer);
    slots.erase(slot);
  }
  if (found.ok()) {
    Hand(*std::move(found), on_value);
  } else {
    on_value(found.status());
  }
  return std::nullopt;
}

void Exchange::Withdraw(int64_t step_id, const std::string& key, Ticket ticket) {
  OnValue dropped;
  auto state = state_.Lock();
  const auto step = state->open.find(step_id);
  if (step == state->open.end()) return;
  auto& slots = step->second.slots;
  const auto slot = slots.find(key);
  if (slot == slots.end()) return;
  std::erase_if(slot->second.takers, [&](Taker& taker) {
    if (taker.ticket == ticket) dropped.swap(taker.on_value);
    return taker.ticket == ticket;
  });
  if (slot->second.takers.empty() && !slot->second.offer) slots.erase(slot);
  if (slots.empty() && step->second.steps.empty()) state->open.erase(step);
}

void Exchange::End(int64_t step_id, const Status& cause) {
  constexpr size_t kRemembered = 4096;
  StepSlots ended;
  {
    auto state = state_.Lock();
    if (auto entry = state->open.extract(step_id)) ended = std::move(entry.mapped());
    if (state->ended.emplace(step_id, cause).second) state->ended_order.push_back(step_id);
    if (state->ended_order.size() > kRemembered) {
      state->ended.erase(state->ended_order.front());
      state->ended_order.pop_front();
    }
  }
  for (const std::weak_ptr<Step>& weak : ended.steps) {
    if (const auto step = weak.lock()) step->Abort(cause);
  }
  for (const auto& [key, slot] : ended.slots) {
    for (const Taker& taker : slot.takers) taker.on_value(cause);
  }
}

void Exchange::EndAllOf(const void* owner, const Status& cause) {
  std::vector<int64_t> owned;
  {
    const auto state = state_.Lock();
    for (const auto& [step_id, slots] : state->open) {
      if (slots.owner == owner) owned.push_back(step_id);
    }
  }
  for (const int64_t step_id : owned) End(step_id, cause);
}

}  // namespace shoal::interop
