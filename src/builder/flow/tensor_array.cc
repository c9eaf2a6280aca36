#include "shoal/tensor_array.h"

#include <algorithm>

#include "base/guarded.h"
#include "builder/core/state.h"
#include "shoal/ops.h"
#include "tensor/elements.h"

namespace shoal {

// What all the versions of one array share.
struct detail::TensorArrayState {
  DType dtype;
  Output handle;
  // Null if it may change.
  Output size;
  TensorArrayOptions options;
  Guarded<PartialShape> element_shape;
  // The node that gave the first value. Shared with the gradient arrays.
  std::shared_ptr<Guarded<Operation>> home = std::make_shared<Guarded<Operation>>();
};

namespace {

using builder::Refuse;
using detail::TensorArrayState;

std::string_view Or(std::string_view name, std::string_view fallback) {
  return name.empty() ? fallback : name;
}

Output CreateHandle(const Graph& graph, DType dtype, const Input& size,
                    const TensorArrayOptions& options) {
  const Scope named = graph.NameScope(Or(options.name, "TensorArray"));
  const Scope unplaced = options.colocate_with_first_write ? graph.ColocateWith({}, true) : Scope();
  return graph
      .AddOp("TensorArrayV3", {size},
             {{"dtype", dtype},
              {"element_shape", options.element_shape},
              {"dynamic_size", options.dynamic_size},
              {"clear_after_read", options.clear_after_read},
              {"identical_element_shapes", options.infer_shape},
              {"tensor_array_name", options.tensor_array_name}},
             graph.name_scope())
      .output();
}

// Every operation goes where the array is, whatever its scopes say. Until that is decided it asks
// for nothing, and follows the handle.
Scope AtHome(const TensorArrayState& array) {
  if (!array.options.colocate_with_first_write) return {};
  const Operation home = *array.home->Lock();
  return array.handle.graph().ColocateWith(home, true);
}

Output ValueToStore(TensorArrayState& array, const Input& value) {
  if (value.output() && value.dtype() != array.dtype) {
    Refuse("a TensorArray of ", array.dtype, " cannot hold '", value.output().name(),
           "', which is ", value.dtype());
  }
  const Output stored = ops::Constant(array.handle.graph(), value, array.dtype, "value");
  if (const auto home = array.home->Lock(); !*home) *home = stored.op();
  return stored;
}

void NoteElementShape(TensorArrayState& array, const PartialShape& shape) {
  const auto known = array.element_shape.Lock();
  const std::optional<PartialShape> merged = known->Merge(shape);
  if (!merged) {
    Refuse("Inconsistent shapes: a TensorArray's elements are ", *known, ", but this one is ",
           shape, ". To allow that, turn infer_shape off");
  }
  if (array.options.infer_shape) *known = *merged;
}

PartialShape WithoutFirstAxis(const PartialShape& shape) {
  if (shape.rank() == 0) Refuse("a scalar has no rows");
  return shape.has_rank() ? shape.Slice(1, shape.rank()) : shape;
}

// kUnknownDim unless it is known before the step.
int64_t StaticSize(const TensorArrayState& array) {
  const std::optional<Tensor> size = array.size ? ConstantValue(array.size) : std::nullopt;
  return size ? std::max(IndexAt(*size), kUnknownDim) : kUnknownDim;
}

}  // namespace

TensorArray::TensorArray(const Graph& graph, DType dtype, const Input& size,
                         const TensorArrayOptions& options) {
  const Operation creator = CreateHandle(graph, dtype, size, options).op();
  *this = TensorArray(dtype, creator.output(0), creator.output(1), options);
  if (!options.dynamic_size) state_->size = creator.input(0);
}

TensorArray::TensorArray(DType dtype, const Output& handle, const Output& flow,
                         const TensorArrayOptions& options)
    : state_(std::make_shared<TensorArrayState>()), flow_(flow) {
  state_->dtype = dtype;
  state_->handle = handle;
  state_->options = options;
  *state_->element_shape.Lock() = options.element_shape;
}

DType TensorArray::dtype() const { return state_->dtype; }
Output TensorArray::handle() const { return state_->handle; }
PartialShape TensorArray::element_shape() const { return *state_->element_shape.Lock(); }
bool TensorArray::dynamic_size() const { return state_->options.dynamic_size; }

TensorArray TensorArray::WithFlow(const Output& flow) const {
  TensorArray next = *this;
  next.flow_ = flow;
  return next;
}

Output TensorArray::Size(std::string_view name) const {
  if (const int64_t size = StaticSize(*state_); size != kUnknownDim) {
    return ops::Constant(flow_.graph(), size, DType::kInt32, name);
  }
  const Scope placed = AtHome(*state_);
  return ops::Apply("TensorArraySizeV3", {handle(), flow_}, {}, name);
}

Output TensorArray::Read(const Input& index, std::string_view name) const {
  const Scope placed = AtHome(*state_);
  const Output value =
      ops::Apply("TensorArrayReadV3", {handle(), index, flow_}, {{"dtype", dtype()}}, name);
  value.set_shape(element_shape());
  return value;
}

Output TensorArray::Gather(const Input& indices, std::string_view name) const {
  const Scope placed = AtHome(*state_);
  const Output value = ops::Apply("TensorArrayGatherV3", {handle(), indices, flow_},
                                  {{"dtype", dtype()}, {"element_shape", element_shape()}}, name);
  value.set_shape(PartialShape{value.op().input(1).shape().dim(0)}.Concat(element_shape()));
  return value;
}

Output TensorArray::Stack(std::string_view name) const {
  const Scope named = flow_.graph().NameScope(Or(name, "TensorArrayStack"));
  const Scope placed = AtHome(*state_);
  return Gather(ops::Range(0, Size()));
}

Output TensorArray::Concat(std::string_view name) const {
  const Scope placed = AtHome(*state_);
  const PartialShape row = WithoutFirstAxis(element_shape());
  const Output value = ops::Apply("TensorArrayConcatV3", {handle(), flow_},
                                  {{"dtype", dtype()}, {"element_shape_except0", row}}, name);
  const PartialShape rows = {StaticSize(*state_), element_shape().dim(0)};
  value.set_shape(PartialShape{rows.num_elements()}.Concat(row));
  return value;
}

TensorArray TensorArray::Write(const Input& index, const Input& value,
                               std::string_view name) const {
  const Scope named = flow_.graph().NameScope(Or(name, "TensorArrayWrite"));
  const Output element = ValueToStore(*state_, value);
  NoteElementShape(*state_, element.shape());
  const Scope placed = AtHome(*state_);
  return WithFlow(ops::Apply("TensorArrayWriteV3", {handle(), index, element, flow_}));
}

TensorArray TensorArray::Scatter(const Input& indices, const Input& value,
                                 std::string_view name) const {
  const Scope named = flow_.graph().NameScope(Or(name, "TensorArrayScatter"));
  const Output rows = ValueToStore(*state_, value);
  NoteElementShape(*state_, WithoutFirstAxis(rows.shape()));
  const Scope placed = AtHome(*state_);
  return WithFlow(ops::Apply("TensorArrayScatterV3", {handle(), indices, rows, flow_}));
}

TensorArray TensorArray::Unstack(const Input& value, std::string_view name) const {
  const Scope named = flow_.graph().NameScope(Or(name, "TensorArrayUnstack"));
  const Output rows = ValueToStore(*state_, value);
  NoteElementShape(*state_, WithoutFirstAxis(rows.shape()));
  const Scope placed = AtHome(*state_);
  return Scatter(ops::Range(0, ops::At(ops::ShapeOf(rows), 0)), rows);
}

TensorArray TensorArray::Split(const Input& value, const Input& lengths,
                               std::string_view name) const {
  const Graph graph = flow_.graph();
  const Scope named = graph.NameScope(Or(name, "TensorArraySplit"));
  const Output whole = ValueToStore(*state_, value);
  const Scope placed = AtHome(*state_);
  const Output sizes =
      ops::Cast(ops::Constant(graph, lengths, DType::kInvalid, "lengths"), DType::kInt64);
  PartialShape piece = PartialShape::OfRank(1);
  if (const std::optional<Tensor> known = ConstantValue(sizes); known && known->size() > 0) {
    const std::vector<int64_t> all = Indices(*known);
    if (std::count(all.begin(), all.end(), all[0]) == known->size()) piece = {all[0]};
  }
  NoteElementShape(*state_, piece.Concat(WithoutFirstAxis(whole.shape())));
  return WithFlow(ops::Apply("TensorArraySplitV3", {handle(), whole, sizes, flow_}));
}

TensorArray TensorArray::Grad(std::string_view source, const Output& flow,
                              std::string_view name) const {
  const Scope named = flow_.graph().NameScope(Or(name, "TensorArrayGrad"));
  const Scope placed = AtHome(*state_);
  const Operation found = ops::AddOp("TensorArrayGradV3", {handle(), flow ? flow : flow_},
                                     {{"source", std::string(source)}});
  TensorArrayOptions options = state_->options;
  options.element_shape = element_shape();
  TensorArray gradients(dtype(), found.output(0), found.output(1), options);
  gradients.state_->home = state_->home;
  return gradients;
}

Operation TensorArray::Close(std::string_view name) const {
  const Scope placed = AtHome(*state_);
  return ops::AddOp("TensorArrayCloseV3", {handle()}, {}, name);
}

}  // namespace shoal
