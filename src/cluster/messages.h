#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cluster/codec.h"

// The kinds of message on a connection, and the small ones themselves. The others are StepMessage,
// PlanRegistration, ClientRequest and a remote computation's Order.
namespace shoal {

// The first value of every frame.
enum class MessageType : uint8_t {
  // Handled by the connection itself.
  kResponse,
  kCredit,
  // One way.
  kStep,
  kAbortStep,
  kStopWaiting,
  kDropSession,
  kCancelRequest,
  // Requests: an id follows, and a response is owed.
  kRegisterPlan,
  kClearContainers,
  kClientRequest,
  // An id follows, and some kinds of order are owed a response.
  kRemoteOrder,
  // Requests from an administrator, whose response is a string.
  kReport,
  kStopTask,
  // One way.
  kDropPlan,
  // Requests from one ps to another; see backup/protocol.h.
  kOpenBackup,
  kFetchBackup,
  kBackUp,
};

struct StepId {
  uint64_t session = 0;
  uint64_t step = 0;
};
SHOAL_FIELDS(StepId, self.session, self.step)

// This many bytes of pushed tensors have been used, so as many more may be pushed.
struct CreditMessage {
  static constexpr MessageType kType = MessageType::kCredit;
  int64_t bytes = 0;
};
SHOAL_FIELDS(CreditMessage, self.bytes)

struct AbortStepMessage {
  static constexpr MessageType kType = MessageType::kAbortStep;
  StepId id;
};
SHOAL_FIELDS(AbortStepMessage, self.id)

// Cancels only the waits of a step whose time is up.
struct StopWaitingMessage {
  static constexpr MessageType kType = MessageType::kStopWaiting;
  StepId id;
};
SHOAL_FIELDS(StopWaitingMessage, self.id)

struct DropSessionMessage {
  static constexpr MessageType kType = MessageType::kDropSession;
  uint64_t session = 0;
};
SHOAL_FIELDS(DropSessionMessage, self.session)

struct DropPlanMessage {
  static constexpr MessageType kType = MessageType::kDropPlan;
  uint64_t session = 0;
  uint32_t plan = 0;
};
SHOAL_FIELDS(DropPlanMessage, self.session, self.plan)

// From a client, about an earlier ClientRequest.
struct CancelRequestMessage {
  static constexpr MessageType kType = MessageType::kCancelRequest;
  uint64_t request = 0;
  Status cause;
};
SHOAL_FIELDS(CancelRequestMessage, self.request, self.cause)

// Without names it means the default container. The response is a Status.
struct ClearContainersRequest {
  static constexpr MessageType kType = MessageType::kClearContainers;
  std::vector<std::string> containers;
};
SHOAL_FIELDS(ClearContainersRequest, self.containers)

// For a message that is owed no response.
template <typename Message>
Frame FrameOf(const Message& message) {
  return Encode(Message::kType, message);
}

}  // namespace shoal
