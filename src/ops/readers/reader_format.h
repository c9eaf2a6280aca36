#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "io/compression.h"
#include "io/fixed_length_reader.h"
#include "shoal/status.h"
#include "shoal/tensor.h"

namespace shoal {

// How a reader turns a name from its queue into records.
struct ReaderFormat {
  enum class Kind : uint8_t { kIdentity, kWholeFile, kTextLine, kTfRecord, kFixedLength };
  // Gives a vector of the next records, which is empty at the end. It may wait for the file.
  using Source = std::function<Result<Tensor>()>;

  Result<Source> Open(const std::string& name, GiveUpCheck gives_up) const;

  // If so, a record's key is the name alone. Otherwise ':' and its position follow.
  bool has_one_record() const { return kind <= Kind::kWholeFile; }
  int64_t first_position() const { return kind == Kind::kTextLine ? header_lines + 1 : 0; }
  // How far the position moves over a record.
  int64_t Advance(const TensorString& record) const;

  Kind kind = Kind::kIdentity;
  Compression compression = Compression::kNone;
  int64_t header_lines = 0;
  FixedLengthReader::Layout layout;
};

}  // namespace shoal
