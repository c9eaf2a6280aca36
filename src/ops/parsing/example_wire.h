#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <cstring>
#include <protozero/pbf_reader.hpp>
#include <span>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "tensor/string_arena.h"

// Reads the messages of wire/example.proto in place. Bytes that are no such message throw
// protozero::exception. Messages in the form that every usual writer gives them, with lengths of
// one byte, are recognised at a glance; the library reads all the others.
namespace shoal {

// The field of an Example or a SequenceExample that holds a map.
enum class MapField : uint8_t { kFeatures = 1, kFeatureLists = 2 };

// The keys that are wanted of a map. Thread-safe.
class WantedKeys {
 public:
  // The keys must outlive it. Throws Error(kInvalidArgument) if two are equal.
  explicit WantedKeys(std::span<const std::string> keys);

  const std::string& key(size_t index) const { return keys_[index]; }
  size_t size() const { return keys_.size(); }

  // Sets found[i] to the last value that the map has for key i, and leaves the others as they are.
  // A value's data() is not null. `record` must be below 4 GiB.
  void Find(std::string_view record, MapField field, std::string_view* found) const;

 private:
  // A key of up to 16 bytes is wholly in its words, so it is compared without a call.
  struct Words {
    // At least 8 bytes must be readable at `key`.
    Words(const char* key, size_t size);
    bool operator==(const Words& other) const = default;

    uint64_t size;
    uint64_t head;
    uint64_t tail = 0;
  };
  static constexpr uint32_t kNoKey = UINT32_MAX;
  static constexpr uint32_t kSeveralKeys = UINT32_MAX - 1;

  void FindInMap(std::string_view map, std::string_view* found) const;
  void Note(std::string_view key, std::string_view value, std::string_view* found) const;

  const std::span<const std::string> keys_;
  absl::flat_hash_map<std::string_view, size_t> indices_;
  // In front of that map, which takes several times as long: for each value of a quick hash, the
  // one key that has it.
  std::vector<uint32_t> guesses_;
  int guess_shift_ = 0;
  std::vector<Words> words_;
};

// The values of one Feature.
struct ValueList {
  std::string_view bytes() const { return {data, size}; }

  const char* data = nullptr;
  uint32_t size = 0;
  // kInvalid if the Feature has no list at all.
  DType dtype = DType::kInvalid;
  // The bytes are one string, or packed numbers. If not, they are fields of a Feature.
  bool is_bare = false;
};

// The number of the field of a Feature that has a list of that type.
constexpr uint32_t ListField(DType dtype) {
  return dtype == DType::kString ? 1 : dtype == DType::kFloat32 ? 2 : 3;
}

// Whether `feature` is just a bare list of that type, after a header of kBareHeaderBytes.
inline constexpr size_t kBareHeaderBytes = 4;
inline bool IsBareList(std::string_view feature, DType dtype) {
  const size_t size = feature.size();
  if (size < kBareHeaderBytes || size >= 128) return false;
  uint32_t header = 0;
  std::memcpy(&header, feature.data(), sizeof(header));
  return header == (ListField(dtype) << 3 | 2 | (size - 2) << 8 | '\n' << 16 | (size - 4) << 24);
}

// `likely` is the type to try first.
ValueList ReadFeature(std::string_view feature, DType likely);

// Gives each Feature of a FeatureList.
void ForEachStep(std::string_view feature_list, FunctionRef<void(std::string_view)> visit);
// Gives each string, or each stretch of numbers, of a list that is not bare.
void ForEachPiece(const ValueList& list, FunctionRef<void(std::string_view)> visit);

// Where the values of one type go. Put reads a piece of a list into the indices from `at` on, but
// writes none from `end` on, and returns the index after its last value.
class FloatSink {
 public:
  static constexpr DType kType = DType::kFloat32;

  explicit FloatSink(Tensor& tensor) : values_(tensor.mutable_data<float>()) {}
  [[gnu::always_inline]] int64_t Put(std::string_view piece, int64_t at, int64_t end) const {
    if (piece.size() % sizeof(float) != 0) throw protozero::invalid_length_exception();
    const auto count = static_cast<int64_t>(piece.size() / sizeof(float));
    if (count == 1 && at < end) {
      std::memcpy(values_ + at, piece.data(), sizeof(float));
    } else if (count > 0 && at + count <= end) {
      std::memcpy(values_ + at, piece.data(), piece.size());
    }
    return at + count;
  }
  void Copy(const Tensor& from, int64_t index, int64_t at) const {
    values_[at] = from.data<float>()[index];
  }

 private:
  float* const values_;
};

class Int64Sink {
 public:
  static constexpr DType kType = DType::kInt64;

  explicit Int64Sink(Tensor& tensor) : values_(tensor.mutable_data<int64_t>()) {}
  [[gnu::always_inline]] int64_t Put(std::string_view piece, int64_t at, int64_t end) const {
    const char* const stop = piece.data() + piece.size();
    for (const char* next = piece.data(); next != stop; ++at) {
      const uint64_t value = protozero::decode_varint(&next, stop);
      if (at < end) values_[at] = static_cast<int64_t>(value);
    }
    return at;
  }
  void Copy(const Tensor& from, int64_t index, int64_t at) const {
    values_[at] = from.data<int64_t>()[index];
  }

 private:
  int64_t* const values_;
};

// Its long strings are views; see RetainIfViewed.
class StringSink {
 public:
  static constexpr DType kType = DType::kString;

  explicit StringSink(Tensor& tensor) : writer_(tensor) {}
  [[gnu::always_inline]] int64_t Put(std::string_view piece, int64_t at, int64_t end) {
    if (at < end) writer_.View(at, piece);
    return at + 1;
  }
  void Copy(const Tensor& from, int64_t index, int64_t at) {
    writer_.Set(at, from.data<TensorString>()[index]);
  }

 private:
  StringWriter writer_;
};

// Calls use(sink) with a sink for `tensor`, which is of float32, int64 or strings.
template <typename Use>
void WithSink(Tensor& tensor, const Use& use) {
  if (tensor.dtype() == DType::kFloat32) return use(FloatSink(tensor));
  if (tensor.dtype() == DType::kInt64) return use(Int64Sink(tensor));
  return use(StringSink(tensor));
}

// Like the sink's Put, for a whole list of its type.
template <typename Sink>
int64_t PutValues(const ValueList& list, Sink& sink, int64_t at, int64_t end) {
  if (list.is_bare) return sink.Put(list.bytes(), at, end);
  int64_t next = at;
  ForEachPiece(list, [&](std::string_view piece) { next = sink.Put(piece, next, end); });
  return next;
}

// Also checks them, so that reading them cannot fail afterwards.
int64_t CountValues(const ValueList& list);

}  // namespace shoal
