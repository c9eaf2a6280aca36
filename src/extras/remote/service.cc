#include "extras/remote/service.h"

#include "extras/remote/order_queue.h"

namespace shoal::remote {
namespace {

bool IsWellFormed(const Order& order) {
  if (order.kind == Order::Kind::kCompile) return order.results.size() == 1;
  if (order.kind == Order::Kind::kExecute) return !order.handles.empty();
  return order.kind <= Order::Kind::kDownload;
}

}  // namespace

Service::Service(Site site) : site_(std::move(site)), usage_(std::make_shared<Guarded<Usage>>()) {}

Service::~Service() {
  const auto clients = std::exchange(*clients_.Lock(), {});
  for (const auto& [connection, queue] : clients) queue->Close();
}

void Service::OnMessage(Connection& from, MessageType type, Decoder& message) {
  if (type != MessageType::kRemoteOrder) return message.Fail();
  const auto request = message.Read<uint64_t>();
  auto order = message.Read<Order>();
  if (!message.ok() || !IsWellFormed(order)) return message.Fail();
  if (message.is_incomplete()) {
    if (order.kind > Order::Kind::kCompile) return message.Fail();
    order = {.kind = Order::Kind::kLackedMemory, .results = std::move(order.results)};
  }
  const std::shared_ptr<OrderQueue> queue = [&] {
    const auto clients = clients_.Lock();
    std::shared_ptr<OrderQueue>& known = (*clients)[&from];
    if (known == nullptr)
      known = std::make_shared<OrderQueue>(from.shared_from_this(), site_, usage_);
    return known;
  }();
  queue->Add(request, std::move(order));
}

void Service::OnLost(Connection& lost) {
  const auto client = clients_.Lock()->extract(&lost);
  if (!client.empty()) client.mapped()->Close();
}

}  // namespace shoal::remote
