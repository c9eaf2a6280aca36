#include "link/outbox.h"

#include <algorithm>
#include <climits>
#include <cstring>

#include "link/frame_codec.h"
#include "link/record.h"

namespace shoal {
namespace {

// A batch stops growing at twice this, so its last record cannot take it past IOV_MAX.
constexpr size_t kMaxPiecesPerRecord = IOV_MAX / 4;

void SetHeader(OutgoingRecord& record, RecordKind kind, size_t size) {
  const RecordHeader header{kind, static_cast<uint32_t>(size)};
  record.bytes.resize(std::max(record.bytes.size(), sizeof(header)));
  std::memcpy(record.bytes.data(), &header, sizeof(header));
}

void CutHead(std::string_view head, std::vector<OutgoingRecord>& records) {
  while (!head.empty()) {
    const std::string_view part = head.substr(0, kMaxRecordBytes);
    head.remove_prefix(part.size());
    OutgoingRecord& record = records.emplace_back();
    SetHeader(record, head.empty() ? RecordKind::kHeadEnd : RecordKind::kHeadPart, part.size());
    record.bytes += part;
  }
}

void CutBulk(const std::vector<Tensor>& bulk, std::vector<OutgoingRecord>& records) {
  size_t filled = kMaxRecordBytes;
  for (const Tensor& tensor : bulk) {
    for (size_t offset = 0; offset < tensor.byte_size();) {
      if (filled == kMaxRecordBytes || records.back().pieces.size() == kMaxPiecesPerRecord) {
        records.emplace_back();
        filled = 0;
      }
      const size_t size = std::min(tensor.byte_size() - offset, kMaxRecordBytes - filled);
      records.back().pieces.push_back({tensor, offset, size});
      offset += size;
      filled += size;
      SetHeader(records.back(), RecordKind::kBulk, filled);
    }
  }
}

}  // namespace

OutgoingRecord OutgoingRecord::Heartbeat() {
  OutgoingRecord record;
  SetHeader(record, RecordKind::kHeartbeat, 0);
  return record;
}

OutgoingFrame::OutgoingFrame(Frame frame, Channel& channel) {
  const bool may_overtake = frame.urgent;
  first.bytes.resize(sizeof(RecordHeader));
  const std::vector<Tensor> bulk = EncodeFrame(std::move(frame), channel, first.bytes);
  const std::string_view head = std::string_view(first.bytes).substr(sizeof(RecordHeader));
  if (bulk.empty() && head.size() <= kMaxWholeFrameBytes) {
    SetHeader(first, RecordKind::kWholeFrame, head.size());
    urgent = may_overtake;
    return;
  }
  const size_t in_first = std::min(head.size(), kMaxRecordBytes);
  CutHead(head.substr(in_first), rest);
  SetHeader(first, rest.empty() ? RecordKind::kHeadEnd : RecordKind::kHeadPart, in_first);
  first.bytes.resize(sizeof(RecordHeader) + in_first);
  CutBulk(bulk, rest);
}

bool WriteBatch::full() const {
  return byte_count_ >= kMaxRecordBytes || piece_count_ >= 2 * kMaxPiecesPerRecord;
}

void WriteBatch::Add(OutgoingRecord record) {
  byte_count_ += record.bytes.size();
  for (const OutgoingRecord::Piece& piece : record.pieces) byte_count_ += piece.size;
  piece_count_ += 1 + record.pieces.size();
  records_.push_back(std::move(record));
}

Result<size_t> WriteBatch::WriteTo(Channel& channel) {
  if (unwritten_.empty()) {
    for (OutgoingRecord& record : records_) {
      unwritten_.push_back({record.bytes.data(), record.bytes.size()});
      for (OutgoingRecord::Piece& piece : record.pieces) {
        unwritten_.push_back({piece.tensor.mutable_data<char>() + piece.offset, piece.size});
      }
    }
  }
  Result<size_t> written = channel.Write(unwritten_);
  if (!written.ok() || *written == byte_count_) {
    Clear();
    return written;
  }
  byte_count_ -= *written;
  size_t skip = *written;
  auto next = unwritten_.begin();
  for (; skip >= next->iov_len; ++next) skip -= next->iov_len;
  *next = {static_cast<char*>(next->iov_base) + skip, next->iov_len - skip};
  unwritten_.erase(unwritten_.begin(), next);
  return written;
}

void WriteBatch::Clear() {
  records_.clear();
  unwritten_.clear();
  byte_count_ = 0;
  piece_count_ = 0;
}

void Outbox::Push(OutgoingFrame frame) {
  (frame.urgent ? urgent_ : ordinary_).push_back(std::move(frame.first));
  for (OutgoingRecord& record : frame.rest) ordinary_.push_back(std::move(record));
}

void Outbox::Fill(WriteBatch& batch) {
  for (std::deque<OutgoingRecord>* queue : {&urgent_, &ordinary_}) {
    for (; !queue->empty() && !batch.full(); queue->pop_front()) {
      batch.Add(std::move(queue->front()));
    }
  }
}

}  // namespace shoal
