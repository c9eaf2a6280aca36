#include "link/outbox.h"

#include <algorithm>
#include <climits>
#include <cstring>

#include "link/frame_codec.h"

namespace shoal {
namespace {

// A batch stops growing at twice this, so its last record cannot take it past IOV_MAX.
constexpr size_t kMaxPiecesPerRecord = IOV_MAX / 4;
// Writing in place may cost a round trip, which only a long transfer can afford.
constexpr size_t kMinInPlaceBytes = size_t{4} << 20;
// Keeps a data centre's network busy while the receipt is on its way.
constexpr size_t kCopiedTailBytes = size_t{256} << 10;

void SetHeader(OutgoingRecord& record, RecordKind kind, size_t size) {
  const RecordHeader header{kind, static_cast<uint32_t>(size)};
  record.bytes.resize(std::max(record.bytes.size(), sizeof(header)));
  std::memcpy(record.bytes.data(), &header, sizeof(header));
}

void CutHead(std::string_view head, std::vector<OutgoingRecord>& records) {
  while (!head.empty()) {
    const std::string_view part = head.substr(0, kMaxStreamRecordBytes);
    head.remove_prefix(part.size());
    OutgoingRecord& record = records.emplace_back();
    SetHeader(record, head.empty() ? RecordKind::kHeadEnd : RecordKind::kHeadPart, part.size());
    record.bytes += part;
  }
}

// Cuts tensors into records, as if their bytes lay end to end.
class BulkCutter {
 public:
  BulkCutter(const std::vector<Tensor>& bulk, std::vector<OutgoingRecord>& records)
      : next_(bulk.begin()), records_(records) {}

  void Cut(size_t bytes, bool in_place) {
    for (size_t filled = kMaxStreamRecordBytes; bytes > 0;) {
      if (filled == kMaxStreamRecordBytes || records_.back().pieces.size() == kMaxPiecesPerRecord) {
        records_.emplace_back().in_place = in_place;
        filled = 0;
      }
      const size_t size =
          std::min({bytes, next_->byte_size() - offset_, kMaxStreamRecordBytes - filled});
      records_.back().pieces.push_back({*next_, offset_, size});
      SetHeader(records_.back(), RecordKind::kBulk, filled += size);
      bytes -= size;
      offset_ += size;
      if (offset_ == next_->byte_size()) {
        ++next_;
        offset_ = 0;
      }
    }
  }

 private:
  std::vector<Tensor>::const_iterator next_;
  size_t offset_ = 0;
  std::vector<OutgoingRecord>& records_;
};

void CutBulk(std::vector<Tensor> bulk, bool in_place, std::vector<OutgoingRecord>& records) {
  size_t bytes = 0;
  for (const Tensor& tensor : bulk) bytes += tensor.byte_size();
  BulkCutter cutter(bulk, records);
  if (!in_place || bytes < kMinInPlaceBytes) return cutter.Cut(bytes, /*in_place=*/false);
  cutter.Cut(bytes - kCopiedTailBytes, /*in_place=*/true);
  records.push_back(OutgoingRecord::Signal(RecordKind::kAskForReceipt));
  cutter.Cut(kCopiedTailBytes - 1, /*in_place=*/false);
  cutter.Cut(1, /*in_place=*/false);
  records.back().in_flight = std::move(bulk);
}

}  // namespace

OutgoingRecord OutgoingRecord::Signal(RecordKind kind) {
  OutgoingRecord record;
  SetHeader(record, kind, 0);
  return record;
}

OutgoingFrame::OutgoingFrame(const Frame& frame, Channel& channel) {
  first.bytes.resize(sizeof(RecordHeader));
  std::vector<Tensor> bulk = EncodeFrame(frame, channel, first.bytes);
  const std::string_view head = std::string_view(first.bytes).substr(sizeof(RecordHeader));
  if (bulk.empty() && head.size() <= kMaxWholeFrameBytes) {
    SetHeader(first, RecordKind::kWholeFrame, head.size());
    urgent = frame.urgent;
    return;
  }
  const size_t in_first = std::min(head.size(), kMaxStreamRecordBytes);
  CutHead(head.substr(in_first), rest);
  SetHeader(first, rest.empty() ? RecordKind::kHeadEnd : RecordKind::kHeadPart, in_first);
  first.bytes.resize(sizeof(RecordHeader) + in_first);
  // A peer that stalls must not keep the lender of a tensor waiting for it.
  try {
    for (Tensor& tensor : bulk) {
      if (tensor.IsBorrowed()) tensor = tensor.Copy();
    }
  } catch (const Error&) {
    // Without memory for the copies, the lender has to wait after all.
  }
  CutBulk(std::move(bulk), channel.writes_in_place(), rest);
}

bool WriteBatch::full() const {
  return byte_count_ >= kMaxStreamRecordBytes || piece_count_ >= 2 * kMaxPiecesPerRecord ||
         (!records_.empty() && records_.back().in_place);
}

void WriteBatch::Add(OutgoingRecord record) {
  byte_count_ += record.bytes.size();
  for (const OutgoingRecord::Piece& piece : record.pieces) byte_count_ += piece.size;
  piece_count_ += 1 + record.pieces.size();
  records_.push_back(std::move(record));
}

void WriteBatch::ListUnwritten() {
  for (OutgoingRecord& record : records_) {
    unwritten_.push_back({record.bytes.data(), record.bytes.size()});
    for (OutgoingRecord::Piece& piece : record.pieces) {
      unwritten_.push_back({piece.tensor.mutable_data<char>() + piece.offset, piece.size});
    }
  }
  if (records_.back().in_place) in_place_count_ = records_.back().pieces.size();
}

Result<size_t> WriteBatch::WriteTo(Channel& channel) {
  if (unwritten_.empty()) ListUnwritten();
  size_t total = 0;
  while (true) {
    const size_t copied_count = unwritten_.size() - std::min(in_place_count_, unwritten_.size());
    const Result<size_t> written = copied_count > 0
                                       ? channel.Write(std::span(unwritten_).first(copied_count))
                                       : channel.WriteInPlace(unwritten_);
    if (!written.ok() || *written == byte_count_) {
      Clear();
      return written.ok() ? total + *written : written;
    }
    total += *written;
    byte_count_ -= *written;
    size_t skip = *written;
    auto next = unwritten_.begin();
    for (; skip >= next->iov_len; ++next) skip -= next->iov_len;
    *next = {static_cast<char*>(next->iov_base) + skip, next->iov_len - skip};
    unwritten_.erase(unwritten_.begin(), next);
    if (copied_count == 0 || unwritten_.size() > in_place_count_) return total;
  }
}

void WriteBatch::Clear() {
  records_.clear();
  unwritten_.clear();
  byte_count_ = 0;
  piece_count_ = 0;
  in_place_count_ = 0;
}

void Outbox::Push(OutgoingFrame frame) {
  (frame.urgent ? urgent_ : ordinary_).push_back(std::move(frame.first));
  for (OutgoingRecord& record : frame.rest) ordinary_.push_back(std::move(record));
}

void Outbox::Fill(WriteBatch& batch) {
  for (; !urgent_.empty() && !batch.full(); urgent_.pop_front()) {
    batch.Add(std::move(urgent_.front()));
  }
  for (; OrdinaryIsReady() && !batch.full(); ordinary_.pop_front()) {
    if (!ordinary_.front().in_flight.empty()) has_receipt_ = false;
    batch.Add(std::move(ordinary_.front()));
  }
}

}  // namespace shoal
