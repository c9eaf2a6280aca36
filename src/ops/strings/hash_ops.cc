// Ops that hash strings.

#include "base/counted_allocator.h"
#include "base/hashes.h"
#include "kernel/array_shapes.h"
#include "kernel/data_movement.h"
#include "kernel/op_registry.h"
#include "ops/strings/each_string.h"
#include "ops/strings/families.h"

namespace shoal {
namespace {

template <typename Hash>
Status ToBuckets(KernelContext& context, const Hash& hash) {
  const HashBuckets bucket_of(context.attrs()["num_buckets"].AsInt());
  MapStringsTo<int64_t>(context, 1, [&](std::string_view text) { return bucket_of(hash(text)); });
  return OkStatus();
}

template <uint64_t (*kHash)(std::string_view)>
Status ToBucketsWithoutKey(KernelContext& context) {
  return ToBuckets(context, [](std::string_view text) { return kHash(text); });
}

Status ToBucketsWithKey(KernelContext& context) {
  const std::vector<int64_t>& words = context.attrs()["key"].AsInts();
  if (words.size() != 2) return InvalidArgument("key must have 2 elements, not ", words.size());
  const SipKey key = {static_cast<uint64_t>(words[0]), static_cast<uint64_t>(words[1])};
  return ToBuckets(context, [&](std::string_view text) { return SipHash64(key, text); });
}

Status FingerprintShape(ShapeContext& context) {
  SHOAL_RETURN_IF_ERROR(AxesFrom(context.input(0), 1, "data").status());
  SHOAL_RETURN_IF_ERROR(CheckScalarInput(context, 1, "method"));
  context.set_output(0, {context.input(0).dim(0), sizeof(uint64_t)});
  return OkStatus();
}

// A row of several strings has the fingerprint of their fingerprints.
uint64_t FingerprintOfStrings(std::span<const TensorString> row) {
  if (row.size() == 1) return Fingerprint64(row[0]);
  CountedVector<uint64_t> each;
  each.reserve(row.size());
  for (const TensorString& text : row) each.push_back(Fingerprint64(text));
  return Fingerprint64({reinterpret_cast<const char*>(each.data()), each.size() * sizeof(each[0])});
}

Status FingerprintRows(KernelContext& context) {
  const auto method = context.input(1).scalar<std::string_view>();
  if (method != "farmhash64") return InvalidArgument("method must be 'farmhash64'");
  const Tensor& data = context.input(0);
  char* out = MutableBytesOf(context.Allocate());
  const int64_t width = data.size() / std::max<int64_t>(data.dim(0), 1);
  const size_t row_bytes = width * SizeOf(data.dtype());
  for (int64_t row = 0; row < data.dim(0); ++row) {
    const uint64_t hash = data.dtype() == DType::kString
                              ? FingerprintOfStrings(data.strings().subspan(row * width, width))
                              : Fingerprint64({BytesOf(data) + row * row_bytes, row_bytes});
    std::memcpy(out + row * sizeof(hash), &hash, sizeof(hash));
  }
  return OkStatus();
}

int64_t FingerprintCost(const KernelContext& context) {
  const Tensor& data = context.input(0);
  return std::max(data.size(), data.rank() > 0 ? data.dim(0) : 0);
}

OpBuilder Bucketing(OpBuilder op, std::string_view input) {
  return op.In(input, DType::kString)
      .Out("output", DType::kInt64)
      .CountAttr("num_buckets")
      .Shape(SameAsInput)
      .KernelChecksShapes();
}

}  // namespace

void DefineHashOps(OpRegistry& ops) {
  Bucketing(ops.Define("StringToHashBucketFast", "Each string's FarmHash, modulo the buckets."),
            "input")
      .Cpu(ToBucketsWithoutKey<Fingerprint64>);
  Bucketing(ops.Define("StringToHashBucket", "Each string's MurmurHash, modulo the buckets."),
            "string_tensor")
      .Cpu(ToBucketsWithoutKey<MurmurHash64>);
  Bucketing(ops.Define("StringToHashBucketStrong", "Each string's SipHash, modulo the buckets."),
            "input")
      .Attr("key", AttrKind::kInts)
      .Cpu(ToBucketsWithKey);
  ops.Define("Fingerprint", "The eight bytes of each row's FarmHash.")
      .In("data", "T")
      .In("method", DType::kString)
      .Out("fingerprint", DType::kUInt8)
      .TypeAttr("T", kPlainTypes | TypeSet{DType::kString})
      .Shape(FingerprintShape)
      .Cpu(FingerprintRows)
      .Cost(FingerprintCost);
}

}  // namespace shoal
