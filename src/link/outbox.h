#pragma once

#include <deque>
#include <string>
#include <vector>

#include "link/channel.h"
#include "link/record.h"

namespace shoal {

// A record, ready to be written: `bytes`, and then the pieces.
struct OutgoingRecord {
  struct Piece {
    Tensor tensor;
    size_t offset;
    size_t size;
  };

  // One that is only a header.
  static OutgoingRecord Signal(RecordKind kind);

  std::string bytes;
  std::vector<Piece> pieces;
  // Whether the pieces are written in place.
  bool in_place = false;
  // What earlier records wrote in place. If there is any, this one waits for a receipt.
  std::vector<Tensor> in_flight;
};

// A frame cut into records. Most have only the first.
struct OutgoingFrame {
  // Does all the copying that the frame needs, so call it with no lock held.
  OutgoingFrame(const Frame& frame, Channel& channel);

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
  void ListUnwritten();

  std::vector<OutgoingRecord> records_;
  size_t byte_count_ = 0;
  size_t piece_count_ = 0;
  std::vector<iovec> unwritten_;
  // How many at the end of `unwritten_` are written in place.
  size_t in_place_count_ = 0;
};

// The records that wait for their turn. Not thread-safe.
class Outbox {
 public:
  bool empty() const { return urgent_.empty() && ordinary_.empty(); }
  // Whether Fill has anything to give.
  bool has_ready() const { return !urgent_.empty() || OrdinaryIsReady(); }
  void NoteReceipt() { has_receipt_ = true; }
  void Push(OutgoingFrame frame);
  void PushUrgent(OutgoingRecord record) { urgent_.push_back(std::move(record)); }
  // Moves the next records into an empty batch.
  void Fill(WriteBatch& batch);

 private:
  bool OrdinaryIsReady() const {
    return !ordinary_.empty() && (ordinary_.front().in_flight.empty() || has_receipt_);
  }

  bool has_receipt_ = false;
  std::deque<OutgoingRecord> urgent_;
  std::deque<OutgoingRecord> ordinary_;
};

}  // namespace shoal
