#include "io/compression.h"

#include <isa-l/igzip_lib.h>
#include <zlib.h>

#include <algorithm>
#include <array>

#include "base/errors.h"
#include "base/memory_limit.h"

// ISA-L reads, as it is the faster. zlib writes, as the options that programs pass are its own.
namespace shoal {
namespace {

using namespace std::string_view_literals;

constexpr size_t kCompressedChunkBytes = size_t{64} << 10;
// Both libraries count in 32 bits.
constexpr size_t kMostBytesPerCall = size_t{1} << 30;
constexpr std::string_view kGzipMagic = "\x1f\x8b\x08";

Bytef* AsZlibBytes(const char* bytes) { return reinterpret_cast<Bytef*>(const_cast<char*>(bytes)); }

// Text can start as ZLIB data does, as with "x^", but does not go on decoding for long.
bool StartsAsZlib(std::string_view head) {
  constexpr size_t kTrialBytes = 256;
  z_stream stream = {};
  if (!head.starts_with('\x78') || inflateInit(&stream) != Z_OK) return false;
  stream.next_in = AsZlibBytes(head.data());
  stream.avail_in = std::min(head.size(), kTrialBytes);
  int outcome = Z_OK;
  for (std::array<Bytef, 4096> sink; outcome == Z_OK;) {
    stream.next_out = sink.data();
    stream.avail_out = sink.size();
    outcome = inflate(&stream, Z_NO_FLUSH);
  }
  inflateEnd(&stream);
  return outcome == Z_STREAM_END || (outcome == Z_BUF_ERROR && head.size() >= kTrialBytes);
}

class InflatingInput final : public InputStream {
 public:
  InflatingInput(std::unique_ptr<InputStream> input, Compression compression, MemoryCharge charge)
      : InputStream(input->name()),
        input_(std::move(input)),
        is_gzip_(compression == Compression::kGzip),
        charge_(std::move(charge)) {
    isal_inflate_init(&state_);
  }

  Result<size_t> Read(std::span<char> room) override {
    state_.next_out = AsZlibBytes(room.data());
    const size_t capacity = state_.avail_out = std::min(room.size(), kMostBytesPerCall);
    while (failure_.ok() && state_.avail_out == capacity) {
      // The library may still hold output for input that it has taken.
      if (state_.avail_in == 0 && !may_hold_output_) {
        SHOAL_ASSIGN_OR_RETURN(const size_t count, input_->Read(chunk_));
        if (count == 0 && part_ == Part::kBetweenMembers) break;
        if (count == 0) return DataLoss("'", name(), "' is cut off within its ", format(), " data");
        state_.next_in = AsZlibBytes(chunk_.data());
        state_.avail_in = count;
        if (head_.empty()) head_.assign(chunk_.data(), std::min<size_t>(count, 256));
      }
      failure_ = Advance();
    }
    if (state_.avail_out == capacity && !failure_.ok()) return failure_;
    return capacity - state_.avail_out;
  }

 private:
  enum class Part : uint8_t { kBetweenMembers, kHeader, kBody };

  std::string_view format() const { return is_gzip_ ? "GZIP" : "ZLIB"; }

  Status Advance() {
    if (part_ == Part::kBetweenMembers) return BeginMember();
    if (part_ == Part::kHeader) {
      const int outcome = is_gzip_ ? isal_read_gzip_header(&state_, &gzip_header_)
                                   : isal_read_zlib_header(&state_, &zlib_header_);
      if (outcome == ISAL_END_INPUT) return OkStatus();
      if (outcome != ISAL_DECOMP_OK || zlib_header_.dict_flag != 0) return NoHeader();
      state_.crc_flag = is_gzip_ ? ISAL_GZIP_NO_HDR_VER : ISAL_ZLIB_NO_HDR_VER;
      part_ = Part::kBody;
      return OkStatus();
    }
    const int outcome = isal_inflate(&state_);
    if (outcome != ISAL_DECOMP_OK) {
      return DataLoss("'", name(), "' is damaged: its ", format(), " data ",
                      outcome == ISAL_INCORRECT_CHECKSUM ? "fails its checksum" : "is invalid");
    }
    const bool is_finished = state_.block_state == ISAL_BLOCK_FINISH;
    may_hold_output_ = !is_finished && state_.avail_out == 0;
    if (!is_finished) return OkStatus();
    part_ = Part::kBetweenMembers;
    ++members_;
    // The library reads ahead by up to 8 bytes, which is more than ZLIB's trailer.
    return state_.read_in_length >= 8 ? NoHeader() : OkStatus();
  }

  Status BeginMember() {
    // Zeros after a member are padding, as gzip itself has it.
    for (; members_ > 0 && state_.avail_in > 0 && *state_.next_in == 0; --state_.avail_in) {
      ++state_.next_in;
    }
    if (state_.avail_in == 0) return OkStatus();
    const bool may_be_header = is_gzip_ ? *state_.next_in == kGzipMagic[0] : members_ == 0;
    if (!may_be_header) return NoHeader();
    isal_inflate_reset(&state_);
    isal_gzip_header_init(&gzip_header_);
    part_ = Part::kHeader;
    return OkStatus();
  }

  Status NoHeader() const {
    if (members_ > 0) {
      return DataLoss("'", name(), "' has other bytes after the end of its ", format(), " data");
    }
    const std::string_view other = DescribeCompression(head_);
    return DataLoss("'", name(), "' is read as ", format(), ", but ",
                    other.empty() ? "does not start as such data does. If it is not compressed, "
                                    "leave compression_type out"
                                  : other);
  }

  const std::unique_ptr<InputStream> input_;
  const bool is_gzip_;
  const MemoryCharge charge_;
  Part part_ = Part::kBetweenMembers;
  int64_t members_ = 0;
  bool may_hold_output_ = false;
  Status failure_;
  // The first bytes of the input, for a message.
  std::string head_;
  isal_gzip_header gzip_header_ = {};
  isal_zlib_header zlib_header_ = {};
  inflate_state state_;
  std::array<char, kCompressedChunkBytes> chunk_;
};

class DeflatingOutput final : public OutputStream {
 public:
  ~DeflatingOutput() override { deflateEnd(&stream_); }

  Status Open(std::string_view path, Compression compression, const DeflateOptions& options) {
    constexpr int kGzipWrapper = 16;
    const int bits = options.window_bits + (compression == Compression::kGzip ? kGzipWrapper : 0);
    if (options.window_bits < 9 || options.window_bits > MAX_WBITS ||
        deflateInit2(&stream_, options.level, Z_DEFLATED, bits, options.memory_level,
                     options.strategy) != Z_OK) {
      return InvalidArgument("cannot compress '", path, "' with level ", options.level,
                             ", window bits ", options.window_bits, ", memory level ",
                             options.memory_level, " and strategy ", options.strategy);
    }
    SHOAL_ASSIGN_OR_RETURN(output_, OpenOutputStream(path));
    return OkStatus();
  }

  Status Write(std::string_view bytes) override {
    for (; bytes.size() > kMostBytesPerCall; bytes.remove_prefix(kMostBytesPerCall)) {
      SHOAL_RETURN_IF_ERROR(Deflate(bytes.substr(0, kMostBytesPerCall), Z_NO_FLUSH));
    }
    return Deflate(bytes, Z_NO_FLUSH);
  }

  Status Flush() override {
    SHOAL_RETURN_IF_ERROR(Deflate({}, Z_SYNC_FLUSH));
    return output_->Flush();
  }

  Status Close() override {
    SHOAL_RETURN_IF_ERROR(Deflate({}, Z_FINISH));
    return output_->Close();
  }

 private:
  Status Deflate(std::string_view bytes, int flush) {
    stream_.next_in = AsZlibBytes(bytes.data());
    stream_.avail_in = bytes.size();
    do {
      stream_.next_out = AsZlibBytes(chunk_.data());
      stream_.avail_out = chunk_.size();
      deflate(&stream_, flush);  // With room to write to, it cannot fail.
      SHOAL_RETURN_IF_ERROR(output_->Write({chunk_.data(), chunk_.size() - stream_.avail_out}));
    } while (stream_.avail_out == 0);
    return OkStatus();
  }

  std::unique_ptr<OutputStream> output_;
  z_stream stream_ = {};
  std::array<char, kCompressedChunkBytes> chunk_;
};

}  // namespace

Result<Compression> ParseCompression(std::string_view name) {
  if (name.empty() || name == "NONE") return Compression::kNone;
  if (name == "ZLIB") return Compression::kZlib;
  if (name == "GZIP") return Compression::kGzip;
  return InvalidArgument("compression_type must be '', 'GZIP' or 'ZLIB', not '", name, "'");
}

Result<std::unique_ptr<InputStream>> Decompressed(std::unique_ptr<InputStream> input,
                                                  Compression compression) {
  if (compression == Compression::kNone) return input;
  MemoryCharge charge;
  SHOAL_RETURN_IF_ERROR(charge.Add(sizeof(InflatingInput), "decompressing a file"));
  return std::make_unique<InflatingInput>(std::move(input), compression, std::move(charge));
}

Result<std::unique_ptr<InputStream>> OpenInputStream(std::string_view path, Compression compression,
                                                     GiveUpCheck gives_up) {
  SHOAL_ASSIGN_OR_RETURN(auto input, OpenInputStream(path, std::move(gives_up)));
  return Decompressed(std::move(input), compression);
}

Result<std::unique_ptr<OutputStream>> OpenOutputStream(std::string_view path,
                                                       Compression compression,
                                                       const DeflateOptions& options) {
  if (compression == Compression::kNone) return OpenOutputStream(path);
  auto output = std::make_unique<DeflatingOutput>();
  SHOAL_RETURN_IF_ERROR(output->Open(path, compression, options));
  return output;
}

std::string_view DescribeCompression(std::string_view head) {
  if (head.starts_with(kGzipMagic)) return "is GZIP-compressed: pass compression_type='GZIP'";
  if (StartsAsZlib(head)) return "is ZLIB-compressed: pass compression_type='ZLIB'";
  if (head.starts_with("PK\3\4")) return "is a ZIP archive: unpack it first";
  if (head.starts_with("\x28\xb5\x2f\xfd")) return "is compressed with zstd: unpack it first";
  if (head.starts_with("\3757zXZ\0"sv)) return "is compressed with xz: unpack it first";
  if (head.starts_with("BZh") && head.size() > 4 && head.substr(4).starts_with("1AY&SY")) {
    return "is compressed with bzip2: unpack it first";
  }
  return {};
}

}  // namespace shoal
