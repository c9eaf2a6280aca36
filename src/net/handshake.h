#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "net/network_thread.h"
#include "net/peer_identity.h"
#include "shoal/status.h"

namespace shoal {

inline constexpr uint32_t kProtocolVersion = 4;

// What a side that has a token opens with; see challenge.h.
inline constexpr std::string_view kChallengeMagic = "\x89SHOAL?\n";

// The size of the message that starts with `bytes`, as far as they tell.
using SizeRule = Result<size_t> (*)(std::string_view bytes);

// A new connection's buffer has room for the messages of a handshake, so this does not wait.
Status SendOpening(const Descriptor& socket, std::string_view bytes);
// Reads one such message, and not a byte more. Call it on the network thread.
void ReceiveOpening(const std::shared_ptr<WaitableSocket>& socket, TimePoint deadline,
                    SizeRule size_of, std::function<void(Result<std::string>)> done);

// What each side says first, or after the challenge: the caller, and then the listener in answer.
//
// On the wire it is eight bytes of magic, the protocol version and the size of the rest (32 bits
// each). Only that much is the same in every version.
struct Greeting {
  bool is_answer = false;
  PeerIdentity identity;
  // The other side must make itself heard well within this time.
  std::chrono::milliseconds peer_timeout{0};
  // From the caller, the meeting point at which it offers to share memory. The listener repeats it
  // to accept. Zero for TCP.
  uint64_t meeting_point = 0;
  // From a caller that is a task: its host, as its cluster spec names it.
  std::string host;
  // From a listener that does not admit the caller: kPermissionDenied or kUnavailable.
  Status refusal;
};

std::string Encode(const Greeting& greeting);

Status SendGreeting(const Descriptor& socket, const Greeting& greeting);

// Call it on the network thread. Fails with
// - kUnavailable if the connection ends or the deadline passes,
// - kUnimplemented if the other side speaks gRPC,
// - kUnauthenticated if it asks for a token,
// - kFailedPrecondition if it speaks another version of this protocol,
// - kInvalidArgument if it sends anything else.
void ReceiveGreeting(const std::shared_ptr<WaitableSocket>& socket, TimePoint deadline,
                     std::function<void(Result<Greeting>)> done);

}  // namespace shoal
