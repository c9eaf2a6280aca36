#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "base/guarded.h"
#include "kernel/kernel.h"
#include "kernel/resource.h"
#include "state/gradient_sum.h"

namespace shoal {

// Gathers the gradients of one step from many workers, and drops those of earlier steps. Takes wait
// in line, holding no thread, and one that is cancelled loses nothing. Thread-safe.
class GradientAccumulator final : public Resource {
 public:
  static constexpr std::string_view kKind = "accumulator";

  struct Spec {
    DType dtype = DType::kInvalid;
    // Of the dense gradient, even if it arrives in rows.
    PartialShape shape;
    bool is_sparse = false;
    bool takes_mean = true;
    // Whether the ids are keys of a growing table, and not numbers of rows.
    bool takes_any_key = false;
  };

  explicit GradientAccumulator(Spec spec)
      : spec_(std::move(spec)), state_(State{GradientSum(spec_.is_sparse)}) {}

  const Spec& spec() const { return spec_; }
  int64_t count() const { return state_.Lock()->sum.count(); }
  void set_step(int64_t step) { state_.Lock()->step = step; }
  Facts Describe() const override {
    const auto state = state_.Lock();
    return {{"gradients", state->sum.count()}, {"step", state->step}};
  }
  size_t bytes() const override { return state_.Lock()->sum.bytes(); }

  // Fails unless a dense gradient could have `shape`. A sparse accumulator's own shape says nothing
  // of any further axes.
  Status CheckDenseShape(const PartialShape& shape) const;
  // The gradient must have the spec's type and, if sparse, a row for each id.
  Status Apply(int64_t local_step, GradientValue gradient);
  // The rest of a kernel: once it holds `required` gradients, outputs the mean or the sum of all
  // that it holds, and moves on to the next step. A sparse result is ids, rows and the dense shape.
  Status Take(KernelContext& context, int64_t required);

 private:
  struct Taker {
    int64_t required = 0;
    uint64_t ticket = 0;
    std::shared_ptr<Resumption> resumption;
    // Set when its turn has come.
    std::optional<GradientSum> sum;
  };
  using Line = std::list<Taker>;

  struct State {
    GradientSum sum;
    int64_t step = 0;
    bool cleared = false;
    uint64_t last_ticket = 0;
    Line takers;
  };

  void Clear() override;
  void Cancel(uint64_t ticket);
  Status CheckShape(const GradientValue& gradient) const;
  Status Destroyed() const;
  GradientSum EndStep(State& state) const;
  // Adds the first taker to `ended`, with its sum, if there are enough gradients for it.
  void ServeFirst(State& state, Line& ended) const;

  // These run with no lock held. A taker without a sum fails with `failure`.
  Result<std::vector<Tensor>> OutputsOf(GradientSum sum) const;
  void Resume(Line& ended, const Status& failure = OkStatus()) const;

  Spec spec_;
  Guarded<State> state_;
};

}  // namespace shoal
