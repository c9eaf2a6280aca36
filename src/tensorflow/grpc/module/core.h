#pragma once

#include <grpc/grpc.h>

#include <memory>
#include <vector>

#include "tensorflow/grpc/rpc.h"

// What the module's files share. They use gRPC's core interface, which can send a whole answer in
// one write and take a message's bytes without copying them.
namespace shoal::rpc {

// The tag of everything that is started on the completion queue.
class Completion {
 public:
  virtual void Complete(bool ok) = 0;

 protected:
  ~Completion() = default;
};

// A tag that calls a method of its owner, and keeps the owner alive until then.
template <typename Owner, void (Owner::*kMethod)(bool)>
class OwnedCompletion final : public Completion {
 public:
  Completion* Arm(std::shared_ptr<Owner> owner) {
    owner_ = std::move(owner);
    return this;
  }
  void Complete(bool ok) override { (*std::exchange(owner_, nullptr).*kMethod)(ok); }

 private:
  std::shared_ptr<Owner> owner_;
};

grpc_arg IntegerSetting(const char* name, int value);
grpc_arg DurationSetting(const char* name, std::chrono::milliseconds value);
// The settings of both ends of a connection. A trusted peer may send far ahead of what is read.
std::vector<grpc_arg> TransportSettings(bool trusts_peer);

grpc_byte_buffer* ToByteBuffer(Outgoing message);
// Takes `buffer` over.
Result<Received> FromByteBuffer(grpc_byte_buffer* buffer);
std::string_view ViewOf(const grpc_slice& slice);

void StartBatch(grpc_call* call, std::initializer_list<grpc_op> operations, Completion* tag);

std::unique_ptr<Server> StartServer(grpc_completion_queue* queue, int socket, Server::Setup setup);
std::shared_ptr<Channel> OpenChannel(grpc_completion_queue* queue, const std::string& address,
                                     std::chrono::milliseconds send_timeout);

}  // namespace shoal::rpc
