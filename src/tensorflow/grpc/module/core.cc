#include "tensorflow/grpc/module/core.h"

#include <grpc/byte_buffer.h>
#include <grpc/slice_buffer.h>

#include <algorithm>

#include "base/errors.h"
#include "base/memory_limit.h"
#include "base/spin.h"
#include "base/threads.h"

namespace shoal::rpc {
namespace {

template <typename Owner>
grpc_slice SliceOwning(Owner* owner, const void* bytes, size_t size) {
  return grpc_slice_new_with_user_data(
      const_cast<void*>(bytes), size, [](void* held) { delete static_cast<Owner*>(held); }, owner);
}

class GrpcRuntime final : public Runtime {
 public:
  GrpcRuntime() {
    grpc_init();
    queue_ = grpc_completion_queue_create_for_next(nullptr);
    // A thread reads the sockets and runs the cheap nodes that follow. Threads take turns at
    // polling, which costs wake-ups, so a small host has just one.
    const int num_threads = std::clamp(AvailableCores() / 4, 1, 8);
    for (int i = 0; i < num_threads; ++i) StartThread("shoal-grpc", [this] { Poll(); });
  }

  std::unique_ptr<Server> NewServer(int socket, Server::Setup setup) override {
    return StartServer(queue_, socket, std::move(setup));
  }
  std::shared_ptr<Channel> NewChannel(const std::string& address,
                                      std::chrono::milliseconds send_timeout) override {
    return OpenChannel(queue_, address, send_timeout);
  }

 private:
  [[noreturn]] void Poll() {
    // A stock master's step is several calls about this far apart, and a wake-up delays each.
    constexpr int64_t kSpinNanos = 400'000;
    while (true) {
      CompleteOne(gpr_inf_future(GPR_CLOCK_MONOTONIC));
      Spin spin(kSpinNanos);
      while (true) {
        if (CompleteOne(gpr_inf_past(GPR_CLOCK_MONOTONIC))) {
          spin.Restart();
        } else if (!spin.Again()) {
          break;
        }
      }
    }
  }

  bool CompleteOne(gpr_timespec deadline) {
    const grpc_event event = grpc_completion_queue_next(queue_, deadline, nullptr);
    if (event.type != GRPC_OP_COMPLETE) return false;
    static_cast<Completion*>(event.tag)->Complete(event.success != 0);
    return true;
  }

  grpc_completion_queue* queue_;
};

}  // namespace

grpc_arg IntegerSetting(const char* name, int value) {
  return {.type = GRPC_ARG_INTEGER, .key = const_cast<char*>(name), .value = {.integer = value}};
}

grpc_arg DurationSetting(const char* name, std::chrono::milliseconds value) {
  // INT32_MAX itself would mean "never".
  return IntegerSetting(name, static_cast<int>(std::min<int64_t>(value.count(), INT32_MAX - 1)));
}

std::vector<grpc_arg> TransportSettings(bool trusts_peer) {
  constexpr int kLargestFrame = (1 << 24) - 1;
  constexpr int kWindowBytes = 256 << 20;
  std::vector<grpc_arg> settings = {
      IntegerSetting(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, INT32_MAX),
      IntegerSetting(GRPC_ARG_MAX_SEND_MESSAGE_LENGTH, INT32_MAX),
      IntegerSetting(GRPC_ARG_MAX_METADATA_SIZE, 1 << 20),
      IntegerSetting(GRPC_ARG_ENABLE_CHANNELZ, 0),
  };
  if (!trusts_peer) return settings;
  // A message is always wanted whole, so the window starts wide and no pings measure it.
  settings.insert(settings.end(),
                  {IntegerSetting(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kLargestFrame),
                   IntegerSetting(GRPC_ARG_HTTP2_BDP_PROBE, 0),
                   IntegerSetting(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kWindowBytes)});
  return settings;
}

grpc_byte_buffer* ToByteBuffer(Outgoing message) {
  constexpr size_t kCopiedBytes = 4096;
  grpc_byte_buffer* buffer = grpc_raw_byte_buffer_create(nullptr, 0);
  const auto add = [&](grpc_slice slice) {
    grpc_slice_buffer_add(&buffer->data.raw.slice_buffer, slice);
  };
  for (Part& part : message) {
    if (part.bytes.size() > kCopiedBytes) {
      auto* bytes = new std::string(std::move(part.bytes));
      add(SliceOwning(bytes, bytes->data(), bytes->size()));
    } else if (!part.bytes.empty()) {
      add(grpc_slice_from_copied_buffer(part.bytes.data(), part.bytes.size()));
    }
    if (!part.tensor.has_value()) continue;
    auto* tensor = new Tensor(std::move(part.tensor));
    add(SliceOwning(tensor, tensor->raw(), tensor->byte_size()));
  }
  return buffer;
}

Result<Received> FromByteBuffer(grpc_byte_buffer* buffer) {
  if (buffer == nullptr) return Internal("the call carries no message");
  struct Owner {
    ~Owner() { grpc_byte_buffer_destroy(buffer); }

    grpc_byte_buffer* buffer = nullptr;
    MemoryCharge charge;
  };
  const auto owner = std::make_shared<Owner>();
  owner->buffer = buffer;
  Received message{.owner = owner};
  if (buffer->data.raw.compression != GRPC_COMPRESS_NONE)
    return Internal("the call's message cannot be decompressed");
  const grpc_slice_buffer& slices = buffer->data.raw.slice_buffer;
  SHOAL_RETURN_IF_ERROR(owner->charge.AddWithReserve(slices.length, "a message"));
  message.size = slices.length;
  message.pieces.reserve(slices.count);
  for (size_t i = 0; i < slices.count; ++i) message.pieces.push_back(ViewOf(slices.slices[i]));
  return message;
}

std::string_view ViewOf(const grpc_slice& slice) {
  return {reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(slice)), GRPC_SLICE_LENGTH(slice)};
}

void StartBatch(grpc_call* call, std::initializer_list<grpc_op> operations, Completion* tag) {
  SHOAL_CHECK(grpc_call_start_batch(call, operations.begin(), operations.size(), tag, nullptr) ==
              GRPC_CALL_OK);
}

}  // namespace shoal::rpc

shoal::rpc::Runtime* ShoalStartGrpc() { return new shoal::rpc::GrpcRuntime; }
