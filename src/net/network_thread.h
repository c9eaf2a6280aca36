#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "net/socket.h"

// The thread that sets links up and keeps time. Every callback here runs on it, and must not wait.

namespace shoal {

using TimePoint = std::chrono::steady_clock::time_point;

// A socket that the network thread can wait for, one wait at a time. Not thread-safe.
class WaitableSocket {
 public:
  enum class Until { kReadable, kWritable };

  // Throws if the system cannot watch another descriptor.
  explicit WaitableSocket(Descriptor socket);
  ~WaitableSocket();

  const Descriptor& descriptor() const { return socket_; }
  // Calls `done` once: with false if the deadline passed, or this object went, first.
  void Wait(Until until, TimePoint deadline, std::function<void(bool ready)> done);
  // Ends the use of this object.
  Descriptor Release();

 private:
  struct Watch;
  Descriptor socket_;
  std::shared_ptr<Watch> watch_;
};

}  // namespace shoal
