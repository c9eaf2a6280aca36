#include "data/batching/node_on_rows.h"

#include <algorithm>
#include <cstring>

#include "kernel/resource.h"
#include "tensor/elements.h"

namespace shoal::data {
namespace {

// The kernels of a function that changes no state make no resources for their step.
class NoStep final : public StepScope {
 public:
  ResourceStore& step_resources() override { return none_; }

 private:
  ResourceStore none_{""};
};

bool IsSame(const Column& column) { return column.form() == Column::Form::kSame; }

}  // namespace

void Require(bool holds) {
  if (!holds) throw Error(Unimplemented("the rows must be taken one at a time"));
}

Tensor UniformRow(const Column& column, int64_t rows) {
  Tensor first = column.Row(0);
  if (IsSame(column)) return first;
  Require(column.form() == Column::Form::kStacked && IsPlain(first.dtype()));
  const char* bytes = column.tensor().data<char>();
  Require(std::memcmp(bytes, bytes + first.byte_size(), (rows - 1) * first.byte_size()) == 0);
  return first;
}

Columns AllStacked(std::vector<Tensor> tensors) {
  Columns columns;
  columns.reserve(tensors.size());
  for (Tensor& tensor : tensors) columns.push_back(Column::Stacked(std::move(tensor)));
  return columns;
}

Columns NodeOnRows::Run(BatchRule rule) const {
  Columns outputs;
  if (std::ranges::all_of(inputs_, IsSame)) {
    for (Tensor& output : RunOnRow(0)) outputs.push_back(Column::Same(std::move(output)));
    return outputs;
  }
  try {
    if (rule != nullptr) return rule(*this);
  } catch (const Error&) {
    // The rule does not fit, or a row is at fault and fails again below.
  }
  std::vector<std::vector<Tensor>> by_output(kernel_.node().types.outputs.size());
  for (int64_t row = 0; row < rows_; ++row) {
    std::vector<Tensor> made = RunOnRow(row);
    for (size_t i = 0; i < made.size(); ++i) by_output[i].push_back(std::move(made[i]));
  }
  for (std::vector<Tensor>& made : by_output) {
    outputs.push_back(Compacted(Column::Loose(std::move(made)), rows_));
  }
  return outputs;
}

Tensor NodeOnRows::Stacked(int index) const {
  const Column column = Compacted(inputs_[index], rows_);
  Require(column.form() == Column::Form::kStacked);
  return column.tensor();
}

Tensor NodeOnRows::Uniform(int index) const { return UniformRow(inputs_[index], rows_); }

std::vector<Tensor> NodeOnRows::InputsWith(int index, Tensor value) const {
  std::vector<Tensor> inputs(inputs_.size());
  inputs[index] = std::move(value);
  for (int i = 0; i < num_inputs(); ++i) {
    if (i != index) inputs[i] = Uniform(i);
  }
  return inputs;
}

std::vector<Tensor> NodeOnRows::RunKernel(std::vector<Tensor> inputs) const {
  std::vector<Token> tokens(inputs.size() + kernel_.node().types.outputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) tokens[i].tensor = std::move(inputs[i]);
  const std::span outputs = std::span(tokens).subspan(inputs.size());
  NoStep step;
  KernelContext context(kernel_.node(), std::span(tokens).first(inputs.size()), outputs, &step);
  kernel_.Run(context).ThrowIfError();
  kernel_.CheckOutputs(outputs.data()).ThrowIfError();
  inputs.resize(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    Require(outputs[i].variable == nullptr);
    inputs[i] = std::move(outputs[i].tensor);
  }
  return inputs;
}

std::vector<Tensor> NodeOnRows::RunKernel(std::vector<Tensor> inputs, const Attrs& changed) const {
  Attrs all = attrs();
  for (const auto& [name, value] : changed) all.Set(name, value);
  return EvaluateOp(kernel_.op(), std::move(all), std::move(inputs)).ValueOrThrow();
}

std::vector<Tensor> NodeOnRows::RunOp(std::string_view op, Attrs attrs,
                                      std::vector<Tensor> inputs) const {
  const OpDefinition* definition = ops_.Find(op);
  Require(definition != nullptr);
  return EvaluateOp(*definition, std::move(attrs), std::move(inputs)).ValueOrThrow();
}

std::vector<Tensor> NodeOnRows::RunOnRow(int64_t row) const {
  std::vector<Tensor> inputs;
  inputs.reserve(inputs_.size());
  for (const Column& column : inputs_) inputs.push_back(column.Row(row));
  return RunKernel(std::move(inputs));
}

}  // namespace shoal::data
