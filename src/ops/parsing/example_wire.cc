#include "ops/parsing/example_wire.h"

#include <algorithm>
#include <bit>

#include "base/errors.h"

namespace shoal {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;

constexpr size_t kMostBytesInWords = 16;

pbf_reader ReaderOf(std::string_view bytes) { return {bytes.data(), bytes.size()}; }

std::string_view TakeBytes(pbf_reader& reader) {
  const protozero::data_view view = reader.get_view();
  return {view.data(), view.size()};
}

bool HoldsBytes(const pbf_reader& reader) {
  return reader.wire_type() == pbf_wire_type::length_delimited;
}

// Gives the bytes of each field of that number, and passes over all the others.
template <typename Visit>
void ForEachField(std::string_view message, uint32_t number, const Visit& visit) {
  for (pbf_reader reader = ReaderOf(message);
       reader.next(number, pbf_wire_type::length_delimited);) {
    visit(TakeBytes(reader));
  }
}

uint64_t WordAt(const char* bytes) {
  uint64_t word = 0;
  std::memcpy(&word, bytes, sizeof(word));
  return word;
}

struct MapEntry {
  std::string_view key;
  std::string_view value;
};

// Takes the first field off `map`. The value's data() is null if that field is no entry.
[[gnu::noinline]] MapEntry TakeAnyEntry(std::string_view& map) {
  MapEntry entry;
  pbf_reader reader = ReaderOf(map);
  if (reader.next() && reader.tag() == 1 && HoldsBytes(reader)) {
    const std::string_view fields = TakeBytes(reader);
    entry.value = fields.substr(0, 0);
    for (pbf_reader inner = ReaderOf(fields); inner.next();) {
      if (inner.tag() > 2 || !HoldsBytes(inner)) {
        inner.skip();
      } else {
        std::string_view& part = inner.tag() == 1 ? entry.key : entry.value;
        part = TakeBytes(inner);
      }
    }
  } else {
    reader.skip();
  }
  map.remove_prefix(map.size() - reader.length());
  return entry;
}

uint64_t QuickHash(const char* key, size_t size, uint64_t head, uint64_t tail) {
  const uint64_t middle = size > kMostBytesInWords ? WordAt(key + size / 2 - 4) : 0;
  return head * 0x9e3779b97f4a7c15 + (tail + std::rotl(middle, 29) + size) * 0xc2b2ae3d27d4eb4f;
}

}  // namespace

inline WantedKeys::Words::Words(const char* key, size_t size) : size(size), head(WordAt(key)) {
  if (size < 8) {
    head &= (uint64_t{1} << 8 * size) - 1;
  } else {
    tail = WordAt(key + size - 8);
  }
}

WantedKeys::WantedKeys(std::span<const std::string> keys)
    : keys_(keys),
      guesses_(std::bit_ceil(std::clamp<size_t>(32 * keys.size(), 2, 1 << 16)), kNoKey),
      guess_shift_(64 - std::countr_zero(guesses_.size())) {
  for (size_t i = 0; i < keys.size(); ++i) {
    if (!indices_.emplace(keys[i], i).second) {
      throw Error(InvalidArgument("the feature '", keys[i], "' is asked for twice"));
    }
    const std::string padded = keys[i] + std::string(8, '\0');
    const auto [size, head, tail] = words_.emplace_back(padded.data(), keys[i].size());
    uint32_t& guess = guesses_[QuickHash(padded.data(), size, head, tail) >> guess_shift_];
    guess = guess == kNoKey ? i : kSeveralKeys;
  }
}

[[gnu::noinline]] void WantedKeys::Note(std::string_view key, std::string_view value,
                                        std::string_view* found) const {
  if (const auto wanted = indices_.find(key); wanted != indices_.end())
    found[wanted->second] = value;
}

void WantedKeys::Find(std::string_view record, MapField field, std::string_view* found) const {
  ForEachField(record, static_cast<uint32_t>(field),
               [&](std::string_view map) { FindInMap(map, found); });
}

void WantedKeys::FindInMap(std::string_view map, std::string_view* found) const {
  const uint32_t* const guesses = guesses_.data();
  const Words* const wanted = words_.data();
  const int shift = guess_shift_;
  const char* const end = map.data() + map.size();
  for (const char* entry = map.data(); entry != end;) {
    // The usual entry is 0a, its size, 0a, the key's size, the key, 12, the value's size, the
    // value.
    const auto* bytes = reinterpret_cast<const uint8_t*>(entry);
    const size_t left = end - entry;
    const size_t size = left >= 12 && bytes[0] == '\n' && bytes[2] == '\n' ? bytes[1] : 128;
    const size_t key_size = size < 128 ? bytes[3] : 128;
    if (size >= 128 || size + 2 > left || key_size + 4 > size || bytes[key_size + 4] != 0x12 ||
        bytes[key_size + 5] != size - key_size - 4) [[unlikely]] {
      std::string_view rest(entry, left);
      const auto [key, value] = TakeAnyEntry(rest);
      if (value.data() != nullptr) Note(key, value, found);
      entry = rest.data();
      continue;
    }
    const char* const key = entry + 4;
    const std::string_view value(key + key_size + 2, size - key_size - 4);
    entry += size + 2;
    const Words words(key, key_size);
    const uint32_t guess = guesses[QuickHash(key, key_size, words.head, words.tail) >> shift];
    if (guess < kSeveralKeys) {
      if (wanted[guess] == words &&
          (key_size <= kMostBytesInWords || keys_[guess] == std::string_view(key, key_size))) {
        found[guess] = value;
      }
    } else if (guess == kSeveralKeys) {
      Note({key, key_size}, value, found);
    }
  }
}

ValueList ReadFeature(std::string_view feature, DType likely) {
  if (IsBareList(feature, likely)) {
    feature.remove_prefix(kBareHeaderBytes);
    return {feature.data(), static_cast<uint32_t>(feature.size()), likely, true};
  }
  constexpr DType kListTypes[] = {DType::kInvalid, DType::kString, DType::kFloat32, DType::kInt64};
  // A list replaces one of another type, and adds to one of its own.
  ValueList list;
  for (pbf_reader reader = ReaderOf(feature);; reader.skip()) {
    const size_t left = reader.length();
    if (!reader.next()) return list;
    if (reader.tag() > 3 || !HoldsBytes(reader) || kListTypes[reader.tag()] == list.dtype) continue;
    list = {feature.data() + feature.size() - left, static_cast<uint32_t>(left),
            kListTypes[reader.tag()]};
  }
}

void ForEachStep(std::string_view feature_list, FunctionRef<void(std::string_view)> visit) {
  ForEachField(feature_list, 1, visit);
}

void ForEachPiece(const ValueList& list, FunctionRef<void(std::string_view)> visit) {
  if (list.dtype == DType::kInvalid) return;
  const pbf_wire_type unpacked = list.dtype == DType::kFloat32 ? pbf_wire_type::fixed32
                                 : list.dtype == DType::kInt64 ? pbf_wire_type::varint
                                                               : pbf_wire_type::length_delimited;
  ForEachField(list.bytes(), ListField(list.dtype), [&](std::string_view values) {
    for (pbf_reader reader = ReaderOf(values); reader.next(1);) {
      if (HoldsBytes(reader)) {
        visit(TakeBytes(reader));
        continue;
      }
      if (reader.wire_type() != unpacked) throw protozero::unknown_pbf_wire_type_exception();
      const protozero::data_view before = reader.data();
      reader.skip();
      visit({before.data(), before.size() - reader.length()});
    }
  });
}

int64_t CountValues(const ValueList& list) {
  int64_t count = 0;
  const auto add = [&](std::string_view piece) {
    if (list.dtype == DType::kInt64) {
      const char* const stop = piece.data() + piece.size();
      for (const char* next = piece.data(); next != stop; ++count)
        protozero::skip_varint(&next, stop);
    } else if (list.dtype == DType::kString) {
      ++count;
    } else if (piece.size() % sizeof(float) == 0) {
      count += static_cast<int64_t>(piece.size() / sizeof(float));
    } else {
      throw protozero::invalid_length_exception();
    }
  };
  list.is_bare ? add(list.bytes()) : ForEachPiece(list, add);
  return count;
}

}  // namespace shoal
