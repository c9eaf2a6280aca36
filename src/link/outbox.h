#pragma once

#include <deque>
#include <string>
#include <vector>

#include "link/channel.h"

namespace shoal {

// A record, ready to be written: `bytes`, and then the pieces.
struct OutgoingRecord {
  struct Piece {
    Tensor tensor;
    size_t offset;
    size_t size;
  };

  static OutgoingRecord Heartbeat();

  std::string bytes;
  std::vector<Piece> pieces;
};

// A frame cut into records. Most have only the first.
struct OutgoingFrame {
  // Does all the copying that the frame needs, so call it with no lock held.
  OutgoingFrame(Frame frame, Channel& channel);

  OutgoingRecord first;
  std::vector<OutgoingRecord> rest;
  bool urgent = false;
};

// The records that are being written, which nothing can overtake any more.
class WriteBatch {
 public:
  bool empty() const { return records_.empty(); }
  bool full() const;
  // Not after WriteTo, until the batch is empty again.
  void Add(OutgoingRecord record);
  // Writes what the channel takes now. The batch empties when all is written, or on failure.
  Result<size_t> WriteTo(Channel& channel);
  void Clear();

 private:
  std::vector<OutgoingRecord> records_;
  size_t byte_count_ = 0;
  size_t piece_count_ = 0;
  std::vector<iovec> unwritten_;
};

// The records that wait for their turn. Not thread-safe.
class Outbox {
 public:
  bool empty() const { return urgent_.empty() && ordinary_.empty(); }
  void Push(OutgoingFrame frame);
  void PushUrgent(OutgoingRecord record) { urgent_.push_back(std::move(record)); }
  // Moves the next records into an empty batch.
  void Fill(WriteBatch& batch);

 private:
  std::deque<OutgoingRecord> urgent_;
  std::deque<OutgoingRecord> ordinary_;
};

}  // namespace shoal
