#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/counted_allocator.h"
#include "base/function_ref.h"
#include "base/guarded.h"
#include "kernel/resource.h"

namespace shoal {

// The tensors of one TensorArray. Each index is written once, except in the array of a gradient,
// where writes add up. Thread-safe; every failure is kInvalidArgument, and a lack of memory is
// thrown.
class TensorArrayStore final : public Resource {
 public:
  static constexpr std::string_view kKind = "TensorArray";

  struct Options {
    DType dtype = DType::kInvalid;
    int64_t size = 0;
    PartialShape element_shape;
    bool dynamic_size = false;
    bool clear_after_read = true;
    // The first write then fixes the element shape.
    bool identical_element_shapes = false;
    bool is_gradient = false;
  };

  explicit TensorArrayStore(Options options) : state_(State{std::move(options)}) {}

  Result<int64_t> Size() const;
  // How many elements make up the whole: in a gradient, as many as its array was split into.
  Result<int64_t> ConcatSize() const;
  // Adds to what is known of the elements' shape, and returns all that is.
  Result<PartialShape> RefineElementShape(DType dtype, const PartialShape& shape);

  // An index that was never written reads as zeros, if its shape is known.
  Result<Tensor> Read(DType dtype, int64_t index);
  Status Write(int64_t index, Tensor value);
  // Checks that the array has exactly `count` elements, or can grow to that.
  Status BeginSplit(int64_t count);

  // The handle of this array's gradient for `source`. The first call for a source makes that array,
  // whose elements have `prefix` in front of their shape, has `add` give it to the step, and stops
  // this one growing.
  Result<Tensor> Gradient(const std::string& source, const Shape& prefix,
                          FunctionRef<Tensor(const std::shared_ptr<Resource>&)> add);

  // Frees the elements; whatever follows fails.
  void Clear() override;

 private:
  struct Entry {
    // Once cleared, it holds nothing.
    Tensor value;
    // Outlasts the value. In a gradient, it starts as that of the forward array's entry.
    std::optional<Shape> shape;
    bool was_read = false;
  };

  struct State {
    Options options;
    // No longer than the highest index in use needs.
    CountedVector<Entry> entries;
    // Into how many elements a value was split.
    std::optional<int64_t> split_count;
    // In a gradient, the forward array's split_count: the elements that make up that value's
    // gradient.
    std::optional<int64_t> concat_count;
    std::map<std::string, Tensor> gradients;
    bool closed = false;
  };

  template <typename... Pieces>
  Status Refuse(const Pieces&... pieces) const;
  Status CheckOpen(const State& state) const;
  Status CheckHolds(const State& state, DType dtype) const;
  static Entry& EntryAt(State& state, int64_t index);

  Guarded<State> state_;
};

}  // namespace shoal
