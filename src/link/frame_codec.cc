#include "link/frame_codec.h"

#include <unistd.h>

#include <array>
#include <cstring>
#include <memory>
#include <utility>

#include "base/bytes.h"
#include "base/memory_limit.h"
#include "base/parallel_for.h"
#include "link/causes.h"
#include "tensor/elements.h"
#include "tensor/resource_handle.h"
#include "tensor/storage.h"
#include "tensor/string_arena.h"
#include "tensor/variant.h"

namespace shoal {
namespace {

// Up to here, copying a tensor into the head is cheaper than giving it a transfer of its own.
constexpr size_t kMaxInlineBytes = 8192;

// No host has the memory for a frame with more bulk than this.
constexpr size_t kMaxBulkBytes = size_t{1} << 46;
// Set in the number of a packed tensor's type.
constexpr uint8_t kPackedFlag = 0x80;

// The bytes in the list of tensors.
using ListSize = uint32_t;

bool IsBulk(const Tensor& tensor) {
  return IsPlain(tensor.dtype()) && tensor.byte_size() > kMaxInlineBytes;
}

bool TravelsPacked(const Tensor& tensor) {
  return tensor.dtype() == kVariantType ||
         (tensor.dtype() == DType::kString && ContentBytes(tensor) > kMaxInlineBytes);
}

Tensor PackVariants(const Tensor& tensor) {
  struct Bytes {
    std::string text;
    MemoryCharge charge;
  };
  const auto bytes = std::make_shared<Bytes>();
  for (int64_t i = 0; i < tensor.size(); ++i) {
    PutVariant(bytes->text, tensor.data<Variant>()[i], bytes->charge);
  }
  return TensorStorage::ShareBytes(bytes->text.data(), bytes->text.size(), bytes);
}

// The parts hold no value if there is no memory for them.
PackedStrings PackForTravel(const Tensor& tensor) try {
  if (tensor.dtype() == DType::kString) return PackedStrings::Pack(tensor);
  return {PackVariants(tensor), Tensor(DType::kUInt8, {0})};
} catch (const std::exception&) {
  return {};
}

class FrameEncoder {
 public:
  explicit FrameEncoder(std::string& head) : head_(head) {}

  std::vector<Tensor> Encode(const Frame& frame, Channel& channel) {
    constexpr size_t kUsualOverhead = 24;
    size_t size = head_.size() + frame.header.size() + kUsualOverhead;
    for (const Tensor& tensor : frame.tensors) {
      if (TravelsPacked(tensor)) packed_.push_back(PackForTravel(tensor));
    }
    ForEachPart(frame, [&](const Tensor& part) {
      if (IsBulk(part)) bulk_.push_back(part);
      size += kUsualOverhead + (IsBulk(part) ? 0 : ContentBytes(part));
    });
    head_.reserve(size);
    if (!bulk_.empty()) places_ = channel.Lend(bulk_);
    bulk_.clear();
    PutList(frame.tensors);
    PutString(head_, frame.header);
    ForEachPart(frame, [&](const Tensor& part) { PutElements(part); });
    return std::move(bulk_);
  }

 private:
  template <typename Visit>
  void ForEachPart(const Frame& frame, const Visit& visit) const {
    auto parts = packed_.begin();
    for (const Tensor& tensor : frame.tensors) {
      if (!TravelsPacked(tensor)) {
        visit(tensor);
      } else if (const auto& [elements, outside] = *parts++; elements.has_value()) {
        visit(elements);
        visit(outside);
      }
    }
  }

  void PutList(const std::vector<Tensor>& tensors) {
    const size_t start = head_.size();
    PutFixed(head_, ListSize{});
    PutVarint(head_, tensors.size());
    auto parts = packed_.begin();
    for (const Tensor& tensor : tensors) {
      if (TravelsPacked(tensor)) {
        PutPacked(tensor, *parts++);
      } else {
        PutTypeAndShape(tensor, 0);
        PutPlace(tensor);
      }
    }
    const auto size = static_cast<ListSize>(head_.size() - start - sizeof(ListSize));
    std::memcpy(&head_[start], &size, sizeof(size));
  }

  void PutTypeAndShape(const Tensor& tensor, uint8_t flags) {
    PutFixed(head_, static_cast<uint8_t>(static_cast<uint8_t>(tensor.dtype()) | flags));
    PutFixed(head_, static_cast<uint8_t>(tensor.rank()));
    for (const int64_t dim : tensor.shape().dims()) PutVarint(head_, dim);
  }

  void PutElements(const Tensor& tensor) {
    if (tensor.dtype() == DType::kString) {
      for (const TensorString& element : tensor.strings()) PutString(head_, element);
    } else if (tensor.dtype() == DType::kResource) {
      for (const ResourceHandle& handle : tensor.values<ResourceHandle>()) PutHandle(head_, handle);
    } else if (!IsBulk(tensor)) {
      head_.append(tensor.data<char>(), tensor.byte_size());
    }
  }

  void PutPacked(const Tensor& tensor, const PackedStrings& parts) {
    PutTypeAndShape(tensor, kPackedFlag);
    PutVarint(head_, ContentBytes(tensor));
    PutFixed<uint8_t>(head_, parts.elements.has_value() ? 1 : 0);
    if (!parts.elements.has_value()) return;
    for (const Tensor* part : {&parts.elements, &parts.outside}) {
      PutVarint(head_, part->size());
      PutPlace(*part);
    }
  }

  void PutPlace(const Tensor& tensor) {
    if (!IsBulk(tensor)) return;
    const LoanPlace place = places_[next_place_++];
    PutVarint(head_, place.ticket);
    if (place.ticket != 0) {
      PutVarint(head_, place.offset);
    } else {
      bulk_.push_back(tensor);
    }
  }

  std::string& head_;
  std::vector<PackedStrings> packed_;
  std::vector<Tensor> bulk_;
  std::vector<LoanPlace> places_;
  size_t next_place_ = 0;
};

Status MalformedFrame() { return BrokeProtocol("a frame does not have the size it claims"); }

Status CouldNotTakeIn(const Status& cause) {
  return Unavailable("could not take in a frame from the peer: ", cause.message());
}

// Whether `work` had the memory that it needed. It may throw for another reason.
template <typename Work>
bool HadMemoryFor(const Work& work) {
  try {
    work();
    return true;
  } catch (const std::exception&) {
    if (CurrentExceptionStatus().code() != Code::kResourceExhausted) throw;
    return false;
  }
}

// Its methods throw if a shape is invalid.
class FrameDecoder {
 public:
  FrameDecoder(std::string_view head, bool is_cut, Channel& channel)
      : rest_(head),
        list_(rest_.Bytes(rest_.Fixed<ListSize>())),
        is_cut_(is_cut),
        channel_(channel) {}

  Result<DecodedFrame> Decode() {
    Frame& frame = decoded_.frame;
    const uint64_t header_size = rest_.Varint();
    frame.is_header_cut = is_cut_ && header_size > rest_.remaining();
    frame.header = rest_.Bytes(frame.is_header_cut ? rest_.remaining() : header_size);
    frame.tensors.resize(list_.Count());
    for (; index_ < frame.tensors.size(); ++index_) SHOAL_RETURN_IF_ERROR(ReadTensor());
    if (!list_.ok() || !rest_.ok() || list_.remaining() != 0 ||
        (rest_.remaining() != 0 && !is_cut_)) {
      return MalformedFrame();
    }
    // The bulk is taken in whole or not at all.
    if (!frame.dropped.empty()) {
      decoded_.unfilled.clear();
      for (const auto& [index, bytes] : awaiting_bulk_) frame.Drop(index, bytes);
      for (const auto& packed : decoded_.packed) frame.Drop(packed.index, packed.bytes);
      decoded_.packed.clear();
    }
    return std::move(decoded_);
  }

 private:
  bool AllocateOrDrop(DType dtype, const Shape& shape, size_t bytes, Tensor& tensor) {
    if (!is_cut_ && HadMemoryFor([&] { tensor = Tensor(dtype, shape); })) return true;
    decoded_.frame.Drop(index_, bytes);
    return false;
  }

  Status ReadTensor() {
    const auto tag = list_.Fixed<uint8_t>();
    const int number = tag & ~kPackedFlag;
    std::array<int64_t, UINT8_MAX> dims;
    const size_t rank = list_.Fixed<uint8_t>();
    for (size_t axis = 0; axis < rank; ++axis) dims[axis] = static_cast<int64_t>(list_.Varint());
    if (!list_.ok()) return MalformedFrame();
    const std::optional<DType> dtype = DTypeFromNumber(number);
    if (!dtype || dtype == DType::kInvalid) return BrokeProtocol("no type has the number ", number);
    Shape shape(std::span<const int64_t>(dims.data(), rank));
    Tensor& tensor = decoded_.frame.tensors[index_];
    if ((tag & kPackedFlag) != 0) return ReadPacked(*dtype, std::move(shape));
    if (!IsPlain(*dtype)) return ReadObjects(*dtype, shape, tensor);
    // The peer can still write to a loan. That does no harm to a float, but an integer may be an
    // index, which must not change after it has been checked.
    const bool may_borrow = IsFloating(*dtype) || dtype == DType::kComplex64;
    return ReadPlain(*dtype, std::move(shape), may_borrow, tensor);
  }

  Status ReadObjects(DType dtype, const Shape& shape, Tensor& tensor) {
    const int64_t count = shape.num_elements();
    if (dtype == kVariantType || (count > rest_.remaining() && !is_cut_)) return MalformedFrame();
    ByteReader texts = rest_;
    const int64_t num_texts = dtype == DType::kString ? count : count * ResourceHandle::kNumNames;
    for (int64_t i = 0; i < num_texts && !is_cut_; ++i) rest_.String();
    const bool fits = !is_cut_ && HadMemoryFor([&] {
      tensor = Tensor(dtype, shape);
      if (dtype == DType::kString) {
        StringWriter out(tensor);
        for (int64_t i = 0; i < count; ++i) out.Set(i, texts.String());
        return;
      }
      for (ResourceHandle& handle : tensor.mutable_values<ResourceHandle>()) {
        handle = ReadHandle(texts);
      }
    });
    // Such a tensor is too small for flow control to count.
    if (!fits) decoded_.frame.Drop(index_, 0);
    return OkStatus();
  }

  Status ReadPacked(DType dtype, Shape shape) {
    if (dtype != DType::kString && dtype != kVariantType) return MalformedFrame();
    const size_t bytes = list_.Varint();
    if (list_.Fixed<uint8_t>() == 0) {
      decoded_.frame.Drop(index_, bytes);
      return OkStatus();
    }
    decoded_.packed.push_back({index_, dtype, std::move(shape), bytes});
    PackedStrings& parts = decoded_.packed.back().parts;
    const auto read_part = [&](bool may_borrow, Tensor& part) {
      return ReadPlain(DType::kUInt8, {static_cast<int64_t>(list_.Varint())}, may_borrow, part);
    };
    SHOAL_RETURN_IF_ERROR(read_part(/*may_borrow=*/dtype == DType::kString, parts.elements));
    return read_part(/*may_borrow=*/false, parts.outside);
  }

  Status ReadPlain(DType dtype, Shape shape, bool may_borrow, Tensor& tensor) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(shape.num_elements(), SizeOf(dtype), &bytes) ||
        bytes > kMaxBulkBytes - decoded_.bulk_bytes) {
      return Unavailable("the peer sent a frame that this host's memory cannot hold, with a ",
                         dtype, " tensor of shape ", shape);
    }
    const char* source = nullptr;
    Loan loan;
    if (bytes <= kMaxInlineBytes) {
      source = rest_.Bytes(is_cut_ ? 0 : bytes).data();
      if (!rest_.ok()) return MalformedFrame();
    } else if (const uint64_t ticket = list_.Varint(); ticket == 0) {
      decoded_.bulk_bytes += bytes;
      if (AllocateOrDrop(dtype, shape, bytes, tensor)) {
        decoded_.unfilled.push_back(&tensor);
        awaiting_bulk_.emplace_back(index_, bytes);
      }
      return OkStatus();
    } else {
      SHOAL_ASSIGN_OR_RETURN(loan, channel_.Borrow(ticket));
      const uint64_t offset = list_.Varint();
      if (offset > loan.bytes.size() || bytes > loan.bytes.size() - offset ||
          offset % SizeOf(dtype) != 0) {
        return MalformedFrame();
      }
      source = &loan.bytes[offset];
      if (may_borrow) {
        tensor = Tensor::Borrow(dtype, std::move(shape), source, std::move(loan.owner));
        return OkStatus();
      }
    }
    if (!AllocateOrDrop(dtype, shape, bytes, tensor)) return OkStatus();
    if (bytes > 0) ParallelCopy(tensor.mutable_raw(), source, bytes);
    SanitizeElements(tensor);
    return OkStatus();
  }

  // What follows the list.
  ByteReader rest_;
  ByteReader list_;
  const bool is_cut_;
  Channel& channel_;
  DecodedFrame decoded_;
  // The tensor that is being read.
  size_t index_ = 0;
  // For each of `decoded_.unfilled`, the index of its tensor and its size.
  std::vector<std::pair<size_t, size_t>> awaiting_bulk_;
};

// Empty if the parts are malformed.
std::optional<Tensor> UnpackTensor(const DecodedFrame::Packed& packed) {
  if (packed.dtype == DType::kString) return packed.parts.Unpack(packed.shape);
  const Tensor& bytes = packed.parts.elements;
  if (packed.shape.num_elements() > bytes.size()) return {};
  ByteReader in({bytes.data<char>(), bytes.byte_size()});
  Tensor tensor(kVariantType, packed.shape);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.mutable_data<Variant>()[i] = ReadVariant(in);
  if (!in.ok() || in.remaining() != 0) return {};
  return tensor;
}

}  // namespace

std::vector<Tensor> EncodeFrame(const Frame& frame, Channel& channel, std::string& head) {
  return FrameEncoder(head).Encode(frame, channel);
}

Result<DecodedFrame> DecodeFrame(std::string_view head, bool is_cut, Channel& channel) try {
  return FrameDecoder(head, is_cut, channel).Decode();
} catch (...) {
  return CouldNotTakeIn(CurrentExceptionStatus());
}

Status UnpackFrame(DecodedFrame& decoded) try {
  for (; !decoded.packed.empty(); decoded.packed.pop_front()) {
    const DecodedFrame::Packed& packed = decoded.packed.front();
    std::optional<Tensor> tensor;
    if (!HadMemoryFor([&] { tensor = UnpackTensor(packed); })) {
      decoded.frame.Drop(packed.index, packed.bytes);
    } else if (tensor) {
      decoded.frame.tensors[packed.index] = *std::move(tensor);
    } else {
      return MalformedFrame();
    }
  }
  return OkStatus();
} catch (...) {
  return CouldNotTakeIn(CurrentExceptionStatus());
}

void SanitizeElements(Tensor& tensor) {
  if (tensor.dtype() != DType::kBool) return;
  for (uint8_t& byte : std::span(tensor.mutable_data<uint8_t>(), tensor.byte_size())) {
    byte = byte != 0 ? 1 : 0;
  }
}

size_t PhysicalMemoryBytes() {
  static const size_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return bytes;
}

}  // namespace shoal
