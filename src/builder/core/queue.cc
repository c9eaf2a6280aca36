#include "shoal/queue.h"

#include <openssl/evp.h>

#include "builder/core/state.h"
#include "shoal/ops.h"

namespace shoal {
namespace {

using builder::Refuse;

Queue Create(const Graph& graph, std::string_view op, std::string_view default_name,
             const QueueOptions& options, Attrs attrs = {}) {
  attrs.Set("component_types", options.dtypes);
  attrs.Set("shapes", options.shapes);
  attrs.Set("capacity", options.capacity);
  attrs.Set("shared_name", options.shared_name);
  const std::string_view name = options.name.empty() ? default_name : options.name;
  return {graph.AddOp(op, {}, std::move(attrs), name).output(), options.dtypes, options.shapes};
}

// The op seed that TensorFlow gives a shared queue: the first 32 bits of an MD5 digest, less the
// highest. Every graph must arrive at the same one, whatever else it holds.
int64_t SeedOfSharedQueue(int64_t graph_seed, std::string_view shared_name) {
  const std::string text = StrCat(graph_seed, shared_name);
  unsigned char digest[EVP_MAX_MD_SIZE];
  if (EVP_Digest(text.data(), text.size(), digest, nullptr, EVP_md5(), nullptr) != 1) {
    Refuse("this system has no MD5, so give the shared queue '", shared_name, "' a seed");
  }
  return (digest[0] & 0x7F) << 24 | digest[1] << 16 | digest[2] << 8 | digest[3];
}

// `name`, or else the queue's own last name with `suffix`.
std::string NameFor(const Queue& queue, std::string_view name, std::string_view suffix) {
  if (!name.empty()) return std::string(name);
  const std::string& own = queue.handle().op().name();
  return StrCat(own.substr(own.rfind('/') + 1), suffix);
}

Operation Put(const Queue& queue, const std::vector<Input>& components, bool is_batch,
              const std::string& name) {
  if (components.size() != queue.dtypes().size()) {
    Refuse("queue '", queue.handle().op().name(), "' takes ", queue.dtypes().size(),
           " components, not ", components.size());
  }
  const Graph graph = queue.handle().graph();
  const Scope named = graph.NameScope(name);
  std::vector<Input> inputs = {queue.handle()};
  PartialShape batch = is_batch ? PartialShape::OfRank(1) : PartialShape();
  for (size_t i = 0; i < components.size(); ++i) {
    const Output value =
        ops::Constant(graph, components[i], queue.dtypes()[i], StrCat("component_", i));
    const PartialShape shape = value.shape();
    const PartialShape wanted =
        queue.shapes().empty() ? PartialShape::Unknown() : batch.Concat(queue.shapes()[i]);
    if (!shape.CouldBe(wanted) || (is_batch && shape.rank() == 0)) {
      Refuse("component ", i, " has shape ", shape, ", which is incompatible with ", wanted);
    }
    if (is_batch && shape.dim(0) != kUnknownDim) batch.set_dim(0, shape.dim(0));
    inputs.emplace_back(value);
  }
  return graph.AddOp(is_batch ? "QueueEnqueueManyV2" : "QueueEnqueueV2", inputs, {},
                     graph.name_scope());
}

std::vector<Output> Take(const Queue& queue, std::string_view op, const std::vector<Input>& inputs,
                         const PartialShape& batch, const std::string& name) {
  std::vector<Output> components =
      ops::AddOp(op, inputs, {{"component_types", queue.dtypes()}}, name).outputs();
  for (size_t i = 0; i < queue.shapes().size(); ++i) {
    components[i].set_shape(batch.Concat(queue.shapes()[i]));
  }
  return components;
}

}  // namespace

Queue Queue::Fifo(const Graph& graph, const QueueOptions& options) {
  return Create(graph, "FIFOQueueV2", "fifo_queue", options);
}

Queue Queue::PaddingFifo(const Graph& graph, const QueueOptions& options) {
  return Create(graph, "PaddingFIFOQueueV2", "padding_fifo_queue", options);
}

Queue Queue::RandomShuffle(const Graph& graph, const QueueOptions& options,
                           int64_t min_after_dequeue, std::optional<int64_t> seed) {
  Attrs attrs = ops::SeedAttrs(graph, seed);
  if (!seed && graph.seed() && !options.shared_name.empty()) {
    attrs.Set("seed2", SeedOfSharedQueue(attrs["seed"].AsInt(), options.shared_name));
  }
  attrs.Set("min_after_dequeue", min_after_dequeue);
  return Create(graph, "RandomShuffleQueueV2", "random_shuffle_queue", options, std::move(attrs));
}

Queue::Queue(Output handle, std::vector<DType> dtypes, std::vector<PartialShape> shapes)
    : handle_(handle), dtypes_(std::move(dtypes)), shapes_(std::move(shapes)) {
  if (!shapes_.empty() && shapes_.size() != dtypes_.size()) {
    Refuse("a queue of ", dtypes_.size(), " components was given ", shapes_.size(), " shapes");
  }
}

Operation Queue::Enqueue(const std::vector<Input>& components, std::string_view name) const {
  return Put(*this, components, false, NameFor(*this, name, "_enqueue"));
}

Operation Queue::EnqueueMany(const std::vector<Input>& components, std::string_view name) const {
  return Put(*this, components, true, NameFor(*this, name, "_EnqueueMany"));
}

std::vector<Output> Queue::Dequeue(std::string_view name) const {
  return Take(*this, "QueueDequeueV2", {handle_}, {}, NameFor(*this, name, "_Dequeue"));
}

std::vector<Output> Queue::DequeueMany(const Input& count, std::string_view name) const {
  return Take(*this, "QueueDequeueManyV2", {handle_, count}, PartialShape::OfRank(1),
              NameFor(*this, name, "_DequeueMany"));
}

std::vector<Output> Queue::DequeueUpTo(const Input& count, std::string_view name) const {
  return Take(*this, "QueueDequeueUpToV2", {handle_, count}, PartialShape::OfRank(1),
              NameFor(*this, name, "_DequeueUpTo"));
}

Operation Queue::Close(bool cancel_pending_enqueues, std::string_view name) const {
  return ops::AddOp("QueueCloseV2", {handle_},
                    {{"cancel_pending_enqueues", cancel_pending_enqueues}},
                    NameFor(*this, name, "_Close"));
}

Output Queue::IsClosed(std::string_view name) const {
  return ops::Apply("QueueIsClosedV2", {handle_}, {}, NameFor(*this, name, "_Is_Closed"));
}

Output Queue::Size(std::string_view name) const {
  return ops::Apply("QueueSizeV2", {handle_}, {}, NameFor(*this, name, "_Size"));
}

}  // namespace shoal
