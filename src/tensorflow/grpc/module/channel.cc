#include <grpc/byte_buffer.h>
#include <grpc/grpc_security.h>

#include "base/errors.h"
#include "tensorflow/grpc/module/core.h"

namespace shoal::rpc {
namespace {

gpr_timespec DeadlineIn(std::chrono::milliseconds timeout) {
  if (timeout.count() == 0) return gpr_inf_future(GPR_CLOCK_MONOTONIC);
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                      gpr_time_from_millis(timeout.count(), GPR_TIMESPAN));
}

class ClientCall final : public OutgoingCall, public std::enable_shared_from_this<ClientCall> {
 public:
  ClientCall(grpc_call* call, std::shared_ptr<Channel> channel, Channel::OnResponse on_response)
      : call_(call), channel_(std::move(channel)), on_response_(std::move(on_response)) {
    grpc_metadata_array_init(&leading_);
    grpc_metadata_array_init(&trailing_);
  }
  ~ClientCall() override {
    grpc_slice_unref(text_);
    grpc_metadata_array_destroy(&leading_);
    grpc_metadata_array_destroy(&trailing_);
    grpc_call_unref(call_);
  }

  void Start(Outgoing request) {
    request_ = ToByteBuffer(std::move(request));
    StartBatch(
        call_,
        {{.op = GRPC_OP_SEND_INITIAL_METADATA},
         {.op = GRPC_OP_SEND_MESSAGE, .data = {.send_message = {request_}}},
         {.op = GRPC_OP_SEND_CLOSE_FROM_CLIENT},
         {.op = GRPC_OP_RECV_INITIAL_METADATA, .data = {.recv_initial_metadata = {&leading_}}},
         {.op = GRPC_OP_RECV_MESSAGE, .data = {.recv_message = {&response_}}},
         {.op = GRPC_OP_RECV_STATUS_ON_CLIENT,
          .data = {.recv_status_on_client = {&trailing_, &code_, &text_, nullptr}}}},
        ended_.Arm(shared_from_this()));
  }

  void Cancel() override { grpc_call_cancel(call_, nullptr); }

 private:
  void OnEnded(bool /*ok*/) {
    grpc_byte_buffer_destroy(request_);
    Result<Received> response = FromByteBuffer(response_);
    if (code_ != GRPC_STATUS_OK) {
      const bool is_known = code_ > GRPC_STATUS_OK && code_ <= GRPC_STATUS_UNAUTHENTICATED;
      response =
          Status(is_known ? static_cast<Code>(code_) : Code::kUnknown, std::string(ViewOf(text_)));
    }
    std::exchange(on_response_, nullptr)(std::move(response));
    channel_ = nullptr;
  }

  grpc_call* const call_;
  std::shared_ptr<Channel> channel_;
  Channel::OnResponse on_response_;
  grpc_byte_buffer* request_ = nullptr;
  grpc_byte_buffer* response_ = nullptr;
  grpc_metadata_array leading_;
  grpc_metadata_array trailing_;
  grpc_status_code code_ = GRPC_STATUS_UNKNOWN;
  grpc_slice text_ = grpc_empty_slice();
  OwnedCompletion<ClientCall, &ClientCall::OnEnded> ended_;
};

class Watch {
 public:
  static Completion* Arm(std::function<void()> callback) {
    const auto watch = std::make_shared<Watch>();
    watch->callback_ = std::move(callback);
    return watch->changed_.Arm(watch);
  }

 private:
  void OnChanged(bool /*ok*/) { callback_(); }

  std::function<void()> callback_;
  OwnedCompletion<Watch, &Watch::OnChanged> changed_;
};

class GrpcChannel final : public Channel, public std::enable_shared_from_this<GrpcChannel> {
 public:
  GrpcChannel(grpc_completion_queue* queue, const std::string& address,
              std::chrono::milliseconds send_timeout)
      : queue_(queue) {
    std::vector<grpc_arg> settings = TransportSettings(/*trusts_peer=*/true);
    // gRPC sets TCP_USER_TIMEOUT only along with pings, for which stock hangs up if they are
    // frequent. So they are as rare as can be.
    settings.push_back(
        DurationSetting(GRPC_ARG_KEEPALIVE_TIME_MS, std::chrono::milliseconds::max()));
    settings.push_back(DurationSetting(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, send_timeout));
    settings.insert(settings.end(), {IntegerSetting(GRPC_ARG_ENABLE_HTTP_PROXY, 0),
                                     IntegerSetting(GRPC_ARG_ENABLE_RETRIES, 0),
                                     IntegerSetting(GRPC_ARG_CLIENT_IDLE_TIMEOUT_MS, INT32_MAX),
                                     // A new channel must not inherit the back-off of an old one.
                                     IntegerSetting(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1)});
    const grpc_channel_args arguments{settings.size(), settings.data()};
    grpc_channel_credentials* plain_text = grpc_insecure_credentials_create();
    channel_ = grpc_channel_create(("dns:///" + address).c_str(), plain_text, &arguments);
    grpc_channel_credentials_release(plain_text);
  }
  ~GrpcChannel() override { grpc_channel_destroy(channel_); }

  std::shared_ptr<OutgoingCall> Call(const char* method, Outgoing request,
                                     std::chrono::milliseconds timeout,
                                     OnResponse on_response) override {
    auto call = std::make_shared<ClientCall>(
        grpc_channel_create_call(channel_, nullptr, GRPC_PROPAGATE_DEFAULTS, queue_,
                                 grpc_slice_from_static_string(method), nullptr,
                                 DeadlineIn(timeout), nullptr),
        shared_from_this(), std::move(on_response));
    call->Start(std::move(request));
    return call;
  }

  bool IsConnected() const override {
    return grpc_channel_check_connectivity_state(channel_, 0) == GRPC_CHANNEL_READY;
  }

  void WhenDisconnected(std::function<void()> callback) override {
    grpc_channel_watch_connectivity_state(channel_, GRPC_CHANNEL_READY,
                                          gpr_inf_future(GPR_CLOCK_MONOTONIC), queue_,
                                          Watch::Arm(std::move(callback)));
  }

 private:
  grpc_completion_queue* const queue_;
  grpc_channel* channel_;
};

}  // namespace

std::shared_ptr<Channel> OpenChannel(grpc_completion_queue* queue, const std::string& address,
                                     std::chrono::milliseconds send_timeout) {
  return std::make_shared<GrpcChannel>(queue, address, send_timeout);
}

}  // namespace shoal::rpc
