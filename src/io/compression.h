#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "io/stream.h"

namespace shoal {

enum class Compression : uint8_t { kNone, kZlib, kGzip };

// From "" or "NONE", "ZLIB" or "GZIP". Fails with kInvalidArgument.
Result<Compression> ParseCompression(std::string_view name);

// The bytes that `input` holds in compressed form. GZIP members may follow one another, and an
// empty input is an empty stream. Damaged or cut-off data gives what precedes it, then kDataLoss.
Result<std::unique_ptr<InputStream>> Decompressed(std::unique_ptr<InputStream> input,
                                                  Compression compression);
// OpenInputStream, then Decompressed.
Result<std::unique_ptr<InputStream>> OpenInputStream(std::string_view path, Compression compression,
                                                     GiveUpCheck gives_up = nullptr);

// zlib's parameters, with its defaults.
struct DeflateOptions {
  int level = -1;
  int window_bits = 15;
  int memory_level = 8;
  int strategy = 0;
};

// Fails with kInvalidArgument, before it touches the file, if zlib refuses the options.
Result<std::unique_ptr<OutputStream>> OpenOutputStream(std::string_view path,
                                                       Compression compression,
                                                       const DeflateOptions& options = {});

// If a file that starts with `head` is compressed, words to follow its name that say how, and what
// to do about it. Otherwise empty.
std::string_view DescribeCompression(std::string_view head);

}  // namespace shoal
