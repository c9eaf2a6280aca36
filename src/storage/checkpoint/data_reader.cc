#include "storage/checkpoint/data_reader.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <condition_variable>
#include <cstring>
#include <functional>
#include <memory>
#include <mutex>

#include "base/errors.h"
#include "base/threads.h"
#include "io/checksum.h"
#include "storage/checkpoint/string_codec.h"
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
  const IndexEntry* entry;
  uint64_t begin;
  uint64_t size;
  // Those that may have elements in it.
  std::vector<const StoredPiece*> pieces;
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

// The numbers of the first chunk that a piece needs, and of the one after its last.
std::pair<uint64_t, uint64_t> ChunksOf(const StoredPiece& piece) {
  uint64_t begin = 0;
  uint64_t end = piece.entry->size;
  if (const std::optional<SharedRuns>& runs = piece.runs) {
    const uint64_t width = SizeOf(piece.entry->dtype());
    begin = runs->StartInSource(0) * width;
    end = (runs->StartInSource(runs->count() - 1) + runs->length()) * width;
  }
  return {begin / kChunkBytes, (end + kChunkBytes - 1) / kChunkBytes};
}

// Whether they leave a chunk at either end of their entry untouched.
bool NeedOnlyPart(std::span<const StoredPiece> pieces) {
  uint64_t first = UINT64_MAX;
  uint64_t end = 0;
  for (const StoredPiece& piece : pieces) {
    first = std::min(first, ChunksOf(piece).first);
    end = std::max(end, ChunksOf(piece).second);
  }
  return first > 0 || end * kChunkBytes < pieces[0].entry->size;
}

// Adds the chunks of the pieces' entry, in order: all of them, or those that the pieces need.
void AddChunks(std::span<const StoredPiece> pieces, bool takes_all, std::vector<Chunk>& chunks) {
  const IndexEntry* entry = pieces[0].entry;
  std::map<uint64_t, std::vector<const StoredPiece*>> users;
  for (uint64_t number = 0; takes_all && number * kChunkBytes < entry->size; ++number) {
    users.try_emplace(users.end(), number);
  }
  for (const StoredPiece& piece : pieces) {
    const auto [first, end] = ChunksOf(piece);
    for (uint64_t number = first; piece.runs && number < end; ++number) {
      users[number].push_back(&piece);
    }
  }
  for (auto& [number, its_users] : users) {
    const uint64_t begin = number * kChunkBytes;
    chunks.push_back(
        {entry, begin, std::min(kChunkBytes, entry->size - begin), std::move(its_users)});
  }
}

// A chunk that lies within one run of its one piece is read in place; any other goes through
// `scratch`.
Result<uint32_t> ReadChunk(const File& file, const Chunk& chunk, std::string& scratch) {
  const uint64_t offset = chunk.entry->offset + chunk.begin;
  const auto read_to_scratch = [&] {
    scratch.resize(std::max<size_t>(scratch.size(), chunk.size));
    return ReadChecksummed(file, offset, scratch.data(), chunk.size);
  };
  std::optional<uint32_t> crc;
  for (const StoredPiece* piece : chunk.pieces) {
    const SharedRuns& runs = *piece->runs;
    const auto width = static_cast<int64_t>(SizeOf(piece->target->dtype()));
    const int64_t begin = static_cast<int64_t>(chunk.begin) / width;
    const int64_t end = begin + static_cast<int64_t>(chunk.size) / width;
    for (int64_t run = runs.FirstEndingAfter(begin); run < runs.count(); ++run) {
      const int64_t start = runs.StartInSource(run);
      if (start >= end) break;
      const int64_t first = std::max(start, begin);
      const int64_t count = std::min(start + runs.length(), end) - first;
      char* to =
          piece->target->mutable_data<char>() + (runs.StartInTarget(run) + first - start) * width;
      if (count == end - begin && chunk.pieces.size() == 1) {
        return ReadChecksummed(file, offset, to, chunk.size);
      }
      if (!crc) {
        SHOAL_ASSIGN_OR_RETURN(crc, read_to_scratch());
      }
      std::memcpy(to, scratch.data() + (first - begin) * width, count * width);
    }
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
  SHOAL_ASSIGN_OR_RETURN(const uint64_t size, FileOf(entry).Size());
  if (entry.offset + entry.size > size) {
    return DataLoss("'", FileOf(entry).path(), "' is cut off: it has ", size, " bytes, but '",
                    piece.name, "' ends at byte ", entry.offset + entry.size);
  }
  const auto [source, is_new] = source_of_.try_emplace(&entry, sources_.size());
  if (is_new) sources_.push_back({.entry = &entry});
  sources_[source->second].pieces.push_back(std::move(piece));
  return OkStatus();
}

Status DataReader::ReadAll() {
  std::vector<Source*> together;
  for (Source& source : sources_) {
    if (source.entry->dtype() == DType::kString) {
      SHOAL_RETURN_IF_ERROR(ReadStrings(source));
      continue;
    }
    if (NeedOnlyPart(source.pieces)) {
      SHOAL_ASSIGN_OR_RETURN(const FileStamp stamp, FileOf(*source.entry).Stamp());
      // Readers of the entry's other parts wait here, instead of each reading all of it too.
      const auto known = checksums_.Of(*source.entry, stamp).Lock();
      if (known->empty()) {
        SHOAL_RETURN_IF_ERROR(ReadPlain(std::array{&source}));
        *known = std::move(source.crcs);
        continue;
      }
      source.known_crcs = *known;
    }
    together.push_back(&source);
  }
  return ReadPlain(together);
}

Status DataReader::ReadPlain(std::span<Source* const> sources) const {
  std::vector<Chunk> chunks;
  for (const Source* source : sources)
    AddChunks(source->pieces, source->known_crcs.empty(), chunks);
  uint64_t total = 0;
  for (const Chunk& chunk : chunks) total += chunk.size;

  std::atomic<size_t> next = 0;
  const uint64_t most_threads = std::min(AvailableCores(), kMaxThreads);
  RunWithHelpers(static_cast<int>(std::min(total / kBytesPerThread, most_threads - 1)), [&] {
    std::string scratch;
    for (size_t first = 0; (first = next.fetch_add(kChunksPerTurn)) < chunks.size();) {
      for (size_t i = first; i < std::min(first + kChunksPerTurn, chunks.size()); ++i) {
        try {
          chunks[i].crc = ReadChunk(FileOf(*chunks[i].entry), chunks[i], scratch);
        } catch (...) {
          chunks[i].crc = CurrentExceptionStatus();
        }
      }
    }
  });

  auto chunk = chunks.begin();
  for (Source* source : sources) {
    const std::span<const uint32_t> known = source->known_crcs;
    uint32_t crc = 0;
    for (; chunk != chunks.end() && chunk->entry == source->entry; ++chunk) {
      SHOAL_RETURN_IF_ERROR(chunk->crc.status());
      if (!known.empty() && known[chunk->begin / kChunkBytes] != *chunk->crc) {
        return Damaged(*source);
      }
      source->crcs.push_back(*chunk->crc);
      crc = ConcatCrc32c(crc, *chunk->crc, chunk->size);
    }
    if (known.empty()) SHOAL_RETURN_IF_ERROR(CheckCrc(*source, crc));
  }
  return OkStatus();
}

Status DataReader::ReadStrings(const Source& source) const {
  const IndexEntry& entry = *source.entry;
  std::string bytes(entry.size, '\0');
  SHOAL_RETURN_IF_ERROR(FileOf(entry).ReadAt(entry.offset, bytes.data(), bytes.size()));
  Tensor strings(DType::kString, entry.shape);
  SHOAL_RETURN_IF_ERROR(CheckCrc(source, DecodeStrings(bytes, strings)));
  for (const StoredPiece& piece : source.pieces) {
    for (int64_t run = 0; piece.runs && run < piece.runs->count(); ++run) {
      CopyElements(strings, piece.runs->StartInSource(run), *piece.target,
                   piece.runs->StartInTarget(run), piece.runs->length());
    }
  }
  return OkStatus();
}

Status DataReader::CheckCrc(const Source& source, std::optional<uint32_t> crc) const {
  return crc && MaskCrc(*crc) == source.entry->masked_crc ? OkStatus() : Damaged(source);
}

Status DataReader::Damaged(const Source& source) const {
  const IndexEntry& entry = *source.entry;
  return DataLoss("'", FileOf(entry).path(), "' is damaged: the ", entry.size, " bytes of '",
                  source.pieces[0].name, "' from byte ", entry.offset, " on fail their checksum");
}

}  // namespace shoal
