#pragma once

#include <functional>
#include <tuple>
#include <vector>

#include "casters.h"
#include "shoal/run_options.h"

namespace shoal::python {

// What Session.run makes of one combination of fetches and feed keys.
struct StepLayout {
  // Where one leaf of the fetches gets its value: the numbers of its values, among the fetched and
  // then the echoed ones, and for a composite, such as a SparseTensor, what joins them. An
  // operation has neither.
  using Leaf = std::pair<std::vector<int>, std::optional<nb::callable>>;

  std::vector<Output> fetches;
  std::vector<Operation> targets;
  std::vector<Output> feeds;
  // One for each feed key: nothing if the key is one tensor, else what splits its value.
  std::vector<std::optional<nb::callable>> splitters;
  // The feeds that are also fetched, by position; the engine is not asked for those.
  std::vector<int> echoes;
  std::vector<Leaf> leaves;
};

// The hot path of Session.run: from Python's values to tensors, through the engine, and back.
class Step {
 public:
  // Runs without the GIL. Null if there is nothing to run.
  using Engine =
      std::function<std::vector<Tensor>(std::vector<Tensor>, const RunOptions&, RunMetadata*)>;

  Step(StepLayout layout, Engine engine);

  // `fetches` is a structure with the layout's leaves. `values` is None, a tuple or a dict, with a
  // value for each feed key.
  nb::object Run(nb::handle fetches, nb::handle values, const RunOptions& options,
                 RunMetadata* metadata) const;

 private:
  struct Feed {
    std::string name;
    DType dtype;
    PartialShape shape;
  };

  std::vector<Tensor> ConvertFeeds(nb::handle values) const;
  void AddFeed(nb::handle value, std::vector<Tensor>& tensors) const;
  nb::object Pack(nb::handle fetches, const std::vector<nb::object>& values, size_t& next) const;

  StepLayout layout_;
  std::vector<Feed> feeds_;
  Engine engine_;
};

// The leaves of lists, tuples and mappings, in the order of iteration.
nb::list FetchLeaves(nb::handle fetches);
// Equal for two calls of Session.run that can share a Step. `feed_dict` is None or a dict.
nb::tuple StepKey(nb::handle fetches, nb::handle feed_dict);

}  // namespace shoal::python
