#pragma once

#include <sys/uio.h>

#include <cstdint>
#include <memory>
#include <span>

#include "link/link.h"

namespace shoal {

// The peer's memory that holds one frame's large tensors. It goes back with the last `owner`.
struct Loan {
  std::span<const char> bytes;
  std::shared_ptr<const void> owner;
};

// The two streams of bytes beneath a StreamLink. Nothing blocks. One thread at a time reads and
// one writes; the rest is callable from any thread.
class Channel {
 public:
  virtual ~Channel() = default;

  virtual LinkKind kind() const = 0;
  // What the receive thread watches.
  virtual int descriptor() const = 0;

  // These return the bytes moved: fewer than asked for only if no more can be now. Read fails once
  // the peer has gone and all that it wrote has been read.
  virtual Result<size_t> Read(std::span<const iovec> into) = 0;
  virtual Result<size_t> Write(std::span<const iovec> from) = 0;
  // Whether Read has bytes or a failure to give.
  virtual bool HasInput() const = 0;

  // Chooses what wakes the receive thread. True if one of them is so already and will not wake it.
  // Calls do not overlap.
  virtual bool WakeOn(bool input, bool room) = 0;
  // Called on the receive thread when it was woken.
  virtual void OnWake() {}

  // Lets the peer's Read fail after what has been written.
  virtual void EndOutput() = 0;
  // Lets go of the peer in both directions.
  virtual void Disconnect() = 0;

  // Copies `tensors` to where the peer can see them, each at the next multiple of kBufferAlignment.
  // Returns the ticket for the peer's Borrow, or 0 if they must go through the stream instead.
  virtual uint64_t Lend(std::span<const Tensor> /*tensors*/) { return 0; }
  // For the reading thread.
  virtual Result<Loan> Borrow(uint64_t ticket) = 0;
  // Called every few seconds, to give back memory that is no longer used.
  virtual void Trim() {}
};

}  // namespace shoal
