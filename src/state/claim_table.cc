#include "state/claim_table.h"

#include <utility>

#include "tensor/storage.h"

namespace shoal {

ClaimTable::Answer ClaimTable::Claim(const std::vector<std::string>& names,
                                     const std::shared_ptr<Resource>& claimant, const Note& note) {
  const auto state = state_.Lock();
  std::vector<Entry*> wanted;
  for (const std::string& name : names) {
    Entry* entry = wanted.emplace_back(&state->entries[name]);
    const std::shared_ptr<Resource> holder = entry->holder.lock();
    if (holder != nullptr && holder != claimant && !holder->dropped()) return {false, entry->note};
  }
  Note common = wanted.empty() ? nullptr : wanted.front()->note;
  for (const Entry* entry : wanted) {
    if (entry->note != common) common = nullptr;
  }
  for (Entry* entry : wanted) {
    entry->holder = claimant;
    if (note != nullptr) entry->note = note;
  }
  if (note != nullptr) state->has_changed = true;
  return {true, common};
}

std::optional<std::vector<ClaimTable::NotedVariables>> ClaimTable::TakeNotes(bool only_if_changed) {
  const auto state = state_.Lock();
  if (!std::exchange(state->has_changed, false) && only_if_changed) return std::nullopt;
  std::map<Note, std::vector<std::string>> names;
  for (const auto& [name, entry] : state->entries) {
    if (entry.note != nullptr) names[entry.note].push_back(name);
  }
  std::vector<NotedVariables> notes;
  notes.reserve(names.size());
  for (auto& [note, noted] : names) notes.push_back({*note, std::move(noted)});
  return notes;
}

void ClaimTable::SetNotes(const std::vector<NotedVariables>& notes) {
  const auto state = state_.Lock();
  for (auto& [name, entry] : state->entries) entry.note = nullptr;
  for (const auto& [text, names] : notes) {
    const auto note = std::make_shared<const Tensor>(KeepInput(text));
    for (const std::string& name : names) state->entries[name].note = note;
  }
}

}  // namespace shoal
