#include "builder/core/state.h"
#include "shoal/control_flow.h"
#include "shoal/ops.h"
#include "shoal/tensor_array.h"

namespace shoal {
namespace {

using builder::Refuse;
using Arrays = std::vector<TensorArray>;

Graph GraphOf(const Outputs& elements) {
  if (elements.empty()) Refuse("there are no elements to walk along");
  return elements[0].graph();
}

void RequireCount(const Outputs& results, size_t count) {
  if (results.size() != count)
    Refuse("the function must give ", count, " values, not ", results.size());
}

// A loop over the rows of some tensors, which carries a state and may record values for each row.
class RowWalk {
 public:
  struct Step {
    Outputs state;
    Outputs recorded;
  };

  RowWalk(const Outputs& elements, bool reverse, const LoopOptions& options, std::string_view name)
      : graph_(GraphOf(elements)),
        named_(graph_.NameScope(options.name.empty() ? name : options.name)),
        reverse_(reverse),
        options_(options) {
    options_.name.clear();
    for (const Output& element : elements) {
      const PartialShape shape = element.shape();
      if (shape.rank() == 0)
        Refuse("elements must have rows, but '", element.name(), "' is a scalar");
      const std::optional<PartialShape> merged = rows_.Merge({shape.dim(0)});
      if (!merged)
        Refuse("elements must have as many rows, not ", rows_.dim(0), " and ", shape.dim(0));
      rows_ = *merged;
    }
    count_ = rows_.IsFullyKnown() ? ops::Constant(graph_, rows_.dim(0), DType::kInt32)
                                  : ops::At(ops::ShapeOf(elements[0]), 0);
    for (const Output& element : elements) {
      inputs_.push_back(TensorArray(graph_, element.dtype(), count_).Unstack(element));
    }
    position_ = reverse ? count_ - 1 : ops::Constant(graph_, 0);
  }

  void StartRecording(const std::vector<DType>& dtypes, bool infer_shape) {
    for (const DType dtype : dtypes) {
      records_.emplace_back(graph_, dtype, count_, TensorArrayOptions{.infer_shape = infer_shape});
    }
  }

  // Takes one row before the loop begins, and records it as it is.
  Outputs TakeFirstRow() {
    Outputs row = Row(position_);
    if (!records_.empty()) records_ = Record(records_, position_, row);
    position_ = Advance(position_);
    return row;
  }

  // Gives the last state.
  Outputs Run(const Outputs& state,
              const std::function<Step(const Outputs&, const Outputs&)>& step) {
    const auto body = [&](const Outputs& values) {
      const Output position = values[0];
      const Step result = step(StateIn(values), Row(position));
      RequireCount(result.state, state.size());
      const Arrays records = Record(RecordsIn(values), position, result.recorded);
      return Pack(Advance(position), records, result.state);
    };
    const auto has_more = [&](const Outputs& values) {
      return reverse_ ? values[0] >= 0 : values[0] < count_;
    };
    const Outputs last =
        WhileLoop(has_more, body, Pack(position_, records_, state), {.loop = options_});
    records_ = RecordsIn(last);
    return StateIn(last);
  }

  Outputs StackRecords() const {
    Outputs stacked;
    for (const TensorArray& record : records_) {
      stacked.push_back(record.Stack());
      stacked.back().set_shape(rows_.Concat(record.element_shape()));
    }
    return stacked;
  }

 private:
  Output Advance(const Output& position) const { return reverse_ ? position - 1 : position + 1; }

  Outputs Row(const Output& position) const {
    Outputs row;
    for (const TensorArray& input : inputs_) row.push_back(input.Read(position));
    return row;
  }

  static Arrays Record(Arrays records, const Output& position, const Outputs& values) {
    RequireCount(values, records.size());
    for (size_t i = 0; i < records.size(); ++i) records[i] = records[i].Write(position, values[i]);
    return records;
  }

  // The loop's variables are the position, each record's flow and the state.
  static Outputs Pack(const Output& position, const Arrays& records, const Outputs& state) {
    Outputs values = {position};
    for (const TensorArray& record : records) values.push_back(record.flow());
    values.insert(values.end(), state.begin(), state.end());
    return values;
  }
  Arrays RecordsIn(const Outputs& values) const {
    Arrays records;
    for (const TensorArray& record : records_) {
      records.push_back(record.WithFlow(values[1 + records.size()]));
    }
    return records;
  }
  Outputs StateIn(const Outputs& values) const {
    return {values.begin() + 1 + std::ssize(records_), values.end()};
  }

  Graph graph_;
  Scope named_;
  bool reverse_;
  LoopOptions options_;
  // The number of rows, as far as it is known, as a shape of rank 1.
  PartialShape rows_ = PartialShape::OfRank(1);
  Output count_;
  Output position_;
  Arrays inputs_;
  Arrays records_;
};

std::vector<DType> TypesOf(const Outputs& values) {
  std::vector<DType> dtypes;
  for (const Output& value : values) dtypes.push_back(value.dtype());
  return dtypes;
}

Outputs Fold(RowWalk walk, const FoldFunction& function, const Outputs& initial) {
  return walk.Run(initial.empty() ? walk.TakeFirstRow() : initial,
                  [&](const Outputs& state, const Outputs& row) {
                    return RowWalk::Step{.state = function(state, row)};
                  });
}

}  // namespace

Outputs MapFn(const std::function<Outputs(const Outputs&)>& function, const Outputs& elements,
              std::vector<DType> dtypes, const LoopOptions& options, bool infer_shape) {
  RowWalk walk(elements, false, options, "map");
  if (dtypes.empty()) dtypes = TypesOf(elements);
  walk.StartRecording(dtypes, infer_shape);
  walk.Run({}, [&](const Outputs&, const Outputs& row) {
    return RowWalk::Step{.recorded = function(row)};
  });
  return walk.StackRecords();
}

Outputs Foldl(const FoldFunction& function, const Outputs& elements, const Outputs& initial,
              const LoopOptions& options) {
  return Fold({elements, false, options, "foldl"}, function, initial);
}

Outputs Foldr(const FoldFunction& function, const Outputs& elements, const Outputs& initial,
              const LoopOptions& options) {
  return Fold({elements, true, options, "foldr"}, function, initial);
}

Outputs Scan(const FoldFunction& function, const Outputs& elements, const Outputs& initial,
             bool reverse, const LoopOptions& options, bool infer_shape) {
  RowWalk walk(elements, reverse, options, "scan");
  walk.StartRecording(TypesOf(initial.empty() ? elements : initial), infer_shape);
  walk.Run(initial.empty() ? walk.TakeFirstRow() : initial,
           [&](const Outputs& state, const Outputs& row) {
             const Outputs next = function(state, row);
             return RowWalk::Step{.state = next, .recorded = next};
           });
  return walk.StackRecords();
}

}  // namespace shoal
