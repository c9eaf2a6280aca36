#include "tensorflow/services/tensor_io.h"

#include <algorithm>
#include <climits>
#include <cstring>

#include "base/bytes.h"
#include "base/errors.h"
#include "base/memory_limit.h"
#include "base/parallel_for.h"
#include "base/threads.h"
#include "state/variable.h"
#include "tensor/storage.h"
#include "tensorflow/services/dialect.h"
#include "wire/messages.h"

namespace shoal::interop {
namespace {

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

constexpr uint64_t Tag(int number, WireType type) { return uint64_t{8} * number + type; }

constexpr uint64_t kNameTag = Tag(1, kBytes);
constexpr uint64_t kNamedTensorTag = Tag(2, kBytes);
constexpr uint64_t kDtypeTag = Tag(wire::TensorProto::kDtypeFieldNumber, kVarint);
constexpr uint64_t kShapeTag = Tag(wire::TensorProto::kTensorShapeFieldNumber, kBytes);
constexpr uint64_t kContentTag = Tag(wire::TensorProto::kTensorContentFieldNumber, kBytes);
constexpr uint64_t kDimTag = Tag(wire::TensorShapeProto::kDimFieldNumber, kBytes);
constexpr uint64_t kDimSizeTag = Tag(wire::TensorShapeProto::Dim::kSizeFieldNumber, kVarint);

// Stock's name for the kind of a resource variable.
constexpr std::string_view kStockVariableKind = "N10tensorflow3VarE";

struct Range {
  size_t size() const { return end - begin; }

  size_t begin = 0;
  size_t end = 0;
};

// Random access to a message that lies in pieces.
class Pieces {
 public:
  explicit Pieces(const rpc::Received& message) : pieces_(message.pieces) {
    size_t end = 0;
    ends_.reserve(pieces_.size());
    for (const std::string_view piece : pieces_) ends_.push_back(end += piece.size());
  }

  // Calls visit(bytes) for each stretch of `range`.
  template <typename Visit>
  void ForEach(Range range, const Visit& visit) const {
    size_t index = std::upper_bound(ends_.begin(), ends_.end(), range.begin) - ends_.begin();
    for (; range.begin < range.end; ++index) {
      const std::string_view piece = pieces_[index];
      const std::string_view stretch =
          piece.substr(piece.size() - (ends_[index] - range.begin), range.size());
      visit(stretch);
      range.begin += stretch.size();
    }
  }

  void AppendTo(std::string& text, Range range) const {
    ForEach(range, [&](std::string_view stretch) { text += stretch; });
  }

  void CopyTo(char* to, Range range) const {
    constexpr int64_t kGrain = 256 << 10;
    const bool streams = range.size() >= kStreamingBytes;
    ParallelFor(static_cast<int64_t>(range.size()), kGrain, [&](int64_t begin, int64_t end) {
      char* next = to + begin;
      ForEach({range.begin + begin, range.begin + end}, [&](std::string_view stretch) {
        if (streams) {
          StreamingCopy(next, stretch.data(), stretch.size());
        } else {
          std::memcpy(next, stretch.data(), stretch.size());
        }
        next += stretch.size();
      });
    });
  }

  // Calls visit(tag, value) for each field in `range`, and appends to `rest` those that it declines
  // by returning false. False if the bytes are no message.
  template <typename Visit>
  bool Split(Range range, std::string& rest, const Visit& visit) const {
    constexpr size_t kLongestHead = 20;
    std::string head;
    while (range.begin < range.end) {
      head.clear();
      AppendTo(head, {range.begin, std::min(range.end, range.begin + kLongestHead)});
      ByteReader in(head);
      const uint64_t tag = in.Varint();
      uint64_t size = 0;
      switch (tag & 7) {
        case kVarint:
          in.Varint();
          break;
        case kBytes:
          size = in.Varint();
          break;
        case kFixed32:
        case kFixed64:
          size = (tag & 7) == kFixed32 ? 4 : 8;
          break;
        default:
          return false;
      }
      const size_t start = range.begin + head.size() - in.remaining();
      if (!in.ok() || size > range.end - start) return false;
      if (!visit(tag, Range{start, start + size})) AppendTo(rest, {range.begin, start + size});
      range.begin = start + size;
    }
    return true;
  }

 private:
  const std::vector<std::string_view>& pieces_;
  std::vector<size_t> ends_;
};

Status Unparsable(const Message& message) {
  return Internal("the call's bytes are not a ", message.GetDescriptor()->name());
}

Result<Tensor> ReadTensor(const Pieces& pieces, Range range) try {
  Range content;
  std::string rest;
  wire::TensorProto proto;
  const bool is_message = pieces.Split(range, rest, [&](uint64_t tag, Range value) {
    if (tag == kContentTag) content = value;
    return tag == kContentTag;
  });
  if (!is_message || !proto.ParseFromString(rest)) return Unparsable(proto);
  SHOAL_ASSIGN_OR_RETURN(const DType dtype, FromMessage(proto.dtype()));
  SHOAL_ASSIGN_OR_RETURN(Shape shape, KnownShapeFromMessage(proto.tensor_shape()));
  // A few bytes may stand for any number of equal elements.
  const size_t width = IsPlain(dtype) ? SizeOf(dtype) : sizeof(std::string);
  if (content.size() == 0 && shape.num_elements() > std::max(INT_MAX / width, range.size())) {
    return InvalidArgument("a ", dtype, " tensor of shape ", shape,
                           " is past the protocol's limit of 2 GiB");
  }
  const bool is_raw = IsPlain(dtype) && dtype != DType::kBool && content.size() % width == 0 &&
                      content.size() / width == shape.num_elements();
  if (is_raw) {
    Tensor tensor(dtype, std::move(shape));
    pieces.CopyTo(tensor.mutable_data<char>(), content);
    return tensor;
  }
  pieces.AppendTo(*proto.mutable_tensor_content(), content);
  SHOAL_ASSIGN_OR_RETURN(Tensor tensor, FromMessage(proto));
  for (int64_t i = 0; dtype == DType::kResource && i < tensor.size(); ++i) {
    ResourceHandle& handle = tensor.mutable_data<ResourceHandle>()[i];
    if (handle.names().kind != kStockVariableKind) continue;
    ResourceHandle::Names names = handle.names();
    names.kind = VariableCell::kResourceKind;
    handle = ResourceHandle(std::move(names));
  }
  return tensor;
} catch (const std::exception&) {
  return CurrentExceptionStatus();
}

Result<NamedValue> ReadValue(const Pieces& pieces, Range range, bool is_named) {
  NamedValue value;
  std::string unknown;
  const bool is_message =
      !is_named || pieces.Split(std::exchange(range, {}), unknown, [&](uint64_t tag, Range field) {
        if (tag == kNamedTensorTag) range = field;
        if (tag != kNameTag) return true;
        value.name.clear();
        pieces.AppendTo(value.name, field);
        return true;
      });
  if (!is_message) return Internal("the call's bytes do not hold a named tensor");
  Result<Tensor> tensor = ReadTensor(pieces, range);
  if (!tensor.ok())
    return tensor.status().Prefixed(is_named ? StrCat("tensor '", value.name, "': ") : "");
  value.tensor = *std::move(tensor);
  return value;
}

// All of a TensorProto but a plain tensor's elements. Stock reads it fastest in this order.
Result<std::string> TensorHead(const Tensor& tensor) {
  if (!IsPlain(tensor.dtype())) {
    wire::TensorProto proto;
    ToMessage(tensor, proto);
    for (wire::ResourceHandleProto& handle : *proto.mutable_resource_handle_val()) {
      if (handle.maybe_type_name() == VariableCell::kResourceKind)
        handle.set_maybe_type_name(std::string(kStockVariableKind));
      handle.set_hash_code(Hash64(handle.maybe_type_name()));
    }
    return Serialize(proto);
  }
  std::string shape;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    std::string dim;
    PutVarint(dim, kDimSizeTag);
    PutVarint(dim, tensor.dim(axis));
    PutVarint(shape, kDimTag);
    PutString(shape, dim);
  }
  std::string head;
  PutVarint(head, kDtypeTag);
  PutVarint(head, ToMessage(tensor.dtype()));
  PutVarint(head, kShapeTag);
  PutString(head, shape);
  if (tensor.size() != 0) {
    PutVarint(head, kContentTag);
    PutVarint(head, tensor.byte_size());
  }
  return head;
}

}  // namespace

Status ReadMessage(const rpc::Received& bytes, Message& message) {
  // For the message that the bytes become.
  MemoryCharge charge;
  SHOAL_RETURN_IF_ERROR(charge.AddWithReserve(bytes.size, "a message"));
  std::string joined;
  if (bytes.pieces.size() != 1) {
    joined.reserve(bytes.size);
    for (const std::string_view piece : bytes.pieces) joined += piece;
  }
  return Parse(bytes.pieces.size() == 1 ? bytes.pieces[0] : joined, message).ok()
             ? OkStatus()
             : Unparsable(message);
}

Result<std::vector<NamedValue>> ReadMessage(const rpc::Received& bytes, Message& message,
                                            TensorField field) {
  const Pieces pieces(bytes);
  std::vector<Range> ranges;
  std::string rest;
  const bool is_message = pieces.Split({0, bytes.size}, rest, [&](uint64_t tag, Range value) {
    if (tag != Tag(field.number, kBytes)) return false;
    ranges.push_back(value);
    return true;
  });
  if (!is_message || !message.ParseFromString(rest)) return Unparsable(message);
  std::vector<NamedValue> values;
  for (const Range range : ranges) {
    SHOAL_ASSIGN_OR_RETURN(values.emplace_back(), ReadValue(pieces, range, field.is_named));
  }
  return values;
}

Result<rpc::Outgoing> WriteMessage(const Message& message, TensorField field,
                                   std::vector<NamedValue> values) try {
  constexpr size_t kCopiedBytes = 2048;
  rpc::Outgoing parts(1);
  SHOAL_ASSIGN_OR_RETURN(parts[0].bytes, Serialize(message));
  size_t size = 0;
  for (auto& [name, tensor] : values) {
    SHOAL_ASSIGN_OR_RETURN(const std::string head, TensorHead(tensor));
    const size_t tensor_size = head.size() + tensor.byte_size();
    std::string label;
    if (field.is_named) {
      PutVarint(label, kNameTag);
      PutString(label, name);
      PutVarint(label, kNamedTensorTag);
      PutVarint(label, tensor_size);
    }
    std::string& bytes = parts.back().bytes;
    PutVarint(bytes, Tag(field.number, kBytes));
    PutVarint(bytes, label.size() + tensor_size);
    bytes += label;
    bytes += head;
    if (tensor.byte_size() <= kCopiedBytes) {
      bytes.append(tensor.data<char>(), tensor.byte_size());
      continue;
    }
    size += bytes.size() + tensor.byte_size();
    parts.back().tensor = TensorStorage::IsLendable(tensor) ? std::move(tensor) : tensor.Copy();
    parts.emplace_back();
  }
  size += parts.back().bytes.size();
  if (size <= INT_MAX) return parts;
  return InvalidArgument("a message of ", size,
                         " bytes is past the limit of 2 GiB that stock TensorFlow's protocol has");
} catch (const std::exception&) {
  return CurrentExceptionStatus();
}

void ReadSoon(rpc::Received bytes, std::function<void(const rpc::Received&)> read) {
  constexpr size_t kInlineBytes = 2 << 20;
  if (bytes.size <= kInlineBytes) return read(bytes);
  Schedule([bytes = std::move(bytes), read = std::move(read)] { read(bytes); });
}

}  // namespace shoal::interop
