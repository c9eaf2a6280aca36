#include "ops/readers/reader_format.h"

#include <memory>
#include <utility>

#include "base/errors.h"
#include "io/file.h"
#include "io/file_system.h"
#include "io/records.h"
#include "io/text_readers.h"

namespace shoal {
namespace {

ReaderFormat::Source SourceOfOne(std::string_view record) {
  return [run = Tensor::Vector<std::string_view>({record})]() mutable -> Result<Tensor> {
    return std::exchange(run, Tensor(DType::kString, {0}));
  };
}

ReaderFormat::Source SourceOfRuns(std::shared_ptr<BlockReader> reader) {
  return [reader = std::move(reader)] { return reader->NextRun(); };
}

}  // namespace

Result<ReaderFormat::Source> ReaderFormat::Open(const std::string& name,
                                                GiveUpCheck gives_up) const {
  if (kind == Kind::kIdentity) return SourceOfOne(name);
  if (kind == Kind::kWholeFile) {
    SHOAL_ASSIGN_OR_RETURN(const std::string path, ResolvePath(name));
    SHOAL_ASSIGN_OR_RETURN(File file, File::OpenForReading(path));
    MemoryCharge charge;
    SHOAL_ASSIGN_OR_RETURN(const std::string contents, file.ReadToEnd(&charge));
    return SourceOfOne(contents);
  }
  SHOAL_ASSIGN_OR_RETURN(auto input, OpenInputStream(name, compression, std::move(gives_up)));
  if (kind == Kind::kTfRecord)
    return SourceOfRuns(std::make_shared<RecordReader>(std::move(input)));
  if (kind == Kind::kFixedLength) {
    return SourceOfRuns(std::make_shared<FixedLengthReader>(std::move(input), layout));
  }
  const auto lines = std::make_shared<LineReader>(std::move(input));
  while (lines->count() < header_lines) {
    SHOAL_ASSIGN_OR_RETURN(const auto line, lines->Next());
    if (!line) break;
  }
  return SourceOfRuns(lines);
}

int64_t ReaderFormat::Advance(const TensorString& record) const {
  // A TFRecord's position is its offset, and its length and checksums take this much.
  constexpr int64_t kFramingBytes = 16;
  return kind == Kind::kTfRecord ? kFramingBytes + std::ssize(record) : 1;
}

}  // namespace shoal
