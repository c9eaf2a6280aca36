// Iterators, and the ops that take elements from a dataset.

#include "base/bytes.h"
#include "base/threads.h"
#include "data/iterator_resource.h"
#include "data/transforms/fold.h"
#include "ops/data/families.h"
#include "ops/data/function_op.h"
#include "ops/support/handle_kernel.h"

namespace shoal::data {
namespace {

class IteratorKernel : public HandleKernel {
 public:
  explicit IteratorKernel(const KernelNode& /*node*/) {}

 protected:
  Result<std::shared_ptr<Resource>> Open(const KernelNode& node) const override {
    SHOAL_ASSIGN_OR_RETURN(const ResourceKey key, node.KeyFromAttrs(IteratorResource::kKind));
    const ElementSpec spec(node.attrs);
    bool is_new = false;
    const auto iterator =
        std::static_pointer_cast<IteratorResource>(StoreOf(node).FindOrCreate(key, [&] {
          is_new = true;
          return std::make_shared<IteratorResource>(spec, starts_by_itself());
        }));
    SHOAL_RETURN_IF_ERROR(iterator->spec().CheckFits(spec));
    if (is_new) Start(iterator);
    return iterator;
  }

  virtual bool starts_by_itself() const { return false; }
  virtual void Start(const std::shared_ptr<IteratorResource>& /*iterator*/) const {}
};

class OneShotIteratorKernel final : public IteratorKernel {
 public:
  explicit OneShotIteratorKernel(const KernelNode& node)
      : IteratorKernel(node), factory_(node.CompileFunction("dataset_factory").ValueOrThrow()) {}

 private:
  static Result<DatasetPtr> DatasetAmong(const Result<Element>& results) try {
    SHOAL_RETURN_IF_ERROR(results.status());
    if (results->size() != 1) return InvalidArgument("dataset_factory must return one dataset");
    return DatasetIn(results->front());
  } catch (const Error& error) {
    return error.status();
  }

  bool starts_by_itself() const override { return true; }

  // The steps wait at the iterator, so one that gives up does not disturb the factory.
  void Start(const std::shared_ptr<IteratorResource>& iterator) const override {
    Schedule([iterator, factory = factory_] {
      factory->Call({}, std::make_shared<Cancellation>(), Runner::kDedicated,
                    [iterator, factory](const Result<Element>& results) {
                      iterator->Start(DatasetAmong(results));
                    });
    });
  }

  const std::shared_ptr<const FunctionRunner> factory_;
};

Status MakeIterator(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(IteratorResource * iterator, context.InputResource<IteratorResource>(1));
  iterator->Start(InputDataset(context));
  return OkStatus();
}

template <bool kAsOptional>
Status GetNext(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(IteratorResource * iterator, context.InputResource<IteratorResource>(0));
  return iterator->GetNext(context, kAsOptional);
}

Status ElementShapes(ShapeContext& context) {
  const std::vector<PartialShape>& shapes = context.attrs()["output_shapes"].AsShapes();
  if (std::ssize(shapes) != context.num_outputs()) {
    return InvalidArgument("it has ", shapes.size(), " shapes for ", context.num_outputs(),
                           " components");
  }
  for (int i = 0; i < context.num_outputs(); ++i) context.set_output(i, shapes[i]);
  return OkStatus();
}

Status ToStringHandle(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(IteratorResource * iterator, context.InputResource<IteratorResource>(0));
  std::string text;
  PutString(text, context.node().scope->device);
  PutString(text, iterator->key().container);
  PutString(text, iterator->key().name);
  context.SetOutput(0, Tensor::Scalar(text));
  return OkStatus();
}

Status FromStringHandle(KernelContext& context) {
  const std::string text = StringInput(context, 0, "string_handle");
  ByteReader in(text);
  const std::string_view device = in.String();
  ResourceKey key{.container = std::string(in.String()),
                  .kind = std::string(IteratorResource::kKind)};
  key.name = in.String();
  if (!in.ok() || in.remaining() != 0) {
    return InvalidArgument("the string is not what an iterator's string_handle gave");
  }
  const TaskScope& scope = *context.node().scope;
  if (device != scope.device) {
    return InvalidArgument("iterator '", key.name, "' is on ", device, ", not on this task");
  }
  std::shared_ptr<Resource> found = scope.session->Find(key);
  if (found == nullptr) found = scope.shared->Find(key);
  if (found == nullptr) {
    return NotFound("there is no iterator '", key.name, "'; without a shared_name, it belongs to ",
                    "the session that made it");
  }
  const ElementSpec wanted(context.attrs());
  SHOAL_RETURN_IF_ERROR(static_cast<IteratorResource&>(*found).spec().CheckFits(wanted));
  context.SetOutput(0, found->MakeHandle());
  return OkStatus();
}

// The iterator lasts as long as the kernel's wait.
Status GiveFirstElement(KernelContext& context, DatasetPtr dataset) {
  const auto iterator = std::make_shared<IteratorResource>(ElementSpec(context.attrs()));
  iterator->Start(std::move(dataset));
  return iterator->GetNext(context, /*as_optional=*/false);
}

Status ToSingleElement(KernelContext& context) {
  return GiveFirstElement(context, SingleElementOf(InputDataset(context)));
}

class ReduceKernel final : public Kernel {
 public:
  explicit ReduceKernel(const KernelNode& node) : function_(node, "f") {}

  Status Compute(KernelContext& context) override {
    return GiveFirstElement(
        context, Reduced(InputDataset(context), InitialState(context), function_.Capture(context)));
  }

 private:
  const FunctionOfNode function_;
};

Status Cardinality(KernelContext& context) {
  context.SetOutput(0, Tensor::Scalar(InputDataset(context)->cardinality()));
  return OkStatus();
}

OpBuilder DefineWithElement(OpRegistry& ops, std::string name, std::string_view doc) {
  return WithElementSpec(ops.Define(std::move(name), doc))
      .Out("components", TypeList("output_types"))
      .Shape(ElementShapes)
      .KernelChecksShapes()
      .ConstantCost()
      .MovesElements();
}

OpBuilder DefineWithHandle(OpRegistry& ops, std::string name, std::string_view doc) {
  return WithElementSpec(ops.Define(std::move(name), doc))
      .Out("handle", DType::kResource)
      .Shape(ScalarOutputs)
      .Stateful();
}

}  // namespace

void DefineIteratorOps(OpRegistry& ops) {
  DefineWithHandle(ops, "IteratorV2", "An iterator, which MakeIterator starts.")
      .Attr("shared_name", AttrKind::kString)
      .Attr("container", AttrKind::kString)
      .Cpu<IteratorKernel>();
  DefineWithHandle(ops, "OneShotIterator", "An iterator over what `dataset_factory` returns.")
      .FunctionAttr("dataset_factory")
      .Attr("container", "")
      .Attr("shared_name", "")
      .Cpu<OneShotIteratorKernel>();
  ops.Define("MakeIterator", "Puts an iterator at the start of a dataset.")
      .In("dataset", kVariantType)
      .In("iterator", DType::kResource)
      .Stateful()
      .Cpu(MakeIterator);
  for (const char* name : {"IteratorGetNext", "IteratorGetNextSync"}) {
    DefineWithElement(ops, name, "Takes the next element, or fails with OutOfRange at the end.")
        .In("iterator", DType::kResource)
        .Cpu(GetNext<false>);
  }
  WithElementSpec(
      ops.Define("IteratorGetNextAsOptional", "Takes the next element, if there is one."))
      .In("iterator", DType::kResource)
      .Out("optional", kVariantType)
      .Shape(ScalarOutputs)
      .MovesElements()
      .Cpu(GetNext<true>);
  ops.Define("IteratorToStringHandle", "A string that names an iterator.")
      .In("resource_handle", DType::kResource)
      .Out("string_handle", DType::kString)
      .Shape(ScalarOutputs)
      .Stateful()
      .Cpu(ToStringHandle);
  ops.Define("IteratorFromStringHandleV2", "The iterator that such a string names.")
      .In("string_handle", DType::kString)
      .Out("resource_handle", DType::kResource)
      .Attr("output_types", std::vector<DType>())
      .Attr("output_shapes", std::vector<PartialShape>())
      .Shape(ScalarOutputs)
      .Stateful()
      .Cpu(FromStringHandle);

  WithMetadata(DefineWithElement(ops, "DatasetToSingleElement", "The one element of a dataset."))
      .In("dataset", kVariantType)
      .Cpu(ToSingleElement);
  const OpBuilder reduce =
      WithMetadata(DefineWithElement(ops, "ReduceDataset", "Folds a dataset's elements with `f`."))
          .In("input_dataset", kVariantType)
          .In("initial_state", TypeList("Tstate"));
  WithCaptures(reduce, "other_arguments", "Targuments")
      .FunctionAttr("f")
      .TypeListAttr("Tstate", 1, kEdgeTypes)
      .Attr("use_inter_op_parallelism", true)
      .Cpu<ReduceKernel>();
  ops.Define("DatasetCardinality", "How many elements there are: -1 if endless, -2 if unknown.")
      .In("input_dataset", kVariantType)
      .Out("cardinality", DType::kInt64)
      .Attr("cardinality_options", "")
      .Shape(ScalarOutputs)
      .Cpu(Cardinality);
}

}  // namespace shoal::data
