#include "plan/conditions.h"

#include <algorithm>
#include <iterator>
#include <map>

#include "base/function_ref.h"

namespace shoal {
namespace {

// Numbers the sets of outputs that may be dead or late. The empty set is 0.
class ConditionSets {
 public:
  int Fresh() {
    const int number = static_cast<int>(sets_.size());
    return NumberOf({number});
  }

  int Join(int a, int b) {
    if (a == b || a == 0 || b == 0) return std::max(a, b);
    std::vector<int> both;
    std::ranges::set_union(*sets_[a], *sets_[b], std::back_inserter(both));
    // A large set stands for itself, which keeps this quick and only tells more nodes apart.
    constexpr size_t kMaxSize = 64;
    if (both.size() <= kMaxSize) return NumberOf(std::move(both));
    const auto [found, is_new] = large_.try_emplace(std::move(both));
    if (is_new) found->second = Fresh();
    return found->second;
  }

  // By number.
  std::vector<std::vector<int>> All() const {
    std::vector<std::vector<int>> all(sets_.size());
    for (const auto& [set, number] : numbers_) all[number] = set;
    return all;
  }

 private:
  int NumberOf(std::vector<int> set) {
    const auto [found, is_new] = numbers_.try_emplace(std::move(set), sets_.size());
    if (is_new) sets_.push_back(&found->first);
    return found->second;
  }

  std::vector<const std::vector<int>*> sets_ = {nullptr};
  std::map<std::vector<int>, int> numbers_;
  std::map<std::vector<int>, int> large_;
};

// For each node, the most edges that `count` on any path to it.
std::vector<int> LongestPaths(const GraphEditor& graph, std::span<const int> order,
                              FunctionRef<bool(int from, int to)> counts) {
  std::vector<int> lengths(graph.size());
  for (const int id : order) {
    const auto follow = [&](int source) {
      lengths[id] = std::max(lengths[id], lengths[source] + (counts(source, id) ? 1 : 0));
    };
    for (const Endpoint input : graph[id].inputs) follow(input.node);
    for (const int input : graph[id].control_inputs) follow(input);
  }
  return lengths;
}

std::vector<int> NumberConditions(const GraphEditor& graph, std::span<const int> order,
                                  ConditionSets& sets, bool counts_assertions) {
  std::vector<int> conditions(graph.size());
  // By predicate and output, since all switches on one predicate go the same way.
  std::map<std::pair<Endpoint, int>, int> branches;
  const auto condition_of = [&](Endpoint output) {
    const Node& node = graph[output.node];
    if (node.role() != OpRole::kSwitch) return conditions[output.node];
    const auto [branch, is_new] = branches.try_emplace({node.inputs[1], output.index});
    if (is_new) branch->second = sets.Fresh();
    return sets.Join(conditions[output.node], branch->second);
  };
  // By name, since all of a loop's constants are there in each of its iterations.
  std::map<std::string, int> loops;
  for (const int id : order) {
    const Node& node = graph[id];
    int& own = conditions[id];
    const OpRole role = node.role();
    if (role == OpRole::kEnter && node.attrs["is_constant"].AsBool()) {
      const auto [loop, is_new] = loops.try_emplace(node.attrs["frame_name"].AsString());
      if (is_new) loop->second = sets.Fresh();
      own = loop->second;
    } else if (role == OpRole::kMerge || role == OpRole::kEnter || role == OpRole::kExit ||
               role == OpRole::kControlTrigger || role == OpRole::kRecv ||
               node.op->moves_elements || (counts_assertions && graph.Is(id, "Assert"))) {
      own = sets.Fresh();
    }
    if (role == OpRole::kMerge) continue;
    for (const Endpoint input : node.inputs) own = sets.Join(own, condition_of(input));
    for (const int input : node.control_inputs) own = sets.Join(own, conditions[input]);
  }
  return conditions;
}

}  // namespace

std::vector<int> ConditionsOf(const GraphEditor& graph, std::span<const int> order) {
  ConditionSets sets;
  return NumberConditions(graph, order, sets, /*counts_assertions=*/false);
}

Precedence::Precedence(const GraphEditor& graph) : graph_(graph) {
  const std::vector<int> order = graph.Order();
  ConditionSets sets;
  conditions_ = NumberConditions(graph, order, sets, /*counts_assertions=*/true);
  sets_ = sets.All();
  depths_ = DepthsOf(graph, order);
  crossings_ = CrossingsOf(graph, order);
}

bool Precedence::Implies(int id, int other) const {
  return std::max(id, other) < std::ssize(conditions_) &&
         std::ranges::includes(sets_[conditions_[id]], sets_[conditions_[other]]);
}

// A Switch has a condition for each output, besides its own. An input that is read when its
// consumer runs would be read too soon.
bool Precedence::IsEarly(Endpoint input, int id) const {
  const int source = input.node;
  if (!Implies(id, source)) return false;
  const int crossings = crossings_[source] + (graph_[source].task != graph_[id].task ? 1 : 0);
  return graph_[source].role() != OpRole::kSwitch && !graph_.IsRefVariable(input) &&
         depths_[source] < depths_[id] && crossings <= crossings_[id];
}

std::vector<int> DepthsOf(const GraphEditor& graph, std::span<const int> order) {
  return LongestPaths(graph, order, [](int /*from*/, int /*to*/) { return true; });
}

std::vector<int> CrossingsOf(const GraphEditor& graph, std::span<const int> order) {
  return LongestPaths(graph, order,
                      [&](int from, int to) { return graph[from].task != graph[to].task; });
}

}  // namespace shoal
