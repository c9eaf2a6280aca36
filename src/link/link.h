#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "net/peer_identity.h"
#include "shoal/status.h"
#include "shoal/tensor.h"

namespace shoal {

// One message. The link does not look into `header`.
struct Frame {
  // Lets go of a tensor for which there is no memory, and notes its size.
  void Drop(size_t index, size_t bytes) {
    dropped.resize(tensors.size());
    dropped[index] = bytes;
    tensors[index] = Tensor();
  }

  std::string header;
  // Each holds a value, of any type. They are shared, not copied, until the link is done with them.
  // A large floating-point tensor may arrive borrowed from the peer's shared memory.
  std::vector<Tensor> tensors;
  // A small frame without tensors that may overtake others, even between the chunks of a large one.
  bool urgent = false;
  // Only in a frame that arrived when memory was short at either end: for each tensor, the bytes
  // that were dropped. Such a tensor holds no value.
  std::vector<size_t> dropped;
  // Whether memory was too short even for the end of the header.
  bool is_header_cut = false;
};

enum class LinkKind { kInProcess, kSharedMemory, kTcp, kGrpc };

// "in-process", "shared-memory", "tcp" or "grpc".
std::string_view ToString(LinkKind kind);

class LinkReceiver {
 public:
  virtual ~LinkReceiver() = default;
  // Both run with no lock held, on any thread: the process's receive thread, one that polls or, in
  // process, the sender's. They may call the link, and must not wait.
  virtual void OnFrame(Frame frame) = 0;
  // `cause` is kUnavailable and says what happened; the receiver knows best to whom.
  virtual void OnClosed(const Status& cause) = 0;
};

// An ordered, two-way stream of frames to one peer. Callable from any thread. The receiver gets
// frames one at a time, in order, and then OnClosed exactly once, whichever side closed. Frames
// sent before a Close still reach a peer that is reading. A peer that dies, falls silent or sends
// nonsense closes the link.
class Link {
 public:
  virtual ~Link() = default;

  // Frames that came earlier are kept until now. The link holds itself and `receiver` until
  // OnClosed has returned.
  virtual void Start(std::shared_ptr<LinkReceiver> receiver) = 0;
  // Never blocks. After the link has closed, fails with the original cause. In process it may run
  // the peer's receiver, and so ours: hold no lock.
  virtual Status Send(Frame frame) = 0;
  virtual void Close() = 0;

  virtual LinkKind kind() const = 0;
  virtual const PeerIdentity& peer() const = 0;

  // A thread that expects a reply soon reads it itself, because waking another costs more than the
  // round trip. Between BeginPolling and EndPolling, which nest across threads, arrivals wake
  // nobody and the thread must keep calling Poll. EndPolling leaves no frame unattended.
  virtual void BeginPolling() {}
  // Delivers what has arrived, unless another thread is doing so. True if any bytes moved.
  virtual bool Poll() { return false; }
  virtual void EndPolling() {}
};

}  // namespace shoal
