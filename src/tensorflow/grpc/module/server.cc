#include <grpc/byte_buffer.h>
#include <grpc/grpc_posix.h>
#include <grpc/grpc_security.h>

#include <atomic>

#include "base/errors.h"
#include "base/guarded.h"
#include "tensorflow/grpc/module/core.h"

namespace shoal::rpc {
namespace {

// Calls that come while none is asked for wait inside gRPC.
constexpr int kCallsAskedFor = 8;

// A grpc_server, which must outlive its calls and be shut down before it is destroyed. gRPC
// does not say which connection a call came on, so each connection has its own.
class Listener : public std::enable_shared_from_this<Listener> {
 public:
  Listener(grpc_completion_queue* queue, Server::Setup setup)
      : queue_(queue), setup_(std::move(setup)) {
    std::vector<grpc_arg> settings = TransportSettings(/*trusts_peer=*/!setup_.gate);
    // Callers may ping as they like. Our own pings have no deadline, since the answer to one may
    // be queued behind a large message.
    settings.insert(settings.end(),
                    {IntegerSetting(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0),
                     IntegerSetting(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0),
                     DurationSetting(GRPC_ARG_KEEPALIVE_TIME_MS, setup_.ping_period),
                     IntegerSetting(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, INT32_MAX)});
    const grpc_channel_args arguments{settings.size(), settings.data()};
    server_ = grpc_server_create(&arguments, nullptr);
    grpc_server_register_completion_queue(server_, queue_, nullptr);
    grpc_server_start(server_);
  }
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener() { grpc_server_destroy(server_); }

  const Server::Setup& setup() const { return setup_; }
  int open_calls() const { return open_calls_; }
  uint64_t total_calls() const { return total_calls_; }
  void NoteBegun() {
    ++open_calls_;
    ++total_calls_;
  }
  void NoteEnded() { --open_calls_; }
  void AskForCall();

  void Adopt(int socket) {
    grpc_server_credentials* plain_text = grpc_insecure_server_credentials_create();
    grpc_server_add_channel_from_fd(server_, socket, plain_text);
    grpc_server_credentials_release(plain_text);
  }

  void ShutDown() {
    *is_open_.Lock() = false;
    grpc_server_shutdown_and_notify(server_, queue_, shut_down_.Arm(shared_from_this()));
    grpc_server_cancel_all_calls(server_);
  }

 private:
  void OnShutDown(bool /*ok*/) {}

  grpc_completion_queue* const queue_;
  const Server::Setup setup_;
  std::atomic<int> open_calls_ = 0;
  std::atomic<uint64_t> total_calls_ = 0;
  grpc_server* server_;
  Guarded<bool> is_open_{true};
  OwnedCompletion<Listener, &Listener::OnShutDown> shut_down_;
};

// gRPC's side of a call. It lives until the call has ended.
class ServerCall : public std::enable_shared_from_this<ServerCall> {
 public:
  explicit ServerCall(std::shared_ptr<Listener> listener) : listener_(std::move(listener)) {
    grpc_call_details_init(&details_);
    grpc_metadata_array_init(&metadata_);
  }
  ServerCall(const ServerCall&) = delete;
  ServerCall& operator=(const ServerCall&) = delete;
  ~ServerCall() {
    grpc_byte_buffer_destroy(response_);
    grpc_metadata_array_destroy(&metadata_);
    grpc_call_details_destroy(&details_);
    if (call_ != nullptr) grpc_call_unref(call_);
  }

  void Await(grpc_server* server, grpc_completion_queue* queue) {
    SHOAL_CHECK(grpc_server_request_call(server, &call_, &details_, &metadata_, queue, queue,
                                         begun_.Arm(shared_from_this())) == GRPC_CALL_OK);
  }

  std::string_view method() const { return ViewOf(details_.method); }
  bool has_deadline() const { return details_.deadline.tv_sec != INT64_MAX; }

  void Respond(Outgoing response) {
    if (!ClaimAnswer()) return;
    response_ = ToByteBuffer(std::move(response));
    StartBatch(call_,
               {{.op = GRPC_OP_SEND_INITIAL_METADATA},
                {.op = GRPC_OP_SEND_MESSAGE, .data = {.send_message = {response_}}},
                {.op = GRPC_OP_SEND_STATUS_FROM_SERVER, .data = {.send_status_from_server = {}}}},
               answered_.Arm(shared_from_this()));
  }

  void Fail(Code code, std::string_view message) {
    if (!ClaimAnswer()) return;
    grpc_slice text = grpc_slice_from_copied_buffer(message.data(), message.size());
    StartBatch(call_,
               {{.op = GRPC_OP_SEND_INITIAL_METADATA},
                {.op = GRPC_OP_SEND_STATUS_FROM_SERVER,
                 .data = {.send_status_from_server = {.status = static_cast<grpc_status_code>(code),
                                                      .status_details = &text}}}},
               answered_.Arm(shared_from_this()));
    grpc_slice_unref(text);
  }

  void OnCancel(std::function<void()> callback) {
    {
      auto state = state_.Lock();
      if (state->is_answered) return;
      if (!state->has_ended) return state->on_cancel.swap(callback);
    }
    callback();
  }

 private:
  struct State {
    bool is_answered = false;
    bool has_ended = false;
    std::function<void()> on_cancel;
  };

  bool ClaimAnswer() {
    std::function<void()> unneeded;
    auto state = state_.Lock();
    unneeded.swap(state->on_cancel);
    return !std::exchange(state->is_answered, true) && !state->has_ended;
  }

  void OnBegun(bool ok) {
    if (!ok) return;
    listener_->NoteBegun();
    listener_->AskForCall();
    StartBatch(
        call_,
        {{.op = GRPC_OP_RECV_CLOSE_ON_SERVER, .data = {.recv_close_on_server = {&was_cancelled_}}}},
        ended_.Arm(shared_from_this()));
    const Server::Gate& gate = listener_->setup().gate;
    if (!gate) return Receive();
    gate(method(), [self = shared_from_this()](const Status& verdict) {
      verdict.ok() ? self->Receive() : self->Fail(verdict.code(), verdict.message());
    });
  }

  void Receive() {
    StartBatch(call_, {{.op = GRPC_OP_RECV_MESSAGE, .data = {.recv_message = {&request_}}}},
               received_.Arm(shared_from_this()));
  }

  void OnReceived(bool ok);
  void OnAnswered(bool /*ok*/) { grpc_byte_buffer_destroy(std::exchange(response_, nullptr)); }

  void OnEnded(bool /*ok*/) {
    listener_->NoteEnded();
    std::function<void()> on_cancel;
    {
      auto state = state_.Lock();
      state->has_ended = true;
      on_cancel.swap(state->on_cancel);
    }
    if (on_cancel) on_cancel();
  }

  const std::shared_ptr<Listener> listener_;
  grpc_call* call_ = nullptr;
  grpc_call_details details_;
  grpc_metadata_array metadata_;
  grpc_byte_buffer* request_ = nullptr;
  grpc_byte_buffer* response_ = nullptr;
  int was_cancelled_ = 0;
  Guarded<State> state_;
  OwnedCompletion<ServerCall, &ServerCall::OnBegun> begun_;
  OwnedCompletion<ServerCall, &ServerCall::OnReceived> received_;
  OwnedCompletion<ServerCall, &ServerCall::OnAnswered> answered_;
  OwnedCompletion<ServerCall, &ServerCall::OnEnded> ended_;
};

// The handler's side.
class CallHandle final : public IncomingCall {
 public:
  explicit CallHandle(std::shared_ptr<ServerCall> call) : call_(std::move(call)) {}
  ~CallHandle() override { call_->Fail(Code::kUnavailable, "the task has stopped"); }

  std::string_view method() const override { return call_->method(); }
  bool has_deadline() const override { return call_->has_deadline(); }
  void Respond(Outgoing response) override { call_->Respond(std::move(response)); }
  void Fail(const Status& failure) override { call_->Fail(failure.code(), failure.message()); }
  void OnCancel(std::function<void()> callback) override { call_->OnCancel(std::move(callback)); }

 private:
  const std::shared_ptr<ServerCall> call_;
};

void ServerCall::OnReceived(bool /*ok*/) {
  Result<Received> request = FromByteBuffer(std::exchange(request_, nullptr));
  if (!request.ok()) return Fail(request.status().code(), request.status().message());
  listener_->setup().handler(std::make_shared<CallHandle>(shared_from_this()), *std::move(request));
}

void Listener::AskForCall() {
  if (const auto is_open = is_open_.Lock(); *is_open)
    std::make_shared<ServerCall>(shared_from_this())->Await(server_, queue_);
}

class GrpcServer final : public Server {
 public:
  GrpcServer(std::shared_ptr<Listener> listener, int socket) : listener_(std::move(listener)) {
    for (int i = 0; i < kCallsAskedFor; ++i) listener_->AskForCall();
    listener_->Adopt(socket);
  }
  ~GrpcServer() override { listener_->ShutDown(); }

  int open_calls() const override { return listener_->open_calls(); }
  uint64_t total_calls() const override { return listener_->total_calls(); }

 private:
  const std::shared_ptr<Listener> listener_;
};

}  // namespace

std::unique_ptr<Server> StartServer(grpc_completion_queue* queue, int socket, Server::Setup setup) {
  return std::make_unique<GrpcServer>(std::make_shared<Listener>(queue, std::move(setup)), socket);
}

}  // namespace shoal::rpc
