// The ops that create and use queues.

#include <algorithm>
#include <memory>

#include "kernel/array_shapes.h"
#include "kernel/op_registry.h"
#include "kernel/window.h"
#include "ops/state/families.h"
#include "ops/support/handle_kernel.h"
#include "state/queue.h"
#include "tensor/elements.h"
#include "tensor/storage.h"

namespace shoal {
namespace {

using Kind = QueueSpec::Kind;

Result<QueueSpec> SpecFromAttrs(Kind kind, const Attrs& attrs) {
  QueueSpec spec = {kind, attrs["component_types"].AsTypes(), attrs["shapes"].AsShapes()};
  if (attrs["capacity"].AsInt() >= 0) spec.capacity = attrs["capacity"].AsInt();
  const bool pads = kind == Kind::kPaddingFifo;
  if (spec.shapes.size() != spec.dtypes.size() && (pads || !spec.shapes.empty())) {
    return InvalidArgument("there are ", spec.shapes.size(), " shapes for ", spec.dtypes.size(),
                           " components");
  }
  for (const PartialShape& shape : spec.shapes) {
    if (pads ? shape.has_rank() : shape.IsFullyKnown()) continue;
    return InvalidArgument("a ", kind, " needs shapes ", pads ? "of known rank" : "known in full",
                           ", not ", shape);
  }
  if (kind == Kind::kRandomShuffle) {
    spec.min_after_dequeue = attrs["min_after_dequeue"].AsInt();
    spec.seed = attrs["seed"].AsInt();
    spec.seed2 = attrs["seed2"].AsInt();
    if (spec.min_after_dequeue < 0 || spec.min_after_dequeue >= spec.capacity) {
      return InvalidArgument("min_after_dequeue must be >= 0 and below the capacity, but is ",
                             spec.min_after_dequeue);
    }
  }
  return spec;
}

std::string Describe(const QueueSpec& spec) {
  std::string text = StrCat("a ", spec.kind, " with types (", StrJoin(spec.dtypes), "), shapes (",
                            StrJoin(spec.shapes), ") and capacity ",
                            spec.capacity == INT64_MAX ? -1 : spec.capacity);
  if (spec.kind != Kind::kRandomShuffle) return text;
  return StrCat(text, ", min_after_dequeue ", spec.min_after_dequeue, " and seeds ", spec.seed,
                " and ", spec.seed2);
}

template <Kind kKind>
class QueueHandle final : public HandleKernel {
 public:
  explicit QueueHandle(const KernelNode& /*node*/) {}

 private:
  Result<std::shared_ptr<Resource>> Open(const KernelNode& node) const override {
    SHOAL_ASSIGN_OR_RETURN(const QueueSpec spec, SpecFromAttrs(kKind, node.attrs));
    SHOAL_ASSIGN_OR_RETURN(const ResourceKey key, node.KeyFromAttrs(QueueResource::kKind));
    const auto queue = std::static_pointer_cast<QueueResource>(
        StoreOf(node).FindOrCreate(key, [&] { return std::make_shared<QueueResource>(spec); }));
    if (queue->spec() == spec) return queue;
    return InvalidArgument("Shared queue '", key.name, "' is ", Describe(queue->spec()),
                           ", but this graph asks for ", Describe(spec));
  }
};

Status QueueHandleShape(ShapeContext& context) {
  context.set_handle_shapes(0, context.attrs()["shapes"].AsShapes());
  return ScalarOutputs(context);
}

// The queue, provided that its components have these types and the op asks for no timeout.
Result<QueueResource*> QueueHolding(KernelContext& context, std::span<const EdgeType> types) {
  if (context.attrs()["timeout_ms"].AsInt() != -1) {
    return InvalidArgument("timeout_ms is not supported; give the step a timeout instead");
  }
  SHOAL_ASSIGN_OR_RETURN(QueueResource * queue, context.InputResource<QueueResource>(0));
  const std::vector<DType>& held = queue->spec().dtypes;
  if (std::equal(held.begin(), held.end(), types.begin(), types.end(),
                 [](DType dtype, EdgeType type) { return dtype == type.dtype; })) {
    return queue;
  }
  return InvalidArgument("the queue holds (", StrJoin(held), "), not (", StrJoin(types), ")");
}

Status CheckComponentShape(const QueueSpec& spec, int component, const PartialShape& shape) {
  if (spec.shapes.empty() || spec.shapes[component].CouldBe(shape)) return OkStatus();
  return InvalidArgument("Shape mismatch in tuple component ", component, ". Expected ",
                         spec.shapes[component], ", got ", shape);
}

Status Enqueue(KernelContext& context) {
  const auto types = std::span(context.node().types.inputs).subspan(1);
  SHOAL_ASSIGN_OR_RETURN(QueueResource * queue, QueueHolding(context, types));
  QueueResource::Elements element;
  for (int i = 1; i < context.num_inputs(); ++i) {
    SHOAL_RETURN_IF_ERROR(CheckComponentShape(queue->spec(), i - 1, context.input(i).shape()));
    element.push_back(KeepInput(context.TakeInput(i)));
  }
  return queue->Enqueue(context, std::move(element));
}

Status EnqueueMany(KernelContext& context) {
  const auto types = std::span(context.node().types.inputs).subspan(1);
  SHOAL_ASSIGN_OR_RETURN(QueueResource * queue, QueueHolding(context, types));
  int64_t count = kUnknownDim;
  for (int i = 1; i < context.num_inputs(); ++i) {
    const Shape& batch = context.input(i).shape();
    SHOAL_ASSIGN_OR_RETURN(const PartialShape shape, AxesFrom(batch, 1, "each component"));
    SHOAL_RETURN_IF_ERROR(CheckComponentShape(queue->spec(), i - 1, shape));
    if (!MergeSize(count, batch.dim(0))) {
      return InvalidArgument("component ", i - 1, " has ", batch.dim(0),
                             " elements, but component 0 has ", count);
    }
  }
  const int64_t num_tensors = MultiplySizes(count, std::ssize(types));
  MemoryCharge charge;
  SHOAL_RETURN_IF_ERROR(
      charge.Add(MultiplySizes(num_tensors, sizeof(Tensor)), "the elements of a queue"));
  QueueResource::Elements elements;
  elements.reserve(num_tensors);
  for (int64_t row = 0; row < count; ++row) {
    for (int i = 1; i < context.num_inputs(); ++i) {
      elements.push_back(KeepInput(RowOf(context.input(i), row)));
    }
  }
  return queue->Enqueue(context, std::move(elements), std::move(charge));
}

template <QueueResource::Action kAction>
Status DequeueShape(ShapeContext& context) {
  int64_t count = kUnknownDim;
  if (kAction != QueueResource::Action::kDequeue) {
    SHOAL_ASSIGN_OR_RETURN(count, KnownSize(context, 1, "n"));
  }
  const std::vector<PartialShape> shapes = context.handle_shapes(0);
  for (int i = 0; i < context.num_outputs() && shapes.size() == context.num_outputs(); ++i) {
    PartialShape shape = shapes[i];
    if (kAction != QueueResource::Action::kDequeue) {
      shape.Insert(0, kAction == QueueResource::Action::kDequeueMany ? count : kUnknownDim);
    }
    context.set_output(i, std::move(shape));
  }
  return OkStatus();
}

Status Dequeue(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(QueueResource * queue,
                         QueueHolding(context, context.node().types.outputs));
  return queue->Dequeue(context, QueueResource::Action::kDequeue, 1);
}

template <QueueResource::Action kAction>
Status DequeueBatch(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(QueueResource * queue,
                         QueueHolding(context, context.node().types.outputs));
  if (queue->spec().shapes.empty()) {
    return InvalidArgument("to dequeue a batch, the queue's components need specified shapes");
  }
  return queue->Dequeue(context, kAction, IndexAt(context.input(1)));
}

Status Close(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(QueueResource * queue, context.InputResource<QueueResource>(0));
  if (!context.attrs()["cancel_pending_enqueues"].AsBool()) return queue->Close(context);
  queue->CloseAndCancelEnqueues();
  return OkStatus();
}

Status Size(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const QueueResource* queue, context.InputResource<QueueResource>(0));
  const int64_t size = queue->size();
  context.SetOutput(0, IndexTensor(DType::kInt32, {}, {&size, 1}));
  return OkStatus();
}

Status IsClosed(KernelContext& context) {
  SHOAL_ASSIGN_OR_RETURN(const QueueResource* queue, context.InputResource<QueueResource>(0));
  context.SetOutput(0, Tensor::Scalar(queue->is_closed()));
  return OkStatus();
}

template <Kind kKind>
OpBuilder Creation(OpBuilder op) {
  return op.Out("handle", DType::kResource)
      .TypeListAttr("component_types")
      .Attr("shapes", std::vector<PartialShape>())
      .Attr("capacity", -1)
      .Attr("container", "")
      .Attr("shared_name", "")
      .Stateful()
      .Shape(QueueHandleShape)
      .Cpu<QueueHandle<kKind>>()
      .ConstantCost()
      .KernelChecksShapes();
}

OpBuilder OnQueue(OpBuilder op) {
  return op.In("handle", DType::kResource).Stateful().Shape(ScalarOutputs);
}

OpBuilder Putting(OpBuilder op) {
  return OnQueue(op)
      .MovesElements()
      .In("components", TypeList("Tcomponents"))
      .TypeListAttr("Tcomponents")
      .Attr("timeout_ms", -1)
      .KernelChecksShapes();
}

template <QueueResource::Action kAction>
OpBuilder Taking(OpBuilder op) {
  return OnQueue(op)
      .MovesElements()
      .Out("components", TypeList("component_types"))
      .TypeListAttr("component_types")
      .Attr("timeout_ms", -1)
      .Shape(DequeueShape<kAction>);
}

// The size of an element is not known here; a batch is taken to have fair-sized ones.
int64_t BatchCost(const KernelContext& context) { return 256 * BoundedProduct(context.input(1)); }

}  // namespace

void DefineQueueOps(OpRegistry& ops) {
  using Action = QueueResource::Action;
  Creation<Kind::kFifo>(ops.Define("FIFOQueueV2", "A queue that hands out its oldest element."));
  Creation<Kind::kPaddingFifo>(
      ops.Define("PaddingFIFOQueueV2", "A FIFO queue that pads a batch to its largest element."));
  Creation<Kind::kRandomShuffle>(
      ops.Define("RandomShuffleQueueV2", "A queue that hands out an element chosen at random."))
      .Attr("min_after_dequeue", 0)
      .Attr("seed", 0)
      .Attr("seed2", 0);

  Putting(ops.Define("QueueEnqueueV2", "Adds an element, waiting for room.")).Cpu(Enqueue);
  Putting(ops.Define("QueueEnqueueManyV2", "Adds an element for each row, waiting for room."))
      .Cpu(EnqueueMany);
  Taking<Action::kDequeue>(ops.Define("QueueDequeueV2", "Takes an element, waiting for one."))
      .Cpu(Dequeue)
      .KernelChecksShapes();
  Taking<Action::kDequeueMany>(
      ops.Define("QueueDequeueManyV2", "Takes a batch of `n` elements, waiting for them."))
      .In("n", DType::kInt32)
      .Cpu(DequeueBatch<Action::kDequeueMany>)
      .Cost(BatchCost);
  Taking<Action::kDequeueUpTo>(
      ops.Define("QueueDequeueUpToV2", "Takes `n` elements, or what is left once it is closed."))
      .In("n", DType::kInt32)
      .Cpu(DequeueBatch<Action::kDequeueUpTo>)
      .Cost(BatchCost);
  OnQueue(ops.Define("QueueCloseV2", "Refuses further elements; those it holds can be taken."))
      .Attr("cancel_pending_enqueues", false)
      .Cpu(Close);
  OnQueue(ops.Define("QueueSizeV2", "How many elements the queue holds."))
      .Out("size", DType::kInt32)
      .Cpu(Size);
  OnQueue(ops.Define("QueueIsClosedV2", "Whether the queue is closed."))
      .Out("is_closed", DType::kBool)
      .Cpu(IsClosed);
}

}  // namespace shoal
