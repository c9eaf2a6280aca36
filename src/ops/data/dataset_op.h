#pragma once

#include <string>
#include <string_view>

#include "data/dataset.h"
#include "kernel/op_registry.h"
#include "tensor/variant.h"

// What the ops that make datasets share.

namespace shoal::data {

// Starts the definition of an op whose one output is a dataset.
OpBuilder DefineDataset(OpRegistry& ops, std::string name, std::string_view doc);
// The same, with the input `input_dataset` first.
OpBuilder DefineTransformation(OpRegistry& ops, std::string name, std::string_view doc);

// Adds the attrs `output_types` and `output_shapes`.
OpBuilder WithElementSpec(OpBuilder op);
// Adds the attr `metadata`, which only names the dataset for TensorFlow's profiler.
OpBuilder WithMetadata(OpBuilder op);

// The kernel of such an op: `.Cpu(DatasetKernel<MakeRange>)`. What `kMake` throws fails the node.
template <DatasetPtr (*kMake)(KernelContext&)>
Status DatasetKernel(KernelContext& context) {
  context.SetOutput(0, DatasetTensor(kMake(context)));
  return OkStatus();
}

inline DatasetPtr InputDataset(const KernelContext& context) { return DatasetIn(context.input(0)); }

// These throw Error(kInvalidArgument), which calls the input `what`, unless it is a scalar.
int64_t IntegerInput(const KernelContext& context, int index, std::string_view what);
bool BoolInput(const KernelContext& context, int index, std::string_view what);
std::string StringInput(const KernelContext& context, int index, std::string_view what);
// The same, and the value must be at least 1.
int64_t PositiveInput(const KernelContext& context, int index, std::string_view what);

// `count` inputs from `first` on, fit to outlive the step.
std::vector<Tensor> KeepInputs(KernelContext& context, int first, size_t count);

}  // namespace shoal::data
