#include "tensorflow/services/watched_channel.h"

#include <atomic>

#include "base/errors.h"
#include "net/settings.h"
#include "net/timer.h"

namespace shoal::interop {
namespace {

constexpr int kTicksUntilSilent = 6;

// gRPC makes these codes up itself when it hears nothing.
bool CameFromServer(const Status& outcome) {
  const Code code = outcome.code();
  return code != Code::kUnavailable && code != Code::kDeadlineExceeded && code != Code::kCancelled;
}

}  // namespace

WatchedChannel::WatchedChannel(rpc::Runtime& runtime, std::string address,
                               std::chrono::milliseconds peer_timeout)
    : runtime_(runtime),
      address_(std::move(address)),
      peer_timeout_(peer_timeout),
      channel_(runtime.NewChannel(address_, peer_timeout)) {}

std::shared_ptr<rpc::OutgoingCall> WatchedChannel::Call(const char* method, rpc::Outgoing request,
                                                        std::chrono::milliseconds timeout,
                                                        OnResponse on_response) {
  const uint64_t id = [&] {
    auto state = state_.Lock();
    if (!std::exchange(state->is_ticking, true)) AwaitTick();
    state->calls.emplace(state->next_call, nullptr);
    return state->next_call++;
  }();
  auto on_end = [self = shared_from_this(), id,
                 on_response = std::move(on_response)](Result<rpc::Received> response) {
    {
      auto state = self->state_.Lock();
      state->calls.erase(id);
      if (CameFromServer(response.status())) {
        state->silent_ticks = 0;
      } else if (!state->silence.ok()) {
        response = state->silence;
      }
    }
    on_response(std::move(response));
  };
  std::shared_ptr<rpc::OutgoingCall> call =
      channel_->Call(method, std::move(request), timeout, std::move(on_end));
  auto state = state_.Lock();
  if (const auto open = state->calls.find(id); open != state->calls.end()) open->second = call;
  return call;
}

void WatchedChannel::WhenDisconnected(std::function<void()> callback) {
  const auto once = [callback = std::move(callback),
                     has_run = std::make_shared<std::atomic<bool>>(false)] {
    if (!has_run->exchange(true)) callback();
  };
  state_.Lock()->on_silence.emplace_back(once);
  channel_->WhenDisconnected(once);
}

void WatchedChannel::AwaitTick() {
  RunAfter(peer_timeout_ / kTicksUntilSilent, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->Tick();
  });
}

void WatchedChannel::Tick() {
  int silent_ticks = 0;
  std::shared_ptr<rpc::Channel> spare;
  {
    auto state = state_.Lock();
    state->is_ticking = !state->calls.empty();
    if (!state->is_ticking) {
      state->silent_ticks = 0;
      spare = std::move(state->spare);
      return;
    }
    AwaitTick();
    silent_ticks = ++state->silent_ticks;
    if (silent_ticks >= 3 && state->spare == nullptr)
      state->spare = runtime_.NewChannel(address_, peer_timeout_);
    spare = state->spare;
  }
  if (silent_ticks >= kTicksUntilSilent) return GiveUp();
  // Besides asking, this makes the system notice if only this connection has been cut.
  if (silent_ticks == 2) Probe(*channel_);
  if (silent_ticks >= 3) Probe(*spare);
}

void WatchedChannel::Probe(rpc::Channel& channel) {
  channel.Call("/grpc.health.v1.Health/Check", {}, peer_timeout_,
               [weak = weak_from_this()](const Result<rpc::Received>& response) {
                 const auto self = weak.lock();
                 if (self != nullptr && CameFromServer(response.status()))
                   self->state_.Lock()->silent_ticks = 0;
               });
}

void WatchedChannel::GiveUp() {
  std::vector<std::function<void()>> callbacks;
  decltype(State::calls) calls;
  {
    auto state = state_.Lock();
    state->silence = Unavailable("the peer was silent for nearly ", InSeconds(peer_timeout_),
                                 " (SHOAL_PEER_TIMEOUT sets the limit)");
    callbacks.swap(state->on_silence);
    calls = state->calls;
  }
  for (const auto& callback : callbacks) callback();
  for (const auto& [id, call] : calls) {
    if (call != nullptr) call->Cancel();
  }
}

}  // namespace shoal::interop
