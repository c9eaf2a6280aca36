#include "storage/data_reader.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstring>
#include <functional>
#include <memory>
#include <mutex>

#include "base/errors.h"
#include "base/threads.h"
#include "storage/checksum.h"
#include "storage/string_codec.h"
#include "tensor/elements.h"

namespace shoal {
namespace {

// Small enough to be still in the cache when its checksum is taken.
constexpr uint64_t kChunkBytes = uint64_t{512} << 10;
// A thread takes this many chunks at a time, so that threads seldom fault on the same huge page.
constexpr size_t kChunksPerTurn = 8;
constexpr uint64_t kBytesPerThread = uint64_t{4} << 20;
constexpr int kMaxThreads = 8;

struct Chunk {
  const StoredPiece* piece;
  uint64_t begin;
  uint64_t size;
  Result<uint32_t> crc = 0U;
};

// Runs `work` here and on up to `helpers` other threads, which may wait for files as the compute
// pool's may not. A helper that starts late is not waited for, and does nothing.
void RunWithHelpers(int helpers, const std::function<void()>& work) {
  struct Crew {
    std::mutex mutex;
    std::condition_variable idle;
    int working = 0;
    bool dismissed = false;
  };
  const auto crew = std::make_shared<Crew>();
  for (int i = 0; i < helpers; ++i) {
    ScheduleBlocking([crew, &work] {
      std::unique_lock lock(crew->mutex);
      if (crew->dismissed) return;
      ++crew->working;
      lock.unlock();
      work();
      lock.lock();
      if (--crew->working == 0) crew->idle.notify_one();
    });
  }
  work();
  std::unique_lock lock(crew->mutex);
  crew->dismissed = true;
  crew->idle.wait(lock, [&] { return crew->working == 0; });
}

Result<uint32_t> ReadChecksummed(const File& file, uint64_t offset, char* to, size_t size) {
  SHOAL_RETURN_IF_ERROR(file.ReadAt(offset, to, size));
  return Crc32c({to, size});
}

// A chunk that lies within one run is read in place; any other goes through `scratch`.
Result<uint32_t> ReadChunk(const File& file, const Chunk& chunk, std::string& scratch) {
  const StoredPiece& piece = *chunk.piece;
  const uint64_t offset = piece.entry->offset + chunk.begin;
  const auto read_to_scratch = [&] {
    scratch.resize(std::max<size_t>(scratch.size(), chunk.size));
    return ReadChecksummed(file, offset, scratch.data(), chunk.size);
  };
  if (!piece.runs) return read_to_scratch();

  const SharedRuns& runs = *piece.runs;
  const auto width = static_cast<int64_t>(SizeOf(piece.target->dtype()));
  const int64_t begin = static_cast<int64_t>(chunk.begin) / width;
  const int64_t end = begin + static_cast<int64_t>(chunk.size) / width;
  std::optional<uint32_t> crc;
  for (int64_t run = runs.FirstEndingAfter(begin); run < runs.count(); ++run) {
    const int64_t start = runs.StartInSource(run);
    if (start >= end) break;
    const int64_t first = std::max(start, begin);
    const int64_t count = std::min(start + runs.length(), end) - first;
    char* to =
        piece.target->mutable_data<char>() + (runs.StartInTarget(run) + first - start) * width;
    if (count == end - begin) return ReadChecksummed(file, offset, to, chunk.size);
    if (!crc) {
      SHOAL_ASSIGN_OR_RETURN(crc, read_to_scratch());
    }
    std::memcpy(to, scratch.data() + (first - begin) * width, count * width);
  }
  return crc ? *crc : read_to_scratch();
}

}  // namespace

Status DataReader::Add(StoredPiece piece) {
  const IndexEntry& entry = *piece.entry;
  if (!files_.contains(entry.shard)) {
    SHOAL_ASSIGN_OR_RETURN(File file,
                           File::OpenForReading(DataPath(prefix_, entry.shard, num_shards_)));
    files_.emplace(entry.shard, std::move(file));
  }
  SHOAL_ASSIGN_OR_RETURN(const uint64_t size, FileOf(piece).Size());
  if (entry.offset + entry.size > size) {
    return DataLoss("'", FileOf(piece).path(), "' is cut off: it has ", size, " bytes, but '",
                    piece.name, "' ends at byte ", entry.offset + entry.size);
  }
  pieces_.push_back(std::move(piece));
  return OkStatus();
}

Status DataReader::ReadAll() {
  std::vector<Chunk> chunks;
  uint64_t total = 0;
  for (const StoredPiece& piece : pieces_) {
    if (piece.entry->dtype() == DType::kString) continue;
    const uint64_t size = piece.entry->size;
    for (uint64_t begin = 0; begin < size; begin += kChunkBytes) {
      chunks.push_back({&piece, begin, std::min(kChunkBytes, size - begin)});
    }
    total += size;
  }

  std::atomic<size_t> next = 0;
  const uint64_t most_threads = std::min(AvailableCores(), kMaxThreads);
  RunWithHelpers(static_cast<int>(std::min(total / kBytesPerThread, most_threads - 1)), [&] {
    std::string scratch;
    for (size_t first = 0; (first = next.fetch_add(kChunksPerTurn)) < chunks.size();) {
      for (size_t i = first; i < std::min(first + kChunksPerTurn, chunks.size()); ++i) {
        try {
          chunks[i].crc = ReadChunk(FileOf(*chunks[i].piece), chunks[i], scratch);
        } catch (...) {
          chunks[i].crc = CurrentExceptionStatus();
        }
      }
    }
  });

  auto chunk = chunks.begin();
  for (const StoredPiece& piece : pieces_) {
    if (piece.entry->dtype() == DType::kString) {
      SHOAL_RETURN_IF_ERROR(ReadStrings(piece));
      continue;
    }
    uint32_t crc = 0;
    for (; chunk != chunks.end() && chunk->piece == &piece; ++chunk) {
      SHOAL_RETURN_IF_ERROR(chunk->crc.status());
      crc = ConcatCrc32c(crc, *chunk->crc, chunk->size);
    }
    SHOAL_RETURN_IF_ERROR(CheckCrc(piece, crc));
  }
  return OkStatus();
}

Status DataReader::ReadStrings(const StoredPiece& piece) const {
  std::string bytes(piece.entry->size, '\0');
  SHOAL_RETURN_IF_ERROR(FileOf(piece).ReadAt(piece.entry->offset, bytes.data(), bytes.size()));
  Tensor strings(DType::kString, piece.entry->shape);
  SHOAL_RETURN_IF_ERROR(CheckCrc(piece, DecodeStrings(bytes, strings)));
  if (!piece.runs) return OkStatus();
  for (int64_t run = 0; run < piece.runs->count(); ++run) {
    CopyElements(strings, piece.runs->StartInSource(run), *piece.target,
                 piece.runs->StartInTarget(run), piece.runs->length());
  }
  return OkStatus();
}

Status DataReader::CheckCrc(const StoredPiece& piece, std::optional<uint32_t> crc) const {
  if (crc && MaskCrc(*crc) == piece.entry->masked_crc) return OkStatus();
  return DataLoss("'", FileOf(piece).path(), "' is damaged: the ", piece.entry->size, " bytes of '",
                  piece.name, "' from byte ", piece.entry->offset, " on fail their checksum");
}

}  // namespace shoal
