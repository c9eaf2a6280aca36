#include "tensorflow/services/edge_routes.h"

#include "shoal/_interop/worker.pb.h"
#include "tensorflow/services/methods.h"
#include "tensorflow/services/protocol.h"

namespace shoal::interop {

class EdgeRoutes::OfStep final : public KeyedEdges, public std::enable_shared_from_this<OfStep> {
 public:
  OfStep(std::shared_ptr<const EdgeRoutes> routes, const std::shared_ptr<Step>& step,
         int64_t step_id)
      : routes_(std::move(routes)), step_(step), step_id_(step_id) {}

  bool Offer(const KeyedUse& use, Token value) override {
    Exchange::Offer offer{.tensor = std::move(value.tensor), .dtype = DTypeAt(use.port)};
    if (value.variable != nullptr)
      offer.variable = std::static_pointer_cast<VariableCell>(value.variable->shared_from_this());
    const bool waits = routes_->cleanup_ == Cleanup::kAtEnd;
    if (waits) {
      offer.on_taken = [self = shared_from_this(), port = use.port, iteration = use.iteration] {
        self->Deliver({Parcel::Kind::kRequest, port, iteration});
      };
    }
    routes_->exchange_->Put(step_id_, KeyOf(use), std::move(offer));
    return waits;
  }

  void Request(const KeyedUse& use) override {
    const Parcel addressed{.port = use.port, .iteration = use.iteration};
    if (routes_->routes_[use.port].source != nullptr) return Pull(KeyOf(use), addressed);
    routes_->exchange_->Take(step_id_, KeyOf(use),
                             [self = shared_from_this(), addressed](Result<Tensor> value) {
                               self->Arrive(addressed, std::move(value));
                             });
  }

  void End(const Status& status) override {
    static const Status& ended = *new Status(Aborted("the step has ended"));
    if (!status.ok()) pulls_.CancelAll(status);
    if (routes_->cleanup_ == Cleanup::kAtEnd)
      routes_->exchange_->End(step_id_, status.ok() ? ended : status);
  }

 private:
  DType DTypeAt(uint32_t port) const { return routes_->executable_->program().ports[port].dtype; }

  std::string KeyOf(const KeyedUse& use) const {
    const EdgeRoute& route = routes_->routes_[use.port];
    return EdgeKey(route.key_prefix, use.loops, route.dialect);
  }

  void Pull(std::string key, const Parcel& addressed) {
    RecvTensorRequest request;
    request.set_step_id(step_id_);
    request.set_rendezvous_key(std::move(key));
    request.set_request_id(NewRequestId());
    const auto on_response = [self = shared_from_this(), addressed, id = request.request_id()](
                                 const Status& status, RecvTensorResponse& response,
                                 std::vector<NamedValue> values) {
      self->pulls_.Remove(id).IgnoreError();
      if (response.require_ack()) self->Acknowledge(addressed.port, id);
      Parcel parcel = addressed;
      constexpr int64_t kNanosPerMicro = 1000;
      const int64_t micros = response.send_start_micros();
      parcel.sent_nanos =
          micros > 0 && micros < INT64_MAX / kNanosPerMicro ? micros * kNanosPerMicro : UnixNanos();
      if (!status.ok()) return self->Arrive(parcel, status);
      if (response.is_dead()) return self->Arrive(parcel, Tensor());
      if (values.empty()) return self->Arrive(parcel, Internal("a task answered without a tensor"));
      self->Arrive(parcel, std::move(values.back().tensor));
    };
    pulls_.Expect(request.request_id());
    pulls_.Attach(request.request_id(),
                  routes_->routes_[addressed.port].source->Call<RecvTensorResponse>(
                      method::kRecvTensor, request, on_response,
                      {.received_in = {RecvTensorResponse::kTensorFieldNumber}}));
  }

  void Acknowledge(uint32_t port, int64_t request_id) const {
    MarkRecvFinishedRequest request;
    request.set_request_id(request_id);
    routes_->routes_[port].source->Tell(method::kMarkRecvFinished, request);
  }

  void Arrive(Parcel parcel, Result<Tensor> value) const {
    if (!value.ok()) {
      if (const auto step = step_.lock()) step->Abort(value.status());
      return;
    }
    if (!value->has_value()) {
      parcel.kind = Parcel::Kind::kDead;
    } else if (DTypeAt(parcel.port) != DType::kInvalid) {
      parcel.kind = Parcel::Kind::kPulled;
      parcel.tensor = *std::move(value);
    }
    Deliver(std::move(parcel));
  }

  void Deliver(Parcel parcel) const {
    std::vector<Parcel> parcels;
    parcels.push_back(std::move(parcel));
    if (const auto step = step_.lock()) step->Deliver(std::move(parcels));
  }

  const std::shared_ptr<const EdgeRoutes> routes_;
  const std::weak_ptr<Step> step_;
  const int64_t step_id_;
  CallSet pulls_;
};

std::shared_ptr<KeyedEdges> EdgeRoutes::Open(const std::shared_ptr<Step>& step, StepId id) const {
  return Open(step, StockStepId(id));
}

std::shared_ptr<KeyedEdges> EdgeRoutes::Open(const std::shared_ptr<Step>& step,
                                             int64_t step_id) const {
  return std::make_shared<OfStep>(shared_from_this(), step, step_id);
}

// Stock keeps the higher bits for collective ops.
int64_t StockStepId(StepId id) {
  return static_cast<int64_t>((id.session + id.step) & ((uint64_t{1} << 56) - 1));
}

}  // namespace shoal::interop
