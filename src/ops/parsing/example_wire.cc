#include "ops/parsing/example_wire.h"

#include <absl/hash/hash.h>

#include <algorithm>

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

template <typename T>
uint64_t WordAt(const char* bytes) {
  T word;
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

}  // namespace

inline WantedKeys::Key::Key(std::string_view key) : text(key) {
  const size_t size = key.size();
  if (size >= 8) {
    head = WordAt<uint64_t>(key.data());
    tail = WordAt<uint64_t>(key.data() + size - 8);
  } else if (size >= 4) {
    head = WordAt<uint32_t>(key.data()) << 32 | WordAt<uint32_t>(key.data() + size - 4);
  } else if (size > 0) {
    head = WordAt<uint8_t>(key.data()) << 16 | WordAt<uint8_t>(key.data() + size / 2) << 8 |
           WordAt<uint8_t>(key.data() + size - 1);
  }
}

inline bool WantedKeys::Key::operator==(const Key& other) const {
  return head == other.head && tail == other.tail && text.size() == other.text.size() &&
         (text.size() <= kMostBytesInWords || text == other.text);
}

inline size_t WantedKeys::KeyHash::operator()(const Key& key) const {
  if (key.text.size() > kMostBytesInWords) return absl::Hash<std::string_view>()(key.text);
  return absl::HashOf(key.head + key.text.size(), key.tail);
}

WantedKeys::WantedKeys(std::span<const std::string> keys) : keys_(keys) {
  indices_.reserve(2 * keys.size());
  for (size_t i = 0; i < keys.size(); ++i) {
    if (!indices_.emplace(Key(keys[i]), i).second) {
      throw Error(InvalidArgument("the feature '", keys[i], "' is asked for twice"));
    }
  }
}

void WantedKeys::Find(std::string_view record, MapField field, std::string_view* found) const {
  ForEachField(record, static_cast<uint32_t>(field),
               [&](std::string_view map) { FindInMap(map, found); });
}

void WantedKeys::FindInMap(std::string_view map, std::string_view* found) const {
  const auto note = [&](std::string_view key, std::string_view value) {
    if (const auto wanted = indices_.find(Key(key)); wanted != indices_.end()) {
      found[wanted->second] = value;
    }
  };
  while (!map.empty()) {
    // The usual entry is 0a, its size, 0a, the key's size, the key, 12, the value's size, the
    // value.
    const auto* bytes = reinterpret_cast<const uint8_t*>(map.data());
    if (map.size() >= 4 && bytes[0] == '\n' && bytes[2] == '\n') [[likely]] {
      const size_t size = bytes[1];
      const size_t key = bytes[3];
      if (size < 128 && size + 2 <= map.size() && key + 4 <= size && bytes[key + 4] == 0x12 &&
          bytes[key + 5] == size - key - 4) [[likely]] {
        note({map.data() + 4, key}, {map.data() + key + 6, size - key - 4});
        map.remove_prefix(size + 2);
        continue;
      }
    }
    std::string_view rest = map;
    if (const MapEntry entry = TakeAnyEntry(rest); entry.value.data() != nullptr) {
      note(entry.key, entry.value);
    }
    map = rest;
  }
}

ValueList ReadAnyFeature(std::string_view feature) {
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
  const auto number = static_cast<uint32_t>(std::ranges::find(kListTypes, list.dtype) - kListTypes);
  const pbf_wire_type unpacked = list.dtype == DType::kFloat32 ? pbf_wire_type::fixed32
                                 : list.dtype == DType::kInt64 ? pbf_wire_type::varint
                                                               : pbf_wire_type::length_delimited;
  ForEachField(list.bytes(), number, [&](std::string_view values) {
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
