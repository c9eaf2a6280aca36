#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shoal/graph.h"

// Branches and loops inside a step. Each function that is passed in is called once, to build its
// nodes; those may sit on any task.
namespace shoal {

using Outputs = std::vector<Output>;

// The results of one branch, chosen by a boolean scalar. The other branch's nodes do not run. Both
// must give the same types.
Outputs Cond(const Output& predicate, const std::function<Outputs()>& if_true,
             const std::function<Outputs()>& if_false, std::string_view name = {});
Output Cond(const Output& predicate, const std::function<Output()>& if_true,
            const std::function<Output()>& if_false, std::string_view name = {});

struct CaseBranch {
  Output predicate;
  std::function<Outputs()> build;
};

// The results of the first branch whose predicate holds, or else of `otherwise`. The step fails if
// none holds and `otherwise` is empty, or if several do and `exclusive` is set.
Outputs Case(const std::vector<CaseBranch>& branches, const std::function<Outputs()>& otherwise,
             bool exclusive = false, std::string_view name = {});

struct LoopOptions {
  // How many iterations may be under way at once.
  int parallel_iterations = 10;
  // False stops gradients at the loop's results.
  bool back_prop = true;
  std::string name;
};

struct WhileOptions {
  // One for each variable: what is true of its shape in every iteration. By default, all that is
  // known of its first value.
  std::vector<PartialShape> shape_invariants;
  // Ends the loop after this many iterations, whatever its condition.
  std::optional<Input> maximum_iterations;
  LoopOptions loop;
};

// Replaces the variables by `body` of them for as long as `condition` of them holds, and gives
// their last values.
Outputs WhileLoop(const std::function<Output(const Outputs&)>& condition,
                  const std::function<Outputs(const Outputs&)>& body, const Outputs& initial,
                  const WhileOptions& options = {});

// The next four walk along the first axis of all of `elements` together.

// `function` of each row, stacked. `dtypes` are those of its results; by default, of `elements`.
// With `infer_shape`, the results' static shapes carry over.
Outputs MapFn(const std::function<Outputs(const Outputs& row)>& function, const Outputs& elements,
              std::vector<DType> dtypes = {}, const LoopOptions& options = {},
              bool infer_shape = true);

// Gives the next state. With no initial state, the first row is taken for it.
using FoldFunction = std::function<Outputs(const Outputs& state, const Outputs& row)>;

// The last state, from the first row to the last or the other way.
Outputs Foldl(const FoldFunction& function, const Outputs& elements, const Outputs& initial = {},
              const LoopOptions& options = {});
Outputs Foldr(const FoldFunction& function, const Outputs& elements, const Outputs& initial = {},
              const LoopOptions& options = {});
// The state after each row, stacked.
Outputs Scan(const FoldFunction& function, const Outputs& elements, const Outputs& initial = {},
             bool reverse = false, const LoopOptions& options = {}, bool infer_shape = true);

}  // namespace shoal
