#include "tensorflow/services/stub.h"

#include "base/errors.h"
#include "tensorflow/services/protocol.h"

namespace shoal::interop {

std::shared_ptr<WatchedChannel> Stub::channel() {
  auto channel = channel_.Lock();
  if (*channel == nullptr || !(*channel)->silence().ok())
    *channel = std::make_shared<WatchedChannel>(runtime_, address_, peer_timeout_);
  return *channel;
}

std::shared_ptr<rpc::OutgoingCall> Stub::Start(const char* method, const Message& request,
                                               CallOptions options, Message& response,
                                               OnValues done) {
  Result<rpc::Outgoing> bytes = WriteMessage(request, options.sent_in, std::move(options.sent));
  if (!bytes.ok()) {
    done(bytes.status());
    return nullptr;
  }
  const std::shared_ptr<rpc::Channel> used = channel();
  auto on_response = [self = shared_from_this(), used, &response, field = options.received_in,
                      done = std::move(done)](Result<rpc::Received> received) mutable {
    if (!received.ok()) return done(self->Explain(received.status(), used));
    if (self->traffic_ != nullptr) self->traffic_->received += received->size;
    ReadSoon(*std::move(received), [&response, field, done = std::move(done)](const auto& bytes) {
      done(ReadMessage(bytes, response, field));
    });
  };
  return used->Call(method, *std::move(bytes), options.timeout, std::move(on_response));
}

void Stub::Tell(const char* method, const Message& request, std::function<void()> done) {
  constexpr std::chrono::seconds kPatience(10);
  Result<rpc::Outgoing> bytes = WriteMessage(request);
  channel()->Call(method, bytes.ok() ? *std::move(bytes) : rpc::Outgoing(), kPatience,
                  [done = std::move(done)](const Result<rpc::Received>&) {
                    if (done) done();
                  });
}

// kUnavailable may also be a step's failure that the server passes on.
Status Stub::Explain(const Status& failure, const std::shared_ptr<rpc::Channel>& used) {
  if (failure.code() != Code::kUnavailable)
    return FromStock(static_cast<int>(failure.code()), failure.message());
  if (!used->IsConnected()) {
    if (auto channel = channel_.Lock(); *channel == used) *channel = nullptr;
  }
  return failure.Prefixed(StrCat("a call to ", name_, " failed: "));
}

void CallSet::Attach(uint64_t id, const std::shared_ptr<rpc::OutgoingCall>& call) {
  {
    auto calls = calls_.Lock();
    const auto entry = calls->find(id);
    if (entry == calls->end()) return;
    entry->second.call = call;
    if (entry->second.cause.ok()) return;
  }
  call->Cancel();
}

Status CallSet::Remove(uint64_t id) {
  const auto entry = calls_.Lock()->extract(id);
  return entry.empty() ? OkStatus() : entry.mapped().cause;
}

bool CallSet::Cancel(uint64_t id, const Status& cause) {
  std::shared_ptr<rpc::OutgoingCall> call;
  {
    auto calls = calls_.Lock();
    const auto entry = calls->find(id);
    if (entry == calls->end()) return false;
    if (entry->second.cause.ok()) entry->second.cause = cause;
    call = entry->second.call;
  }
  if (call != nullptr) call->Cancel();
  return true;
}

void CallSet::CancelAll(const Status& cause) {
  std::vector<uint64_t> ids;
  {
    const auto calls = calls_.Lock();
    for (const auto& [id, entry] : *calls) ids.push_back(id);
  }
  for (const uint64_t id : ids) Cancel(id, cause);
}

}  // namespace shoal::interop
