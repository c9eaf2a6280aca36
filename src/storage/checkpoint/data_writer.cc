#include "storage/checkpoint/data_writer.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "io/checksum.h"
#include "io/file_system.h"

namespace shoal {
namespace {

// Small enough to be still in the cache when it is read the second time.
constexpr size_t kWriteChunkBytes = size_t{512} << 10;
constexpr uint64_t kMaxFileBytes = uint64_t{1} << 62;

Status AddToIndex(const std::string& name, const std::optional<SliceSpec>& slice, IndexEntry entry,
                  CheckpointIndex& index) {
  if (!slice || slice->full_shape == entry.shape) return index.Add(name, std::move(entry));
  SHOAL_RETURN_IF_ERROR(index.Add(
      name,
      {.type_number = entry.type_number, .shape = slice->full_shape, .slices = {slice->region}}));
  return index.Add(SliceKey(name, slice->region), std::move(entry));
}

}  // namespace

Result<DataWriter> DataWriter::Create(std::string_view prefix) {
  SHOAL_ASSIGN_OR_RETURN(std::string local, ResolvePath(prefix));
  SHOAL_RETURN_IF_ERROR(MakeDirectory(DirName(local)));
  SHOAL_ASSIGN_OR_RETURN(PendingFile file, PendingFile::Create(DataPath(local, 0, 1)));
  return DataWriter(std::move(local), std::move(file));
}

Result<int> DataWriter::Declare(std::string name, std::optional<SliceSpec> slice) {
  if (name.empty() || IsSliceKey(name)) {
    return InvalidArgument("a tensor's name may not be empty or start with a NUL byte");
  }
  tensors_.push_back({.name = std::move(name), .slice = std::move(slice)});
  return static_cast<int>(tensors_.size()) - 1;
}

Status DataWriter::Write(int tensor, const Shape& shape, int64_t first, const Tensor& elements) {
  if (elements.dtype() == DType::kString) {
    return first == 0 && elements.size() == shape.num_elements()
               ? WriteStrings(tensors_.at(tensor), shape, elements)
               : WriteSomeStrings(tensors_.at(tensor), shape, first, elements);
  }
  return Write(tensor, elements.dtype(), shape, first,
               {elements.data<char>(), elements.byte_size()});
}

Status DataWriter::Write(int tensor, DType dtype, const Shape& shape, int64_t first,
                         std::string_view bytes) {
  Declared& target = tensors_.at(tensor);
  if (!IsPlain(dtype)) {
    return InvalidArgument("'", target.name, "' is of type ", dtype, ", which cannot be saved");
  }
  const uint64_t width = SizeOf(dtype);
  if (first == 0) {
    const uint64_t count = std::min<uint64_t>(shape.num_elements(), kMaxFileBytes / width + 1);
    SHOAL_RETURN_IF_ERROR(Start(target, dtype, shape, count * width));
  }
  if (!target.entry || target.entry->dtype() != dtype || target.entry->shape != shape ||
      static_cast<uint64_t>(first) != target.written / width || bytes.size() % width != 0 ||
      bytes.size() > target.entry->size - target.written) {
    return InvalidArgument("a piece of '", target.name, "' does not follow the one before");
  }
  return Append(target, bytes);
}

Status DataWriter::WriteWhole(std::string name, const Tensor& value) {
  SHOAL_ASSIGN_OR_RETURN(const int tensor, Declare(std::move(name), std::nullopt));
  return Write(tensor, value.shape(), 0, value);
}

void DataWriter::Shorten(int tensor, int64_t rows) {
  IndexEntry& entry = tensors_.at(tensor).entry.value();
  entry.shape.set_dim(0, rows);
  entry.size = entry.shape.num_elements() * SizeOf(entry.dtype());
}

// `size` is that of all the strings together.
Status DataWriter::StartStrings(Declared& tensor, const Shape& shape, StringHeader header,
                                uint64_t size) {
  header.Finish();
  SHOAL_RETURN_IF_ERROR(Start(tensor, DType::kString, shape, header.bytes.size() + size));
  SHOAL_RETURN_IF_ERROR(Append(tensor, header.bytes));
  tensor.crc = header.crc;
  return OkStatus();
}

Status DataWriter::WriteStrings(Declared& tensor, const Shape& shape, const Tensor& strings) {
  StringHeader header;
  header.Add(strings.strings());
  uint64_t size = 0;
  for (const std::string_view text : strings.strings()) size += text.size();
  SHOAL_RETURN_IF_ERROR(StartStrings(tensor, shape, std::move(header), size));
  for (const std::string_view text : strings.strings()) {
    SHOAL_RETURN_IF_ERROR(Append(tensor, text));
  }
  return OkStatus();
}

Status DataWriter::WriteSomeStrings(Declared& tensor, const Shape& shape, int64_t first,
                                    const Tensor& strings) {
  if (first == 0) {
    SHOAL_ASSIGN_OR_RETURN(PendingFile bytes, PendingFile::Create(DataPath(prefix_, 0, 1)));
    tensor.strings = std::make_unique<StringPieces>(StringPieces{shape, std::move(bytes)});
  }
  StringPieces* const pieces = tensor.strings.get();
  if (pieces == nullptr || pieces->shape != shape || pieces->count != first ||
      strings.size() > shape.num_elements() - first) {
    return InvalidArgument("a piece of '", tensor.name, "' does not follow the one before");
  }
  pieces->header.Add(strings.strings());
  for (const std::string_view text : strings.strings()) {
    SHOAL_RETURN_IF_ERROR(pieces->bytes.Append(text));
  }
  pieces->count += strings.size();
  if (pieces->count < shape.num_elements()) return OkStatus();

  const std::unique_ptr<StringPieces> all = std::move(tensor.strings);
  const uint64_t size = all->bytes.size();
  SHOAL_RETURN_IF_ERROR(StartStrings(tensor, shape, std::move(all->header), size));
  std::string chunk;
  for (uint64_t done = 0; done < size; done += chunk.size()) {
    chunk.resize(std::min<uint64_t>(kWriteChunkBytes, size - done));
    SHOAL_RETURN_IF_ERROR(all->bytes.ReadBack(done, chunk));
    SHOAL_RETURN_IF_ERROR(Append(tensor, chunk));
  }
  return OkStatus();
}

Status DataWriter::Start(Declared& tensor, DType dtype, const Shape& shape, uint64_t size) {
  if (tensor.slice && ShapeOfRegion(tensor.slice->Resolved()) != shape) {
    return InvalidArgument("the slice '", *tensor.slice, "' of '", tensor.name,
                           "' does not have its value's shape ", shape);
  }
  // A tensor that starts anew with another size leaves a gap, which no entry points to.
  const bool keeps_place = tensor.entry && tensor.entry->size == size;
  if (!keeps_place && size > kMaxFileBytes - end_) {
    return InvalidArgument("'", tensor.name, "' of shape ", shape, " is too large for a file");
  }
  const uint64_t offset = keeps_place ? tensor.entry->offset : std::exchange(end_, end_ + size);
  tensor.entry = IndexEntry{
      .type_number = static_cast<int32_t>(dtype), .shape = shape, .offset = offset, .size = size};
  tensor.strings.reset();
  tensor.written = 0;
  tensor.crc = 0;
  return OkStatus();
}

Status DataWriter::Append(Declared& tensor, std::string_view bytes) {
  for (size_t done = 0; done < bytes.size(); done += kWriteChunkBytes) {
    const std::string_view chunk = bytes.substr(done, kWriteChunkBytes);
    tensor.crc = Crc32c(chunk, tensor.crc);
    SHOAL_RETURN_IF_ERROR(file_.Seek(tensor.entry->offset + tensor.written));
    SHOAL_RETURN_IF_ERROR(file_.Append(chunk));
    tensor.written += chunk.size();
  }
  return OkStatus();
}

Result<CheckpointIndex> DataWriter::Seal() {
  uint64_t filled = 0;
  for (const Declared& tensor : tensors_) {
    if (!tensor.entry || tensor.written != tensor.entry->size || tensor.strings != nullptr) {
      return InvalidArgument("not all of '", tensor.name, "' has been written");
    }
    if (tensor.written > 0) filled = std::max(filled, tensor.entry->offset + tensor.written);
  }
  CheckpointIndex index;
  for (Declared& tensor : tensors_) {
    tensor.entry->masked_crc = MaskCrc(tensor.crc);
    // An empty tensor that follows a gap could otherwise lie past the end of the file.
    tensor.entry->offset = std::min(tensor.entry->offset, filled);
    SHOAL_RETURN_IF_ERROR(AddToIndex(tensor.name, tensor.slice, *tensor.entry, index));
  }
  SHOAL_RETURN_IF_ERROR(file_.Seal());
  return index;
}

}  // namespace shoal
