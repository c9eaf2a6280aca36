#pragma once

#include "io/block_reader.h"

namespace shoal {

// Gives the records of a file that is a header, records of one size, and a footer.
class FixedLengthReader final : public BlockReader {
 public:
  struct Layout {
    // Fails with kInvalidArgument unless the sizes make sense, and are within kMaxRecordBytes.
    Status Check() const;

    int64_t header_bytes = 0;
    int64_t record_bytes = 0;
    int64_t footer_bytes = 0;
    // How far each record begins after the one before. 0 means record_bytes.
    int64_t hop_bytes = 0;
    // What bytes that make no whole record give. With kOk they are passed over.
    Code leftover = Code::kDataLoss;
  };

  // `layout` must have passed its check.
  FixedLengthReader(std::unique_ptr<InputStream> input, const Layout& layout)
      : BlockReader(std::move(input)), layout_(layout), gap_(layout.header_bytes) {}

 private:
  Result<Item> Cut(bool at_end) override;

  const Layout layout_;
  // The bytes between what is consumed and the next record.
  size_t gap_;
};

}  // namespace shoal
