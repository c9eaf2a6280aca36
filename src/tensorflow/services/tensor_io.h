#pragma once

#include <google/protobuf/message.h>

#include <functional>
#include <string>
#include <vector>

#include "tensorflow/grpc/rpc.h"

// Messages to and from gRPC. Their tensors bypass protobuf, which would copy each several times:
// one that arrives is copied once, out of gRPC's buffers, and one that leaves is not copied.
namespace shoal::interop {

using Message = google::protobuf::Message;

// The field in which a message keeps its tensors: as TensorProto, or as NamedTensor.
struct TensorField {
  int number = 0;
  bool is_named = false;
};

struct NamedValue {
  std::string name;
  Tensor tensor;
};

// Fails with kInternal, as gRPC's own services do.
Status ReadMessage(const rpc::Received& bytes, Message& message);

// Fills `message` but for `field`, whose tensors are returned. Any failure other than kInternal
// concerns a tensor, and `message` is complete all the same.
Result<std::vector<NamedValue>> ReadMessage(const rpc::Received& bytes, Message& message,
                                            TensorField field);

// `message`, followed by `values` in `field`. Fails past protobuf's limit of 2 GiB.
Result<rpc::Outgoing> WriteMessage(const Message& message, TensorField field = {},
                                   std::vector<NamedValue> values = {});

// Calls `read` at once, or on the compute pool if the message is so large that reading it would
// hold up the thread that serves all connections.
void ReadSoon(rpc::Received bytes, std::function<void(const rpc::Received&)> read);

}  // namespace shoal::interop
