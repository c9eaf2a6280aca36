#pragma once

#include <sys/uio.h>

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "link/link.h"

namespace shoal {

// Where the peer finds a tensor that is lent to it. A ticket of 0 means that it is not.
struct LoanPlace {
  uint64_t ticket = 0;
  size_t offset = 0;
};

// The peer's memory that holds a large tensor. It goes back with the last `owner`.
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
  // Like Write, but the system may keep the memory itself rather than a copy, so it must not change
  // until the peer has read it. Worth calling only if writes_in_place().
  virtual Result<size_t> WriteInPlace(std::span<const iovec> from) { return Write(from); }
  virtual bool writes_in_place() const { return false; }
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

  // Lets the peer see `tensors`, copying them if need be. It must Borrow once for each. Those that
  // are not lent must go through the stream instead.
  virtual std::vector<LoanPlace> Lend(std::span<const Tensor> tensors) {
    return std::vector<LoanPlace>(tensors.size());
  }
  // For the reading thread.
  virtual Result<Loan> Borrow(uint64_t ticket) = 0;
  // Called every few seconds, to give back memory that is no longer used.
  virtual void Trim() {}
};

}  // namespace shoal
