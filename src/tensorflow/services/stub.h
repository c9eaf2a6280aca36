#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <unordered_map>

#include "base/guarded.h"
#include "cluster/connection.h"
#include "tensorflow/services/tensor_io.h"
#include "tensorflow/services/watched_channel.h"

namespace shoal::interop {

struct CallOptions {
  // Where the request and the response keep their tensors, if they have any.
  TensorField sent_in;
  std::vector<NamedValue> sent;
  TensorField received_in;
  std::chrono::milliseconds timeout{0};
};

// Calls the services of one server. After the connection has broken or fallen silent, the next call
// makes a new one. Thread-safe.
class Stub : public std::enable_shared_from_this<Stub> {
 public:
  template <typename Response>
  using OnResponse = std::function<void(const Status&, Response&, std::vector<NamedValue>)>;

  // `name` is the server's in messages.
  Stub(rpc::Runtime& runtime, std::string address, std::string name,
       std::chrono::milliseconds peer_timeout)
      : runtime_(runtime),
        address_(std::move(address)),
        name_(std::move(name)),
        peer_timeout_(peer_timeout) {}

  // While no call is under way.
  void Rename(std::string name) { name_ = std::move(name); }
  // The same. The bytes of the responses are added to it.
  void CountIn(std::shared_ptr<Traffic> traffic) { traffic_ = std::move(traffic); }
  std::shared_ptr<WatchedChannel> channel();

  // Returns null if the request cannot be written, after calling `done`.
  template <typename Response>
  std::shared_ptr<rpc::OutgoingCall> Call(const char* method, const Message& request,
                                          OnResponse<Response> done, CallOptions options = {}) {
    const auto response = std::make_shared<Response>();
    return Start(method, request, std::move(options), *response,
                 [response, done = std::move(done)](Result<std::vector<NamedValue>> values) {
                   done(values.status(), *response,
                        values.ok() ? *std::move(values) : std::vector<NamedValue>());
                 });
  }
  // For a request whose failure nobody could act on.
  void Tell(const char* method, const Message& request, std::function<void()> done = nullptr);

 private:
  using OnValues = std::function<void(Result<std::vector<NamedValue>>)>;

  std::shared_ptr<rpc::OutgoingCall> Start(const char* method, const Message& request,
                                           CallOptions options, Message& response, OnValues done);
  Status Explain(const Status& failure, const std::shared_ptr<rpc::Channel>& used);

  rpc::Runtime& runtime_;
  const std::string address_;
  std::string name_;
  const std::chrono::milliseconds peer_timeout_;
  std::shared_ptr<Traffic> traffic_;
  Guarded<std::shared_ptr<WatchedChannel>> channel_;
};

// Calls that are under way, to be cancelled together or by their ids. Thread-safe.
class CallSet {
 public:
  // Call Expect, start the call, then Attach it; its callback calls Remove. In between, a
  // cancellation is remembered.
  void Expect(uint64_t id) { calls_.Lock()->try_emplace(id); }
  void Attach(uint64_t id, const std::shared_ptr<rpc::OutgoingCall>& call);
  // The cause with which it was cancelled, or OK.
  Status Remove(uint64_t id);
  // False if there is no such call.
  bool Cancel(uint64_t id, const Status& cause);
  void CancelAll(const Status& cause);

 private:
  struct Entry {
    std::shared_ptr<rpc::OutgoingCall> call;
    Status cause;
  };
  Guarded<std::unordered_map<uint64_t, Entry>> calls_;
};

}  // namespace shoal::interop
