#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "shoal/dtype.h"
#include "shoal/shape.h"
#include "shoal/tensor.h"

namespace shoal {

enum class AttrKind : uint8_t {
  kInt,
  kFloat,
  kBool,
  kType,
  kString,
  kShape,
  kTensor,
  kFunction,
  kInts,
  kFloats,
  kBools,
  kTypes,
  kStrings,
  kShapes,
  kTensors,
};

std::string_view ToString(AttrKind kind);

struct FunctionDef;
// Never null. Every node that names a function shares it.
using Function = std::shared_ptr<const FunctionDef>;

// One constant setting of a node. Immutable and cheap to copy. Reading it as another kind throws
// Error(kInvalidArgument), except that an empty list reads as a list of any kind.
class AttrValue {
 public:
  template <std::integral T>
  AttrValue(T value)
      : kind_(std::same_as<T, bool> ? AttrKind::kBool : AttrKind::kInt),
        number_(static_cast<int64_t>(value)) {}
  AttrValue(float value);
  AttrValue(double value) : AttrValue(static_cast<float>(value)) {}
  AttrValue(DType value);
  AttrValue(const char* value);
  AttrValue(std::string value);
  AttrValue(const Shape& value);
  AttrValue(PartialShape value);
  AttrValue(Tensor value);
  AttrValue(Function value);
  AttrValue(std::vector<int64_t> values);
  AttrValue(std::vector<float> values);
  AttrValue(std::vector<bool> values);
  AttrValue(std::vector<DType> values);
  AttrValue(std::vector<std::string> values);
  AttrValue(std::vector<PartialShape> values);
  AttrValue(std::vector<Tensor> values);

  AttrKind kind() const { return kind_; }
  bool is_list() const { return kind_ >= AttrKind::kInts; }
  size_t list_size() const { return is_list() ? static_cast<size_t>(number_) : 0; }
  bool ReadsAs(AttrKind kind) const;

  int64_t AsInt() const;
  float AsFloat() const;
  bool AsBool() const;
  DType AsType() const;
  const std::string& AsString() const;
  const PartialShape& AsShape() const;
  const Tensor& AsTensor() const;
  Function AsFunction() const;
  const std::vector<int64_t>& AsInts() const;
  const std::vector<float>& AsFloats() const;
  const std::vector<bool>& AsBools() const;
  const std::vector<DType>& AsTypes() const;
  const std::vector<std::string>& AsStrings() const;
  const std::vector<PartialShape>& AsShapes() const;
  const std::vector<Tensor>& AsTensors() const;

 private:
  void Require(AttrKind kind) const;
  template <typename T>
  const std::vector<T>& AsList(AttrKind kind) const;

  AttrKind kind_;
  int64_t number_ = 0;  // A scalar's bits, or a list's length.
  std::shared_ptr<const void> boxed_;
};

// A node's attrs by name: `attrs["axis"].AsInt()`.
class Attrs {
 public:
  using Entry = std::pair<std::string, AttrValue>;

  Attrs() = default;
  Attrs(std::initializer_list<Entry> entries);

  void Set(std::string_view name, AttrValue value);
  void Erase(std::string_view name);
  // Null if absent.
  const AttrValue* Find(std::string_view name) const;
  // Throws Error(kInvalidArgument) if absent.
  const AttrValue& operator[](std::string_view name) const;

  size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  std::vector<Entry> entries_;
};

}  // namespace shoal
