#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "state/growing/shared_contents.h"
#include "state/replica/state_changes.h"
#include "state/variable_delta.h"

namespace shoal {

// Reads what changes in a store's variables, growing tables, mutable look-up tables and chiefs'
// notes, in batches, while steps go on. A store may have one reader that records. Not thread-safe.
class ChangeReader {
 public:
  // Unless it `records`, every batch holds everything.
  ChangeReader(std::shared_ptr<const ResourceStore> store, bool records)
      : store_(std::move(store)), records_(records) {}

  // Starts a batch, which holds all changes that were complete by now. It holds everything unless
  // the last one was read to its end.
  void Begin();
  // Fails if a variable is cleared or reshaped under it; the next batch then holds everything.
  // Throws Error(kResourceExhausted).
  Result<StateChanges> Next();
  // The next batch is to hold everything, or only what changes from now on.
  void Forget() { is_in_step_ = false; }
  void SkipToPresent();

 private:
  struct Part {
    StateChanges changes;
    size_t bytes = 0;
  };
  // Adds a little to the part, and says whether it has more.
  using Source = std::function<Result<bool>(Part&)>;

  void AddVariables(const std::vector<VariableToSave>& variables);
  void AddTable(const ResourceKey& key, const std::shared_ptr<SharedContents>& table);
  void AddLookupTable(LookupTable& table);
  std::vector<VariableToSave> ListResources();

  const std::shared_ptr<const ResourceStore> store_;
  const bool records_;
  bool is_in_step_ = false;
  ChangeCursor cursor_ = {.reader = "backup"};
  // The resources that have values, and how many slots each growing table among them has.
  std::vector<ResourceKey> kept_;
  std::map<ResourceKey, size_t> slot_counts_;

  // The batch under way.
  std::vector<std::shared_ptr<Resource>> resources_;
  std::deque<Source> sources_;
  StateChanges ending_;
};

}  // namespace shoal
