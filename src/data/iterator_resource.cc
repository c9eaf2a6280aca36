#include "data/iterator_resource.h"

#include <algorithm>

#include "data/gatherer.h"
#include "data/read_ahead.h"
#include "tensor/variant.h"

namespace shoal::data {
namespace {

// One element is made while a step uses the last, and one more covers for an uneven step.
constexpr int64_t kUnaskedElements = 2;

Status WaitCancelled() { return Cancelled("the wait for input was cancelled"); }

Status Uninitialized() {
  return FailedPrecondition(
      "the iterator has not been initialized; run its initializer before getting an element");
}

}  // namespace

ElementSpec::ElementSpec(const Attrs& attrs)
    : types(attrs["output_types"].AsTypes()), shapes(attrs["output_shapes"].AsShapes()) {
  shapes.resize(types.size(), PartialShape::Unknown());
}

Status ElementSpec::Check(const Element& element) const {
  if (element.size() != types.size()) {
    return InvalidArgument("the dataset gave ", element.size(), " components, not ", types.size());
  }
  for (size_t i = 0; i < types.size(); ++i) {
    if (element[i].dtype() == types[i] && shapes[i].CouldBe(element[i].shape())) continue;
    return InvalidArgument("component ", i, " of the element is ", element[i].dtype(),
                           element[i].shape(), ", but must be ", types[i], shapes[i]);
  }
  return OkStatus();
}

Status ElementSpec::CheckFits(const ElementSpec& other) const {
  if (types.empty() || other.types.empty()) return OkStatus();
  if (types == other.types && std::ranges::equal(shapes, other.shapes, &PartialShape::CouldBe)) {
    return OkStatus();
  }
  return InvalidArgument("the iterator's elements have types (", StrJoin(types), ") and shapes (",
                         StrJoin(shapes), "), not (", StrJoin(other.types), ") and (",
                         StrJoin(other.shapes), ")");
}

IteratorResource::IteratorResource(ElementSpec spec, bool is_awaited)
    : spec_(std::move(spec)),
      state_(State{.unstarted = is_awaited ? OkStatus() : Uninitialized()}) {}

IteratorResource::~IteratorResource() = default;

Resource::Facts IteratorResource::Describe() const {
  const auto state = state_.Lock();
  return {{"elements_given", state->elements},
          {"elements_ready", state->iterator != nullptr ? state->iterator->size() : 0},
          {"steps_waiting_for_input", std::ssize(state->waiting)}};
}

size_t IteratorResource::bytes() const {
  const auto state = state_.Lock();
  return state->iterator != nullptr ? state->iterator->bytes() : 0;
}

void IteratorResource::Start(Result<DatasetPtr> dataset) {
  std::unique_ptr<ReadAhead> iterator;
  if (dataset.ok()) {
    const Dataset::Traits traits = (*dataset)->traits();
    if (!traits.is_buffered) dataset = Prefetched(*dataset, traits.is_pure ? kUnaskedElements : 0);
    IteratorContext context([weak = weak_from_this()] {
      if (const auto self = weak.lock()) static_cast<IteratorResource&>(*self).Serve();
    });
    iterator.reset(static_cast<ReadAhead*>((*dataset)->Open(context).release()));
  }
  if (auto state = state_.Lock(); !dropped() || !dataset.ok()) {
    state->iterator.swap(iterator);
    state->unstarted = dataset.status();
    state->elements = 0;
  }
  iterator.reset();
  Serve();
}

void IteratorResource::Clear() {
  Start(Cancelled("the iterator was destroyed, as by a reset or the end of its session"));
}

Status IteratorResource::GetNext(KernelContext& context, bool as_optional) {
  Request request{&context.node(), as_optional};
  if (auto state = state_.Lock(); !state->waiting.empty() || !Answer(*state, request)) {
    const uint64_t ticket = request.ticket = ++state->last_ticket;
    Line line{std::move(request)};
    line.front().resumption =
        context.Suspend([self = std::static_pointer_cast<IteratorResource>(shared_from_this()),
                         ticket] { self->Cancel(ticket); });
    state->waiting.splice(state->waiting.end(), line);
    return OkStatus();
  }
  SHOAL_ASSIGN_OR_RETURN(Element outputs, OutputsOf(request));
  for (int i = 0; i < context.num_outputs(); ++i) context.SetOutput(i, std::move(outputs[i]));
  return OkStatus();
}

bool IteratorResource::Answer(State& state, Request& request) {
  if (request.resumption != nullptr && request.resumption->is_abandoned()) {
    request.status = WaitCancelled();
    return true;
  }
  if (state.iterator == nullptr) {
    request.status = state.unstarted;
    return !request.status.ok();
  }
  const Result<Poll> poll = NextCaught(*state.iterator, 1, request.run);
  request.status = poll.status();
  state.elements += IsReady(poll) ? 1 : 0;
  return !IsPending(poll);
}

void IteratorResource::Serve() {
  Line answered;
  {
    auto state = state_.Lock();
    Line& waiting = state->waiting;
    while (!waiting.empty() && Answer(*state, waiting.front())) {
      answered.splice(answered.end(), waiting, waiting.begin());
    }
  }
  for (Request& request : answered) {
    Result<Element> outputs = OutputsOf(request);
    request.run = {};
    request.resumption->Finish(std::move(outputs));
  }
}

void IteratorResource::Cancel(uint64_t ticket) {
  std::shared_ptr<Resumption> resumption;
  {
    auto state = state_.Lock();
    const auto request = std::ranges::find(state->waiting, ticket, &Request::ticket);
    if (request == state->waiting.end()) return;
    resumption = std::move(request->resumption);
    state->waiting.erase(request);
  }
  resumption->Finish(WaitCancelled());
}

Result<Element> IteratorResource::OutputsOf(const Request& request) try {
  SHOAL_RETURN_IF_ERROR(request.status);
  if (request.run.empty()) {
    if (!request.as_optional) return OutOfRange("End of sequence");
    return Element{VariantTensor({.kind = Variant::Kind::kNone})};
  }
  Element element = request.run.At(0);
  SHOAL_RETURN_IF_ERROR(ElementSpec(request.node->attrs).Check(element));
  if (!request.as_optional) return element;
  Variant optional{.kind = Variant::Kind::kSome};
  for (Tensor& component : element) optional.items.push_back(optional.Admit(std::move(component)));
  return Element{VariantTensor(std::move(optional))};
} catch (const std::exception&) {
  return CurrentExceptionStatus();
}

}  // namespace shoal::data
