#pragma once

#include <cstdint>
#include <optional>

#include "base/descriptor.h"
#include "shoal/status.h"

namespace shoal {

// What the two ends of a shared-memory link tell each other beside their rings.
struct Note {
  enum class Kind : uint64_t {
    kRings = 1,  // With the memory of the rings.
    kDoorbell = 2,
    kOffer = 3,  // With the segment that `ticket` names from now on.
    kWithdraw = 4,
  };

  Kind kind;
  uint64_t ticket = 0;
};

// The Unix socket beside a shared-memory link. It passes descriptors, wakes a peer that sleeps, and
// ends when the peer does. Both ends belong to one user. Nothing blocks.
class SideSocket {
 public:
  struct Received {
    Note note;
    Descriptor file;
  };

  // A meeting point is an abstract address: it is seen only in this host's network namespace, and
  // goes with its socket. Empty on failure.
  static Descriptor OpenMeetingPoint(uint64_t number);
  static std::optional<SideSocket> Connect(uint64_t meeting_point);
  static std::optional<SideSocket> Accept(const Descriptor& meeting_point);

  int descriptor() const { return socket_.get(); }
  // False if the peer has gone, or has left too many notes unread.
  bool Send(Note note, const Descriptor& file = {}) const;
  // Empty if no note waits. Fails once the peer has gone and all its notes are read.
  Result<std::optional<Received>> Receive() const;

 private:
  explicit SideSocket(Descriptor socket) : socket_(std::move(socket)) {}

  Descriptor socket_;
};

}  // namespace shoal
