#include "storage/checkpoint/stored_checkpoint.h"

#include "base/errors.h"
#include "io/file_system.h"
#include "storage/checkpoint/data_reader.h"
#include "storage/checkpoint/delta_chain.h"
#include "storage/checkpoint/index_cache.h"

namespace shoal {
namespace {

Result<const IndexEntry*> Find(const StoredCheckpoint& checkpoint, const std::string& name) {
  const auto found = checkpoint.index().entries.find(name);
  if (found == checkpoint.index().entries.end() || IsSliceKey(name)) {
    return NotFound("Key ", name, " not found in checkpoint '", checkpoint.prefix(), "'");
  }
  return &found->second;
}

// Adds the pieces that make up `wanted`, and then allocates `target`.
Status PlanRead(const StoredCheckpoint& checkpoint, const LoadedIndex& loaded,
                const TensorToRead& wanted, DataReader& reader, Tensor& target) {
  SHOAL_ASSIGN_OR_RETURN(const IndexEntry* whole, Find(checkpoint, wanted.name));
  const auto described = [&] {
    return StrCat("'", wanted.name, "' in checkpoint '", checkpoint.prefix(), "'");
  };
  if (wanted.dtype != DType::kInvalid && wanted.dtype != whole->dtype()) {
    return InvalidArgument(described(), " is ", whole->type_name(), ", not ", wanted.dtype);
  }
  if (!IsPlain(whole->dtype()) && whole->dtype() != DType::kString) {
    return Unimplemented(described(), " is ", whole->type_name(), ", which Shoal cannot read");
  }
  if (wanted.slice && wanted.slice->full_shape != whole->shape) {
    return InvalidArgument(described(), " has the shape ", whole->shape, ", not ",
                           wanted.slice->full_shape);
  }

  const Region region = wanted.slice ? wanted.slice->Resolved() : WholeRegion(whole->shape);
  std::vector<Region> covered;
  for (const LoadedIndex::Part& part : loaded.PartsNear(*whole, region)) {
    std::optional<Region> shared = Intersect(part.region, region);
    if (!shared) continue;
    covered.push_back(*std::move(shared));
    SHOAL_RETURN_IF_ERROR(
        reader.Add({wanted.name, part.entry, SharedRuns(part.region, region), &target}));
  }
  if (AnyOverlap(covered)) return Internal("the saved slices of ", described(), " overlap");
  const Shape shape = ShapeOfRegion(region);
  int64_t missing = shape.num_elements();
  for (const Region& piece : covered) missing -= ShapeOfRegion(piece).num_elements();
  if (missing > 0) {
    return InvalidArgument("the saved slices of ", described(), " lack ", missing,
                           " of the elements that are wanted");
  }
  target = Tensor(whole->dtype(), shape);
  return OkStatus();
}

// Any other byte in a bool is undefined behaviour, and a file may hold anything.
void NormalizeBools(Tensor& tensor) {
  for (uint8_t& byte : std::span(tensor.mutable_data<uint8_t>(), tensor.byte_size())) {
    byte = byte != 0 ? 1 : 0;
  }
}

}  // namespace

Result<StoredCheckpoint> StoredCheckpoint::Open(std::string_view prefix) {
  SHOAL_ASSIGN_OR_RETURN(StoredCheckpoint opened, OpenAlone(prefix));
  if (opened.index().link.number == 0) return opened;
  SHOAL_ASSIGN_OR_RETURN(DeltaChain chain, DeltaChain::Open(opened));
  opened.chain_ = std::make_shared<DeltaChain>(std::move(chain));
  return opened;
}

Result<StoredCheckpoint> StoredCheckpoint::OpenAlone(std::string_view prefix) {
  SHOAL_ASSIGN_OR_RETURN(std::string local, ResolvePath(prefix));
  Result<File> file = File::OpenForReading(IndexPath(local));
  if (!file.ok()) {
    if (file.status().code() != Code::kNotFound) return file.status();
    const bool is_file = PathExists(local) && !IsDirectory(local);
    return NotFound("there is no checkpoint '", prefix, "': ", file.status().message(),
                    is_file ? ". Give the prefix that a checkpoint's files share, not one file; "
                              "single-file V1 checkpoints cannot be read"
                            : "");
  }
  SHOAL_ASSIGN_OR_RETURN(std::shared_ptr<const LoadedIndex> loaded, LoadIndex(*file));
  return StoredCheckpoint(std::move(local), *std::move(file), std::move(loaded));
}

const CheckpointIndex& StoredCheckpoint::index() const {
  return chain_ ? chain_->index() : loaded_->index();
}

std::span<const StoredCheckpoint> StoredCheckpoint::links() const {
  if (chain_) return chain_->links();
  return {this, 1};
}

Result<Tensor> StoredCheckpoint::ReadOne(const TensorToRead& wanted) const {
  SHOAL_ASSIGN_OR_RETURN(std::vector<Tensor> tensors, Read({&wanted, 1}));
  return std::move(tensors.front());
}

Result<std::vector<Tensor>> StoredCheckpoint::Read(std::span<const TensorToRead> wanted) const {
  if (chain_) return chain_->Read(wanted);
  std::vector<Tensor> tensors(wanted.size());
  DataReader reader(prefix_, index().num_shards, loaded_->chunk_checksums());
  for (size_t i = 0; i < wanted.size(); ++i) {
    SHOAL_RETURN_IF_ERROR(Explain(PlanRead(*this, *loaded_, wanted[i], reader, tensors[i])));
  }
  SHOAL_RETURN_IF_ERROR(Explain(reader.ReadAll()));
  for (Tensor& tensor : tensors) {
    if (tensor.dtype() == DType::kBool) NormalizeBools(tensor);
  }
  return tensors;
}

Status StoredCheckpoint::Verify(const std::string& name) const {
  if (chain_) return chain_->Verify(name);
  SHOAL_ASSIGN_OR_RETURN(const IndexEntry* whole, Find(*this, name));
  if (!whole->HasPlainChecksum() && whole->dtype() != DType::kString) {
    return Unimplemented("'", name, "' is ", whole->type_name(), ", which Shoal cannot check");
  }
  DataReader reader(prefix_, index().num_shards, loaded_->chunk_checksums());
  for (const LoadedIndex::Part& part : loaded_->PartsOf(*whole)) {
    SHOAL_RETURN_IF_ERROR(Explain(reader.Add({name, part.entry})));
  }
  return Explain(reader.ReadAll());
}

Status StoredCheckpoint::Explain(Status failure) const {
  const bool blames_file = failure.code() == Code::kDataLoss || failure.code() == Code::kNotFound;
  if (!blames_file || !index_file_ || index_file_->IsStillAtPath() ||
      !PathExists(index_file_->path())) {
    return failure;
  }
  return Aborted("checkpoint '", prefix_, "' has been written again since it was opened");
}

}  // namespace shoal
