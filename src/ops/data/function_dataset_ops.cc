// Datasets that call a function.

#include "data/sources/generator.h"
#include "data/transforms/batch.h"
#include "data/transforms/filter.h"
#include "data/transforms/fold.h"
#include "data/transforms/interleave.h"
#include "data/transforms/map.h"
#include "ops/data/families.h"
#include "ops/data/function_op.h"

namespace shoal::data {
namespace {

using MakeWithFunction = DatasetPtr (*)(KernelContext&, const CapturedFunction&);

class FunctionDatasetKernel final : public Kernel {
 public:
  FunctionDatasetKernel(const KernelNode& node, std::string_view attr, MakeWithFunction make)
      : function_(node, attr), make_(make) {}

  Status Compute(KernelContext& context) override {
    context.SetOutput(0, DatasetTensor(make_(context, function_.Capture(context))));
    return OkStatus();
  }

 private:
  const FunctionOfNode function_;
  const MakeWithFunction make_;
};

class GeneratorKernel final : public Kernel {
 public:
  explicit GeneratorKernel(const KernelNode& node)
      : begin_(node, "init_func", 0, "Tinit_func_args"),
        next_(node, "next_func", begin_.end_of_captures(), "Tnext_func_args"),
        finish_(node, "finalize_func", next_.end_of_captures(), "Tfinalize_func_args") {}

  Status Compute(KernelContext& context) override {
    context.SetOutput(0, DatasetTensor(Generated(begin_.Capture(context), next_.Capture(context),
                                                 finish_.Capture(context))));
    return OkStatus();
  }

 private:
  const FunctionOfNode begin_;
  const FunctionOfNode next_;
  const FunctionOfNode finish_;
};

// The position of the input that comes `offset` after the captures.
int AfterCaptures(const KernelContext& context, int offset) {
  return 1 + static_cast<int>(context.attrs()["Targuments"].list_size()) + offset;
}

int64_t ParallelCalls(const KernelContext& context, int index) {
  const int64_t calls = IntegerInput(context, index, "num_parallel_calls");
  return calls == kAutotune ? calls : PositiveInput(context, index, "num_parallel_calls");
}

bool KeepsCardinality(const KernelContext& context) {
  return context.attrs()["preserve_cardinality"].AsBool();
}

DatasetPtr MakeMap(KernelContext& context, const CapturedFunction& function) {
  const int calls = AfterCaptures(context, 0);
  return Mapped(InputDataset(context), function,
                {calls < context.num_inputs() ? ParallelCalls(context, calls) : 0,
                 KeepsCardinality(context)});
}

DatasetPtr MakeMapAndBatch(KernelContext& context, const CapturedFunction& function) {
  const MapOptions options{ParallelCalls(context, AfterCaptures(context, 1)),
                           KeepsCardinality(context)};
  return Batched(Mapped(InputDataset(context), function, options),
                 PositiveInput(context, AfterCaptures(context, 0), "batch_size"),
                 BoolInput(context, AfterCaptures(context, 2), "drop_remainder"));
}

template <DatasetPtr (*kMake)(const DatasetPtr&, const CapturedFunction&)>
DatasetPtr MakeWithPredicate(KernelContext& context, const CapturedFunction& predicate) {
  return kMake(InputDataset(context), predicate);
}

DatasetPtr MakeScan(KernelContext& context, const CapturedFunction& function) {
  return Scanned(InputDataset(context), InitialState(context), function, KeepsCardinality(context));
}

DatasetPtr MakeFlatMap(KernelContext& context, const CapturedFunction& function) {
  return Interleaved(InputDataset(context), function, {});
}

// Each form says in a way of its own that any order will do.
bool IsSloppy(const KernelContext& context) {
  if (const AttrValue* sloppy = context.attrs().Find("sloppy")) return sloppy->AsBool();
  if (const AttrValue* order = context.attrs().Find("deterministic")) {
    return order->AsString() == "false";
  }
  return BoolInput(context, AfterCaptures(context, 2), "sloppy");
}

template <bool kIsLegacy>
DatasetPtr MakeInterleave(KernelContext& context, const CapturedFunction& function) {
  const bool is_parallel = AfterCaptures(context, 2) < context.num_inputs();
  return Interleaved(InputDataset(context), function,
                     {IntegerInput(context, AfterCaptures(context, 0), "cycle_length"),
                      IntegerInput(context, AfterCaptures(context, 1), "block_length"), is_parallel,
                      is_parallel && IsSloppy(context), kIsLegacy});
}

OpBuilder WithFunction(OpBuilder op, const char* attr, MakeWithFunction make) {
  return WithMetadata(WithElementSpec(WithCaptures(op, "other_arguments", "Targuments")))
      .FunctionAttr(attr)
      .CpuFactory([attr, make](const KernelNode& node) -> Result<std::unique_ptr<Kernel>> {
        return std::make_unique<FunctionDatasetKernel>(node, attr, make);
      });
}

OpBuilder DefineMap(OpRegistry& ops, std::string name) {
  const auto op =
      DefineTransformation(ops, std::move(name), "The results of `f` for each element.");
  return WithFunction(op, "f", MakeMap)
      .Attr("use_inter_op_parallelism", true)
      .Attr("preserve_cardinality", false);
}

template <bool kIsLegacy = false>
OpBuilder DefineInterleave(OpRegistry& ops, std::string name) {
  const auto op = DefineTransformation(
      ops, std::move(name), "Takes turns among the datasets that `f` makes of the elements.");
  return WithFunction(op, "f", MakeInterleave<kIsLegacy>)
      .In("cycle_length", DType::kInt64)
      .In("block_length", DType::kInt64);
}

OpBuilder WithBufferSizes(OpBuilder op) {
  return op.In("buffer_output_elements", DType::kInt64)
      .In("prefetch_input_elements", DType::kInt64);
}

void DefineInterleaves(OpRegistry& ops) {
  WithFunction(DefineTransformation(ops, "FlatMapDataset",
                                    "The datasets that `f` makes of the elements, end to end."),
               "f", MakeFlatMap);
  DefineInterleave(ops, "InterleaveDataset");
  WithBufferSizes(
      DefineInterleave<true>(ops, "ParallelInterleaveDataset").In("sloppy", DType::kBool));
  WithBufferSizes(DefineInterleave<true>(ops, "LegacyParallelInterleaveDatasetV2"))
      .Attr("deterministic", "default");
  DefineInterleave(ops, "ParallelInterleaveDatasetV2")
      .In("num_parallel_calls", DType::kInt64)
      .Attr("sloppy", false);
  WithBufferSizes(DefineInterleave(ops, "ParallelInterleaveDatasetV4"))
      .In("num_parallel_calls", DType::kInt64)
      .Attr("deterministic", "default");
}

}  // namespace

void DefineFunctionDatasetOps(OpRegistry& ops) {
  DefineMap(ops, "MapDataset").Attr("force_synchronous", false);
  DefineMap(ops, "ParallelMapDataset")
      .In("num_parallel_calls", DType::kInt32)
      .Attr("sloppy", false);
  DefineMap(ops, "ParallelMapDatasetV2")
      .In("num_parallel_calls", DType::kInt64)
      .Attr("deterministic", "default")
      .Attr("use_unbounded_threadpool", false);
  WithFunction(DefineTransformation(ops, "MapAndBatchDataset", "Maps, and then batches."), "f",
               MakeMapAndBatch)
      .In("batch_size", DType::kInt64)
      .In("num_parallel_calls", DType::kInt64)
      .In("drop_remainder", DType::kBool)
      .Attr("preserve_cardinality", false);
  WithFunction(DefineTransformation(ops, "FilterDataset", "The elements that `predicate` accepts."),
               "predicate", MakeWithPredicate<Filtered>);
  WithFunction(DefineTransformation(ops, "TakeWhileDataset",
                                    "The elements before the first that `predicate` refuses."),
               "predicate", MakeWithPredicate<TakenWhile>);
  WithFunction(DefineTransformation(ops, "ScanDataset", "Maps with a state that `f` carries along.")
                   .In("initial_state", TypeList("Tstate")),
               "f", MakeScan)
      .TypeListAttr("Tstate", 1, kEdgeTypes)
      .Attr("preserve_cardinality", false)
      .Attr("use_default_device", true);
  DefineInterleaves(ops);

  OpBuilder generator = WithMetadata(WithElementSpec(
      DefineDataset(ops, "GeneratorDataset", "What `next_func` gives, call after call.")));
  WithCaptures(generator, "init_func_other_args", "Tinit_func_args").FunctionAttr("init_func");
  WithCaptures(generator, "next_func_other_args", "Tnext_func_args").FunctionAttr("next_func");
  WithCaptures(generator, "finalize_func_other_args", "Tfinalize_func_args")
      .FunctionAttr("finalize_func")
      .Cpu<GeneratorKernel>();
}

}  // namespace shoal::data
