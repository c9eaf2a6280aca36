#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "base/memory_limit.h"
#include "link/channel.h"
#include "link/frame_codec.h"
#include "link/record.h"

namespace shoal {

// Puts frames together from a channel's bytes, which may be hostile. Not thread-safe.
class Inbox {
 public:
  // What a call found.
  struct Arrival {
    bool any = false;
    // More than a heartbeat.
    bool data = false;
    bool asks_for_receipt = false;
    bool receipt = false;
  };
  using Deliver = FunctionRef<void(Frame&&)>;

  explicit Inbox(Channel& channel);

  // Reads until the channel is dry or has had a fair turn, and delivers every frame that is then
  // complete. Fails with kUnavailable, after which the stream is of no more use.
  Result<Arrival> Receive(Deliver deliver);
  // Frees the frame in progress, once nothing more will be received.
  void Abandon();

 private:
  // Lists where the next bytes belong, in `targets_`, and returns how many of them are bulk.
  size_t ChooseTargets();
  Status ParseBuffer(Deliver deliver);
  Status CheckHeader(const RecordHeader& header) const;
  // Takes the start of `bytes`, which belong to the current record, and returns how many it took.
  Result<size_t> TakePayload(std::string_view bytes, Deliver deliver);
  // What there is no memory for is dropped, and so is all that follows it.
  void ExtendHead(std::string_view bytes);
  // Notes that `count` more bytes of bulk are in their tensors.
  Status AdvanceBulk(size_t count, Deliver deliver);
  Status TakeHead(std::string_view head, bool bulk_may_follow, Deliver deliver);

  Channel& channel_;
  const std::unique_ptr<char[]> buffer_;
  MemoryCharge buffer_charge_;
  size_t buffered_ = 0;
  std::vector<iovec> targets_;
  Arrival arrival_;

  // The record whose header has been read; its size counts down.
  RecordHeader record_{RecordKind::kHeartbeat, 0};
  std::string head_;
  MemoryCharge head_charge_;
  bool is_head_cut_ = false;
  // The frame whose bulk is arriving, and the place that it has reached.
  std::optional<DecodedFrame> pending_;
  size_t bulk_left_ = 0;
  size_t tensor_index_ = 0;
  size_t tensor_offset_ = 0;
};

}  // namespace shoal
