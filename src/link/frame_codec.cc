#include "link/frame_codec.h"

#include <unistd.h>

#include <array>
#include <cstring>
#include <utility>

#include "base/bytes.h"
#include "base/parallel_for.h"
#include "link/causes.h"
#include "tensor/resource_handle.h"
#include "tensor/variant.h"

namespace shoal {
namespace {

// Up to here, copying a tensor into the head is cheaper than giving it a transfer of its own.
constexpr size_t kMaxInlineBytes = 8192;

constexpr std::array kHandleFields = {&ResourceHandle::device, &ResourceHandle::container,
                                      &ResourceHandle::kind, &ResourceHandle::name};

bool IsBulk(const Tensor& tensor) { return tensor.byte_size() > kMaxInlineBytes; }

void PutTensor(std::string& out, const Tensor& tensor) {
  PutFixed(out, tensor.dtype());
  PutFixed(out, static_cast<uint8_t>(tensor.rank()));
  for (const int64_t dim : tensor.shape().dims()) PutVarint(out, dim);
  if (tensor.dtype() == DType::kString) {
    for (const std::string& element : tensor.values<std::string>()) PutString(out, element);
  } else if (tensor.dtype() == DType::kResource) {
    for (const ResourceHandle& handle : tensor.values<ResourceHandle>()) {
      for (const auto field : kHandleFields) PutString(out, handle.*field);
    }
  } else if (tensor.dtype() == kVariantType) {
    for (int64_t i = 0; i < tensor.size(); ++i) PutVariant(out, tensor.data<Variant>()[i]);
  } else if (!IsBulk(tensor)) {
    out.append(tensor.data<char>(), tensor.byte_size());
  }
}

// Its methods throw if a shape is invalid or memory runs out.
class FrameDecoder {
 public:
  FrameDecoder(std::string_view head, Channel& channel) : in_(head), channel_(channel) {}

  Result<DecodedFrame> Decode() {
    decoded_.frame.header = in_.String();
    decoded_.frame.tensors.resize(in_.Count());
    for (Tensor& tensor : decoded_.frame.tensors) SHOAL_RETURN_IF_ERROR(ReadTensor(tensor));
    if (!in_.ok() || in_.remaining() != 0) return Malformed();
    if (!decoded_.frame.dropped.empty()) {
      for (Tensor* tensor : std::exchange(decoded_.unfilled, {}))
        Drop(*tensor, tensor->byte_size());
    }
    return std::move(decoded_);
  }

 private:
  static Status Malformed() { return BrokeProtocol("a frame does not have the size it claims"); }

  void Drop(Tensor& tensor, size_t bytes) {
    Frame& frame = decoded_.frame;
    frame.dropped.resize(frame.tensors.size());
    frame.dropped[&tensor - frame.tensors.data()] = bytes;
    tensor = Tensor();
  }

  bool AllocateOrDrop(DType dtype, Shape shape, size_t bytes, Tensor& tensor) {
    try {
      tensor = Tensor(dtype, std::move(shape));
      return true;
    } catch (const Error&) {
      Drop(tensor, bytes);
      return false;
    }
  }

  Status ReadTensor(Tensor& tensor) {
    const auto number = in_.Fixed<uint8_t>();
    std::array<int64_t, UINT8_MAX> dims;
    const size_t rank = in_.Fixed<uint8_t>();
    for (size_t axis = 0; axis < rank; ++axis) dims[axis] = static_cast<int64_t>(in_.Varint());
    if (!in_.ok()) return Malformed();
    const std::optional<DType> dtype = DTypeFromNumber(number);
    if (!dtype || dtype == DType::kInvalid) return BrokeProtocol("no type has the number ", number);
    Shape shape(std::span<const int64_t>(dims.data(), rank));
    return IsPlain(*dtype) ? ReadPlain(*dtype, std::move(shape), tensor)
                           : ReadObjects(*dtype, std::move(shape), tensor);
  }

  Status ReadObjects(DType dtype, Shape shape, Tensor& tensor) {
    if (shape.num_elements() > in_.remaining()) return Malformed();
    tensor = Tensor(dtype, std::move(shape));
    if (dtype == DType::kString) {
      for (std::string& element : tensor.mutable_values<std::string>()) element = in_.String();
      return OkStatus();
    }
    if (dtype == kVariantType) {
      for (int64_t i = 0; i < tensor.size(); ++i)
        tensor.mutable_data<Variant>()[i] = ReadVariant(in_);
      return OkStatus();
    }
    for (ResourceHandle& handle : tensor.mutable_values<ResourceHandle>()) {
      for (const auto field : kHandleFields) handle.*field = in_.String();
    }
    return OkStatus();
  }

  Status ReadPlain(DType dtype, Shape shape, Tensor& tensor) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(shape.num_elements(), SizeOf(dtype), &bytes) ||
        bytes > PhysicalMemoryBytes() - decoded_.bulk_bytes) {
      return Unavailable("the peer sent a frame that this host's memory cannot hold, with a ",
                         dtype, " tensor of shape ", shape);
    }
    const char* source = nullptr;
    Loan loan;
    if (bytes <= kMaxInlineBytes) {
      source = in_.Bytes(bytes).data();
      if (!in_.ok()) return Malformed();
    } else if (const uint64_t ticket = in_.Varint(); ticket == 0) {
      decoded_.bulk_bytes += bytes;
      if (AllocateOrDrop(dtype, std::move(shape), bytes, tensor))
        decoded_.unfilled.push_back(&tensor);
      return OkStatus();
    } else {
      SHOAL_ASSIGN_OR_RETURN(loan, channel_.Borrow(ticket));
      const uint64_t offset = in_.Varint();
      if (offset > loan.bytes.size() || bytes > loan.bytes.size() - offset ||
          offset % SizeOf(dtype) != 0) {
        return Malformed();
      }
      source = &loan.bytes[offset];
      // The peer can still write there. That does no harm to a float, but an integer may be an
      // index, which must not change after it has been checked.
      if (IsFloating(dtype) || dtype == DType::kComplex64) {
        tensor = Tensor::Borrow(dtype, std::move(shape), source, std::move(loan.owner));
        return OkStatus();
      }
    }
    if (!AllocateOrDrop(dtype, std::move(shape), bytes, tensor)) return OkStatus();
    if (bytes > 0) ParallelCopy(tensor.mutable_raw(), source, bytes);
    SanitizeElements(tensor);
    return OkStatus();
  }

  ByteReader in_;
  Channel& channel_;
  DecodedFrame decoded_;
};

}  // namespace

std::vector<Tensor> EncodeFrame(Frame frame, Channel& channel, std::string& head) {
  constexpr size_t kUsualOverhead = 24;
  size_t size = head.size() + frame.header.size() + kUsualOverhead;
  std::vector<Tensor> bulk;
  for (const Tensor& tensor : frame.tensors) {
    if (IsBulk(tensor)) bulk.push_back(tensor);
    size += kUsualOverhead + (IsBulk(tensor) ? 0 : tensor.byte_size());
  }
  head.reserve(size);
  const std::vector<LoanPlace> places =
      bulk.empty() ? std::vector<LoanPlace>() : channel.Lend(bulk);
  bulk.clear();
  PutString(head, frame.header);
  PutVarint(head, frame.tensors.size());
  auto place = places.begin();
  for (Tensor& tensor : frame.tensors) {
    PutTensor(head, tensor);
    if (!IsBulk(tensor)) continue;
    PutVarint(head, place->ticket);
    if (place->ticket != 0) {
      PutVarint(head, place->offset);
    } else {
      bulk.push_back(std::move(tensor));
    }
    ++place;
  }
  return bulk;
}

Result<DecodedFrame> DecodeFrame(std::string_view head, Channel& channel) {
  try {
    return FrameDecoder(head, channel).Decode();
  } catch (...) {
    return Unavailable("could not take in a frame from the peer: ",
                       CurrentExceptionStatus().message());
  }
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
