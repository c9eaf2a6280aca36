#include "link/inbox.h"

#include <algorithm>
#include <cstring>

#include "link/causes.h"

namespace shoal {
namespace {

constexpr size_t kBufferBytes = 2 * kMaxWholeFrameBytes;
constexpr size_t kBytesPerTurn = size_t{4} << 20;

}  // namespace

Inbox::Inbox(Channel& channel)
    : channel_(channel), buffer_(std::make_unique_for_overwrite<char[]>(kBufferBytes)) {
  buffer_charge_.AddUnchecked(kBufferBytes);
}

Result<Inbox::Arrival> Inbox::Receive(Deliver deliver) {
  arrival_ = {};
  for (size_t total = 0; total < kBytesPerTurn;) {
    const size_t bulk = ChooseTargets();
    SHOAL_ASSIGN_OR_RETURN(const size_t got, channel_.Read(targets_));
    if (got == 0) break;
    arrival_.any = true;
    const size_t got_bulk = std::min(got, bulk);
    if (got_bulk > 0) {
      arrival_.data = true;
      record_.size -= got_bulk;
      SHOAL_RETURN_IF_ERROR(AdvanceBulk(got_bulk, deliver));
    }
    buffered_ += got - got_bulk;
    SHOAL_RETURN_IF_ERROR(ParseBuffer(deliver));
    if (got < bulk + targets_.back().iov_len) break;
    total += got;
  }
  return arrival_;
}

void Inbox::Abandon() {
  pending_.reset();
  head_ = std::string();
  head_charge_ = {};
}

size_t Inbox::ChooseTargets() {
  targets_.clear();
  const bool fills = record_.kind == RecordKind::kBulk && pending_ && !pending_->unfilled.empty();
  const size_t bulk = fills ? record_.size : 0;
  // Bulk tensors are large, so a record spans far fewer of them than one call may name.
  for (size_t left = bulk, index = tensor_index_, offset = tensor_offset_; left > 0; offset = 0) {
    Tensor& tensor = *pending_->unfilled[index++];
    const size_t size = std::min(left, tensor.byte_size() - offset);
    targets_.push_back({tensor.mutable_data<char>() + offset, size});
    left -= size;
  }
  // While more bulk is due, read no further than the next header, or bulk would land in the buffer.
  const bool header_only = bulk > 0 && bulk_left_ > bulk;
  targets_.push_back(
      {&buffer_[buffered_], header_only ? sizeof(RecordHeader) : kBufferBytes - buffered_});
  return bulk;
}

Status Inbox::ParseBuffer(Deliver deliver) {
  std::string_view rest(buffer_.get(), buffered_);
  while (!rest.empty()) {
    if (record_.size > 0) {
      arrival_.data = true;
      SHOAL_ASSIGN_OR_RETURN(const size_t taken, TakePayload(rest, deliver));
      if (taken == 0) break;
      rest.remove_prefix(taken);
      continue;
    }
    if (rest.size() < sizeof(RecordHeader)) break;
    std::memcpy(&record_, rest.data(), sizeof(RecordHeader));
    rest.remove_prefix(sizeof(RecordHeader));
    SHOAL_RETURN_IF_ERROR(CheckHeader(record_));
    arrival_.asks_for_receipt |= record_.kind == RecordKind::kAskForReceipt;
    arrival_.receipt |= record_.kind == RecordKind::kReceipt;
  }
  std::memmove(buffer_.get(), rest.data(), rest.size());
  buffered_ = rest.size();
  return OkStatus();
}

Status Inbox::CheckHeader(const RecordHeader& header) const {
  const auto within = [&](size_t most) { return header.size > 0 && header.size <= most; };
  bool valid = false;
  switch (header.kind) {
    case RecordKind::kHeartbeat:
    case RecordKind::kReceipt:
      valid = header.size == 0;
      break;
    case RecordKind::kAskForReceipt:
      valid = header.size == 0 && pending_;
      break;
    case RecordKind::kWholeFrame:
      valid = within(kMaxWholeFrameBytes);
      break;
    case RecordKind::kHeadPart:
    case RecordKind::kHeadEnd:
      valid = within(kMaxStreamRecordBytes) && !pending_;
      break;
    case RecordKind::kBulk:
      valid = within(std::min(kMaxStreamRecordBytes, bulk_left_));
      break;
  }
  if (valid) return OkStatus();
  return BrokeProtocol("an unexpected record of kind ", static_cast<uint32_t>(header.kind),
                       " and size ", header.size);
}

Result<size_t> Inbox::TakePayload(std::string_view bytes, Deliver deliver) {
  bytes = bytes.substr(0, record_.size);
  if (record_.kind == RecordKind::kWholeFrame) {
    if (bytes.size() < record_.size) return size_t{0};
    SHOAL_RETURN_IF_ERROR(TakeHead(bytes, /*bulk_may_follow=*/false, deliver));
  } else if (record_.kind == RecordKind::kBulk && pending_->unfilled.empty()) {
    SHOAL_RETURN_IF_ERROR(AdvanceBulk(bytes.size(), deliver));
  } else if (record_.kind == RecordKind::kBulk) {
    Tensor& tensor = *pending_->unfilled[tensor_index_];
    bytes = bytes.substr(0, tensor.byte_size() - tensor_offset_);
    std::memcpy(tensor.mutable_data<char>() + tensor_offset_, bytes.data(), bytes.size());
    SHOAL_RETURN_IF_ERROR(AdvanceBulk(bytes.size(), deliver));
  } else {
    ExtendHead(bytes);
    if (record_.kind == RecordKind::kHeadEnd && bytes.size() == record_.size) {
      SHOAL_RETURN_IF_ERROR(TakeHead(head_, /*bulk_may_follow=*/true, deliver));
      head_.clear();
      head_charge_ = {};
      is_head_cut_ = false;
      if (head_.capacity() > kMaxStreamRecordBytes) head_.shrink_to_fit();
    }
  }
  record_.size -= bytes.size();
  return bytes.size();
}

void Inbox::ExtendHead(std::string_view bytes) try {
  if (is_head_cut_) return;
  if (head_.size() < kMaxStreamRecordBytes) {
    // The start says whom a refusal concerns.
    head_charge_.AddUnchecked(bytes.size());
  } else {
    is_head_cut_ = !head_charge_.AddWithReserve(bytes.size(), "a frame").ok();
  }
  if (!is_head_cut_) head_ += bytes;
} catch (const std::bad_alloc&) {
  is_head_cut_ = true;
}

Status Inbox::AdvanceBulk(size_t count, Deliver deliver) {
  bulk_left_ -= count;
  tensor_offset_ += count;
  for (; tensor_index_ < pending_->unfilled.size(); ++tensor_index_) {
    Tensor& tensor = *pending_->unfilled[tensor_index_];
    if (tensor_offset_ < tensor.byte_size()) return OkStatus();
    tensor_offset_ -= tensor.byte_size();
    SanitizeElements(tensor);
  }
  if (bulk_left_ > 0) return OkStatus();
  tensor_index_ = tensor_offset_ = 0;
  SHOAL_RETURN_IF_ERROR(UnpackFrame(*pending_));
  deliver(std::move(pending_->frame));
  pending_.reset();
  return OkStatus();
}

Status Inbox::TakeHead(std::string_view head, bool bulk_may_follow, Deliver deliver) {
  SHOAL_ASSIGN_OR_RETURN(DecodedFrame decoded,
                         DecodeFrame(head, bulk_may_follow && is_head_cut_, channel_));
  if (decoded.bulk_bytes == 0) {
    SHOAL_RETURN_IF_ERROR(UnpackFrame(decoded));
    deliver(std::move(decoded.frame));
    return OkStatus();
  }
  if (!bulk_may_follow) return BrokeProtocol("a frame lacks the elements of a tensor");
  bulk_left_ = decoded.bulk_bytes;
  pending_ = std::move(decoded);
  return OkStatus();
}

}  // namespace shoal
