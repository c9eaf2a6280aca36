#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernel/resource.h"

namespace shoal {

// The claims of chiefs on the variables of one container, and their notes. Thread-safe.
class ClaimTable final : public Resource {
 public:
  static constexpr std::string_view kKind = "claims";
  using Note = std::shared_ptr<const Tensor>;

  struct Answer {
    bool is_granted = false;
    // If granted, the note that all the variables had, if they had one in common. Otherwise, that
    // of the session in the way.
    Note note;
  };
  struct NotedVariables {
    Tensor note;
    std::vector<std::string> names;
  };

  // Claims all of `names` or none, and puts `note` on them unless it is null. A claim lasts until
  // `claimant` is dropped.
  Answer Claim(const std::vector<std::string>& names, const std::shared_ptr<Resource>& claimant,
               const Note& note);

  // For a backup, which has the notes and not the claims. With `only_if_changed`, the first is
  // empty if no note has been written since its last call.
  std::optional<std::vector<NotedVariables>> TakeNotes(bool only_if_changed);
  void SetNotes(const std::vector<NotedVariables>& notes);

 private:
  struct Entry {
    std::weak_ptr<Resource> holder;
    Note note;
  };
  struct State {
    std::map<std::string, Entry> entries;
    bool has_changed = true;
  };

  Guarded<State> state_;
};

}  // namespace shoal
