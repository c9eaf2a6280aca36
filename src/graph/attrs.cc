#include "shoal/attrs.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/errors.h"

namespace shoal {
namespace {

template <typename T>
std::shared_ptr<const void> Box(T value) {
  return std::make_shared<const T>(std::move(value));
}

}  // namespace

std::string_view ToString(AttrKind kind) {
  static constexpr std::array<std::string_view, 15> kNames = {
      "int",        "float",      "bool",         "type",        "string",
      "shape",      "tensor",     "func",         "list(int)",   "list(float)",
      "list(bool)", "list(type)", "list(string)", "list(shape)", "list(tensor)"};
  return kNames.at(static_cast<size_t>(kind));
}

AttrValue::AttrValue(float value)
    : kind_(AttrKind::kFloat), number_(std::bit_cast<int32_t>(value)) {}
AttrValue::AttrValue(DType value) : kind_(AttrKind::kType), number_(static_cast<int64_t>(value)) {}
AttrValue::AttrValue(const char* value) : AttrValue(std::string(value)) {}
AttrValue::AttrValue(std::string value) : kind_(AttrKind::kString), boxed_(Box(std::move(value))) {}
AttrValue::AttrValue(const Shape& value) : AttrValue(PartialShape(value)) {}
AttrValue::AttrValue(PartialShape value) : kind_(AttrKind::kShape), boxed_(Box(std::move(value))) {}
AttrValue::AttrValue(Tensor value) : kind_(AttrKind::kTensor), boxed_(Box(std::move(value))) {}
AttrValue::AttrValue(Function value) : kind_(AttrKind::kFunction), boxed_(std::move(value)) {
  if (boxed_ == nullptr) throw Error(InvalidArgument("an attr's function cannot be null"));
}

#define SHOAL_DEFINE_LIST(Name, T)                    \
  AttrValue::AttrValue(std::vector<T> values)         \
      : kind_(AttrKind::k##Name),                     \
        number_(static_cast<int64_t>(values.size())), \
        boxed_(Box(std::move(values))) {}             \
  const std::vector<T>& AttrValue::As##Name() const { return AsList<T>(AttrKind::k##Name); }
SHOAL_DEFINE_LIST(Ints, int64_t)
SHOAL_DEFINE_LIST(Floats, float)
SHOAL_DEFINE_LIST(Bools, bool)
SHOAL_DEFINE_LIST(Types, DType)
SHOAL_DEFINE_LIST(Strings, std::string)
SHOAL_DEFINE_LIST(Shapes, PartialShape)
SHOAL_DEFINE_LIST(Tensors, Tensor)
#undef SHOAL_DEFINE_LIST

bool AttrValue::ReadsAs(AttrKind kind) const {
  return kind == kind_ || (kind >= AttrKind::kInts && is_list() && number_ == 0);
}

void AttrValue::Require(AttrKind kind) const {
  if (!ReadsAs(kind))
    throw Error(InvalidArgument("expected an attr of kind ", kind, ", not ", kind_));
}

template <typename T>
const std::vector<T>& AttrValue::AsList(AttrKind kind) const {
  static const auto* const empty = new std::vector<T>;
  Require(kind);
  return kind == kind_ ? *static_cast<const std::vector<T>*>(boxed_.get()) : *empty;
}

int64_t AttrValue::AsInt() const {
  Require(AttrKind::kInt);
  return number_;
}

float AttrValue::AsFloat() const {
  Require(AttrKind::kFloat);
  return std::bit_cast<float>(static_cast<int32_t>(number_));
}

bool AttrValue::AsBool() const {
  Require(AttrKind::kBool);
  return number_ != 0;
}

DType AttrValue::AsType() const {
  Require(AttrKind::kType);
  return static_cast<DType>(number_);
}

const std::string& AttrValue::AsString() const {
  Require(AttrKind::kString);
  return *static_cast<const std::string*>(boxed_.get());
}

const PartialShape& AttrValue::AsShape() const {
  Require(AttrKind::kShape);
  return *static_cast<const PartialShape*>(boxed_.get());
}

const Tensor& AttrValue::AsTensor() const {
  Require(AttrKind::kTensor);
  return *static_cast<const Tensor*>(boxed_.get());
}

Function AttrValue::AsFunction() const {
  Require(AttrKind::kFunction);
  return std::static_pointer_cast<const FunctionDef>(boxed_);
}

Attrs::Attrs(std::initializer_list<Entry> entries) {
  entries_.reserve(entries.size());
  for (const auto& [name, value] : entries) Set(name, value);
}

void Attrs::Set(std::string_view name, AttrValue value) {
  for (Entry& entry : entries_) {
    if (entry.first == name) {
      entry.second = std::move(value);
      return;
    }
  }
  entries_.emplace_back(name, std::move(value));
}

void Attrs::Erase(std::string_view name) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.first == name; });
}

const AttrValue* Attrs::Find(std::string_view name) const {
  for (const Entry& entry : entries_) {
    if (entry.first == name) return &entry.second;
  }
  return nullptr;
}

const AttrValue& Attrs::operator[](std::string_view name) const {
  if (const AttrValue* value = Find(name)) return *value;
  throw Error(InvalidArgument("there is no attr '", name, "'"));
}

}  // namespace shoal
