#include "state/tensor_array_store.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "kernel/data_movement.h"
#include "kernel/map_elements.h"
#include "simd/accumulate.h"

namespace shoal {

template <typename... Pieces>
Status TensorArrayStore::Refuse(const Pieces&... pieces) const {
  return InvalidArgument("TensorArray ", key().name, ": ", pieces...);
}

Status TensorArrayStore::CheckOpen(const State& state) const {
  return state.closed ? Refuse("it has already been closed") : OkStatus();
}

Status TensorArrayStore::CheckHolds(const State& state, DType dtype) const {
  SHOAL_RETURN_IF_ERROR(CheckOpen(state));
  if (dtype == state.options.dtype) return OkStatus();
  return Refuse("its dtype is ", state.options.dtype, ", not ", dtype);
}

TensorArrayStore::Entry& TensorArrayStore::EntryAt(State& state, int64_t index) {
  if (index >= std::ssize(state.entries)) state.entries.resize(index + 1);
  return state.entries[index];
}

Result<int64_t> TensorArrayStore::Size() const {
  const auto state = state_.Lock();
  SHOAL_RETURN_IF_ERROR(CheckOpen(*state));
  return state->options.size;
}

Result<int64_t> TensorArrayStore::ConcatSize() const {
  const auto state = state_.Lock();
  SHOAL_RETURN_IF_ERROR(CheckOpen(*state));
  return state->concat_count.value_or(state->options.size);
}

Result<PartialShape> TensorArrayStore::RefineElementShape(DType dtype, const PartialShape& shape) {
  auto state = state_.Lock();
  SHOAL_RETURN_IF_ERROR(CheckHolds(*state, dtype));
  PartialShape& known = state->options.element_shape;
  const std::optional<PartialShape> merged = known.Merge(shape);
  if (!merged) return Refuse("its elements have shape ", known, ", not ", shape);
  return known = *merged;
}

Result<Tensor> TensorArrayStore::Read(DType dtype, int64_t index) {
  auto state = state_.Lock();
  const Options& options = state->options;
  SHOAL_RETURN_IF_ERROR(CheckHolds(*state, dtype));
  if (index < 0 || index >= options.size) {
    return Refuse("Tried to read from index ", index, " but array size is: ", options.size);
  }
  Entry& entry = EntryAt(*state, index);
  if (entry.was_read && options.clear_after_read) {
    return Refuse("Could not read index ", index, " twice because it was cleared after a previous ",
                  "read; set clear_after_read to false to keep it");
  }
  if (!entry.value.has_value()) {
    if (!entry.shape && !options.element_shape.IsFullyKnown()) {
      return Refuse("Could not read from TensorArray index ", index, ", which was never written; ",
                    "it would read as zeros if the element shape, ", options.element_shape,
                    ", were known in full");
    }
    entry.value =
        Tensor::Zeros(dtype, entry.shape ? *entry.shape : options.element_shape.ToShape());
  }
  if (entry.value.dtype() != dtype) entry.value = Converted(entry.value, dtype);
  entry.was_read = true;
  if (options.clear_after_read) return std::move(entry.value);
  return entry.value;
}

Status TensorArrayStore::Write(int64_t index, Tensor value) {
  auto state = state_.Lock();
  Options& options = state->options;
  SHOAL_RETURN_IF_ERROR(CheckHolds(*state, value.dtype()));
  if (index < 0 || (index >= options.size && !options.dynamic_size) || index == INT32_MAX) {
    return Refuse("Tried to write to index ", index,
                  " but array is not resizeable and size is: ", options.size);
  }
  const auto refuse = [&](const auto&... why) {
    return Refuse("Could not write to TensorArray index ", index, " because ", why...);
  };
  if (!options.element_shape.CouldBe(value.shape())) {
    return refuse("the value has shape ", value.shape(), " and the elements have shape ",
                  options.element_shape);
  }
  Entry& entry = EntryAt(*state, index);
  if (entry.was_read) return refuse("it has already been read");
  if (entry.value.has_value() && !options.is_gradient) {
    return refuse("it has already been written to");
  }
  if (entry.shape && *entry.shape != value.shape()) {
    return refuse("a gradient of shape ", value.shape(), " cannot be added to ", *entry.shape);
  }
  if (options.identical_element_shapes) options.element_shape = value.shape();
  options.size = std::max(options.size, index + 1);
  if (!entry.value.has_value()) {
    entry.shape = value.shape();
    entry.value = std::move(value);
    return OkStatus();
  }
  // A sum of 16-bit floats is kept in float32 until it is read.
  if (kHalfTypes.Has(value.dtype())) value = Converted(value, DType::kFloat32);
  if (entry.value.dtype() != value.dtype()) entry.value = Converted(entry.value, value.dtype());
  if (!entry.value.IsExclusive()) entry.value = entry.value.Copy();
  simd::Accumulate(simd::Op::kAdd, value.dtype(), entry.value.mutable_raw(), value.raw(),
                   value.size());
  return OkStatus();
}

Status TensorArrayStore::BeginSplit(int64_t count) {
  auto state = state_.Lock();
  const Options& options = state->options;
  SHOAL_RETURN_IF_ERROR(CheckOpen(*state));
  // The forward array may have grown since it was joined.
  const bool may_have_more = options.is_gradient && count < options.size;
  if (!may_have_more && (options.dynamic_size ? count < options.size : count != options.size)) {
    return Refuse("its size is ", options.size, ", but there are ", count, " lengths");
  }
  state->split_count = count;
  return OkStatus();
}

Result<Tensor> TensorArrayStore::Gradient(
    const std::string& source, const Shape& prefix,
    FunctionRef<Tensor(const std::shared_ptr<Resource>&)> add) {
  auto state = state_.Lock();
  SHOAL_RETURN_IF_ERROR(CheckOpen(*state));
  if (const auto found = state->gradients.find(source); found != state->gradients.end()) {
    return found->second;
  }
  state->options.dynamic_size = false;
  Options options = state->options;
  options.element_shape = PartialShape(prefix).Concat(options.element_shape);
  // Each of the writes that added up in a gradient reads that gradient's own gradient.
  options.clear_after_read = !options.is_gradient;
  options.is_gradient = true;
  const auto gradient = std::make_shared<TensorArrayStore>(std::move(options));
  {
    auto fresh = gradient->state_.Lock();
    fresh->concat_count = state->split_count;
    fresh->entries.resize(state->entries.size());
    for (size_t i = 0; i < state->entries.size(); ++i) {
      if (const std::optional<Shape>& shape = state->entries[i].shape) {
        fresh->entries[i].shape = PartialShape(prefix).Concat(*shape).ToShape();
      }
    }
  }
  return state->gradients.emplace(source, add(gradient)).first->second;
}

void TensorArrayStore::Clear() {
  // Destroyed after the lock is released, as it may hold the handles of other arrays.
  const State old = std::exchange(*state_.Lock(), State{.closed = true});
}

}  // namespace shoal
