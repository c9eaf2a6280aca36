#include "extras/hosts/message.h"

#include "base/errors.h"

namespace shoal::hosts::detail {
namespace {

enum Component : uint8_t { kNumbers, kWords, kBytes, kStrings };
// The sizes of the value's axes follow these numbers.
enum Number : uint8_t { kKind, kTask, kRound, kStep, kCode, kType, kFirstSize };
enum Word : uint8_t { kJob, kText, kWordCount };

Tensor ViewAs(const Tensor& tensor, DType dtype, Shape shape) {
  const auto owner = std::make_shared<const Tensor>(tensor);
  return Tensor::Borrow(dtype, std::move(shape), owner->raw(), owner);
}

[[noreturn]] void Refuse() { throw Error(InvalidArgument("a host sent a malformed message")); }

Tensor UnpackValue(const std::vector<Tensor>& element, std::span<const int64_t> numbers) {
  if (numbers[kType] == static_cast<int64_t>(DType::kInvalid)) return {};
  const std::optional<DType> dtype = DTypeFromNumber(numbers[kType]);
  if (dtype == DType::kString) return element[kStrings];
  if (!dtype || !IsPlain(*dtype)) Refuse();
  Shape shape(numbers.subspan(kFirstSize));
  const Tensor& bytes = element[kBytes];
  const auto width = static_cast<int64_t>(SizeOf(*dtype));
  if (bytes.size() % width != 0 || bytes.size() / width != shape.num_elements()) Refuse();
  const bool is_aligned = reinterpret_cast<uintptr_t>(bytes.raw()) % width == 0;
  return ViewAs(is_aligned ? bytes : bytes.Copy(), *dtype, std::move(shape));
}

}  // namespace

std::vector<DType> MessageTypes() {
  return {DType::kInt64, DType::kString, DType::kUInt8, DType::kString};
}

std::vector<Tensor> Pack(const Message& message) {
  const Tensor& value = message.value;
  std::vector<int64_t> numbers = {static_cast<int64_t>(message.kind),
                                  message.sender.task,
                                  message.round,
                                  message.step,
                                  static_cast<int64_t>(message.code),
                                  static_cast<int64_t>(value.dtype())};
  numbers.insert(numbers.end(), value.shape().dims().begin(), value.shape().dims().end());
  const auto num_bytes = static_cast<int64_t>(value.byte_size());
  return {Tensor::Vector<int64_t>(numbers), Tensor::Vector({message.sender.job, message.text}),
          num_bytes > 0 ? ViewAs(value, DType::kUInt8, {num_bytes}) : Tensor(DType::kUInt8, {0}),
          value.dtype() == DType::kString ? value : Tensor(DType::kString, {0})};
}

Message Unpack(const std::vector<Tensor>& element) {
  const std::span<const int64_t> numbers = element[kNumbers].values<int64_t>();
  const std::span<const TensorString> words = element[kWords].strings();
  if (numbers.size() < kFirstSize || words.size() != kWordCount) Refuse();
  const auto is_up_to = [&](Number number, auto last) {
    return numbers[number] >= 0 && numbers[number] <= static_cast<int64_t>(last);
  };
  if (!is_up_to(kKind, Message::Kind::kLoss) || !is_up_to(kCode, Code::kUnauthenticated) ||
      !is_up_to(kTask, INT32_MAX)) {
    Refuse();
  }
  return {.kind = static_cast<Message::Kind>(numbers[kKind]),
          .sender = {words[kJob].str(), static_cast<int>(numbers[kTask])},
          .round = numbers[kRound],
          .step = numbers[kStep],
          .code = static_cast<Code>(numbers[kCode]),
          .text = words[kText].str(),
          .value = UnpackValue(element, numbers)};
}

}  // namespace shoal::hosts::detail
