#include "state/step_resource.h"

#include <vector>

#include "base/guarded.h"

namespace shoal {
namespace {

// The resources that AddStepResource has given to one step.
class Roster final : public Resource {
 public:
  static Roster& Of(ResourceStore& store) {
    static const auto& key = *new ResourceKey{"", "roster", ""};
    return static_cast<Roster&>(
        *store.FindOrCreate(key, [] { return std::make_shared<Roster>(); }));
  }

  // Returns the new member's number, and moves those that only the store holds to `unreachable`.
  uint64_t Add(const std::shared_ptr<Resource>& resource,
               std::vector<std::shared_ptr<Resource>>& unreachable) {
    auto state = state_.Lock();
    if (state->members.size() >= state->next_sweep) {
      std::erase_if(state->members, [&](const std::weak_ptr<Resource>& member) {
        if (member.use_count() > 1) return false;
        if (auto held = member.lock()) unreachable.push_back(std::move(held));
        return true;
      });
      // A short list is swept every time, and a long one when it has doubled.
      const size_t left = state->members.size();
      state->next_sweep = left < kShortList ? 0 : 2 * left;
    }
    state->members.push_back(resource);
    return state->added++;
  }

 private:
  static constexpr size_t kShortList = 32;

  struct State {
    std::vector<std::weak_ptr<Resource>> members;
    size_t next_sweep = 0;
    uint64_t added = 0;
  };
  Guarded<State> state_;
};

}  // namespace

Tensor AddStepResource(KernelContext& context, std::string_view kind,
                       const std::shared_ptr<Resource>& resource) {
  ResourceStore& store = context.step_resources();
  std::vector<std::shared_ptr<Resource>> unreachable;
  const uint64_t number = Roster::Of(store).Add(resource, unreachable);
  for (const std::shared_ptr<Resource>& each : unreachable) store.Erase(each->key());
  const ResourceKey key = {"", std::string(kind), StrCat(context.node().name, '_', number)};
  return store.FindOrCreate(key, [&] { return resource; })->MakeHandle();
}

}  // namespace shoal
