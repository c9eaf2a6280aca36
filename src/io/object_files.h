#pragma once

#include <memory>
#include <string>

#include "io/seekable_file.h"
#include "io/stream.h"

// OpenSeekableFile and OpenOutputStream for objects. What is written waits in a local file, all of
// which is uploaded at each Flush and at Close.
namespace shoal {

Result<std::unique_ptr<SeekableFile>> OpenSeekableObject(const std::string& path,
                                                         std::string_view mode,
                                                         GiveUpCheck gives_up);
Result<std::unique_ptr<OutputStream>> OpenObjectOutput(const std::string& path);

}  // namespace shoal
