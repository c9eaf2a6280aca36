#include "cluster/connection.h"

#include "base/buffer_pool.h"
#include "base/errors.h"
#include "base/log.h"
#include "base/threads.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

void Count(const Frame& frame, std::atomic<uint64_t>& total) {
  size_t bytes = frame.header.size();
  for (const Tensor& tensor : frame.tensors) bytes += ContentBytes(tensor);
  total.fetch_add(bytes, std::memory_order_relaxed);
}

}  // namespace

Status NoMemoryForResponse(const Connection& from) {
  return ResourceExhausted("out of memory to receive the results here, or to send them on ",
                           from.peer().task, "; here, ", DescribeMemory());
}

std::string DescribePeer(const std::string& task, const std::string& address) {
  if (address.empty()) return task.empty() ? "a client" : task;
  return task.empty() ? address : StrCat(task, " (", address, ")");
}

Connection::Connection(std::shared_ptr<Link> link, std::string address,
                       std::weak_ptr<Handler> handler, std::shared_ptr<Traffic> traffic,
                       Origin origin)
    : link_(std::move(link)),
      address_(std::move(address)),
      handler_(std::move(handler)),
      traffic_(std::move(traffic)),
      origin_(std::move(origin)) {}

void Connection::Send(Frame frame) {
  Count(frame, traffic_->sent);
  const Status sent = link_->Send(std::move(frame));
  // A link that had no memory for the frame stays open, and the peer would wait for ever.
  if (!sent.ok() && sent.code() != Code::kUnavailable) Close(sent);
}

void Connection::Close(const Status& cause) {
  if (auto state = state_.Lock(); state->cause.ok()) state->cause = cause;
  Close();
}

Status Connection::loss() const {
  return Unavailable("lost ", DescribePeer(peer().task, address_), ": ", cause().message(),
                     ". Read that task's log; if it has ended, restart it and make a new session.");
}

bool Connection::Expect(uint64_t id, OnResponse& on_response) {
  if (auto state = state_.Lock(); !is_lost()) {
    state->awaited.emplace(id, std::move(on_response));
    return true;
  }
  on_response(*this, nullptr);
  return false;
}

Connection::OnResponse Connection::TakeCallback(uint64_t id) {
  auto entry = state_.Lock()->awaited.extract(id);
  return entry.empty() ? nullptr : std::move(entry.mapped());
}

// Small tensors travel free: counting them would cost more than holding them.
int64_t Connection::PriceOf(size_t tensor_bytes) {
  constexpr size_t kFreeBytes = 64 << 10;
  return tensor_bytes < kFreeBytes ? 0 : static_cast<int64_t>(tensor_bytes);
}

bool Connection::TakeCredit(int64_t price) {
  if (credit_.fetch_sub(price) >= price) return true;
  RefundCredit(price);
  return false;
}

std::shared_ptr<const void> Connection::CreditFor(size_t tensor_bytes) {
  const int64_t price = PriceOf(tensor_bytes);
  if (price == 0) return nullptr;
  return {this, [self = shared_from_this(), price](const void*) { self->ReturnCredit(price); }};
}

void Connection::ReturnCredit(int64_t bytes) {
  if (credit_owed_.fetch_add(bytes) + bytes < kCreditBytes / 4) return;
  // A parcel may be dropped under a lock, where nothing can be sent.
  Schedule([self = shared_from_this(), owed = credit_owed_.exchange(0)] {
    Frame frame = FrameOf(CreditMessage{owed});
    frame.urgent = true;
    self->Send(std::move(frame));
  });
}

void Connection::OnFrame(Frame frame) try {
  Count(frame, traffic_->received);
  Decoder message(frame);
  const auto type = message.Read<MessageType>();
  // The handlers of these fail only what the tensors were for.
  const bool may_be_incomplete = type == MessageType::kStep || type == MessageType::kRegisterPlan ||
                                 type == MessageType::kClientRequest ||
                                 type == MessageType::kRemoteOrder ||
                                 type == MessageType::kBackUp || type == MessageType::kResponse;
  if (message.is_incomplete() && !may_be_incomplete) {
    const Status cause =
        Unavailable("there was no memory here for its tensors; ", DescribeMemory());
    Log(LogLevel::kWarning, "closing the connection to ", DescribePeer(peer().task, address_), ": ",
        cause.message());
    return Close(cause);
  }
  if (type == MessageType::kResponse) {
    const auto id = message.Read<uint64_t>();
    if (const OnResponse on_response = message.ok() ? TakeCallback(id) : nullptr)
      on_response(*this, &message);
  } else if (type == MessageType::kCredit) {
    RefundCredit(message.Read<CreditMessage>().bytes);
  } else if (const std::shared_ptr<Handler> handler = handler_.lock()) {
    handler->OnMessage(*this, type, message);
  }
  if (!message.ok()) {
    Log(LogLevel::kWarning, "closing the connection to ", DescribePeer(peer().task, address_),
        ": it sent a malformed message");
    Close();
  }
} catch (const std::exception&) {
  // What the message was for is not known here, and closing ends whatever waits for it.
  const Status cause = CurrentExceptionStatus();
  Log(LogLevel::kError, "closing the connection to ", DescribePeer(peer().task, address_), ": ",
      cause.message());
  Close(cause);
}

void Connection::OnClosed(const Status& cause) {
  std::unordered_map<uint64_t, OnResponse> awaited;
  {
    auto state = state_.Lock();
    if (state->cause.ok()) state->cause = cause;
    is_lost_ = true;
    awaited.swap(state->awaited);
  }
  if (const std::shared_ptr<Handler> handler = handler_.lock()) handler->OnLost(*this);
  for (const auto& [id, on_response] : awaited) on_response(*this, nullptr);
}

}  // namespace shoal
