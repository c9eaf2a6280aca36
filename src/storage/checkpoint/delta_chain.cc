#include "storage/checkpoint/delta_chain.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <set>

#include "base/errors.h"
#include "storage/checkpoint/delta_files.h"
#include "storage/checkpoint/table_layout.h"

namespace shoal {
namespace {

Status BrokenLink(const StoredCheckpoint& last, const std::string& link, std::string_view cause) {
  return DataLoss("the delta '", last.prefix(), "' needs '", link, "', but ", cause,
                  ". Remove the deltas from that one on to resume from the state before it");
}

bool IsOfGrowingTable(const CheckpointIndex& index, std::string_view name) {
  const size_t suffix = name.rfind('-');
  return suffix != std::string_view::npos &&
         index.entries.contains(StrCat(name.substr(0, suffix), kChecksumsSuffix));
}

Region AfterFirstAxis(const Region& region) { return {region.begin() + 1, region.end()}; }

// Row i of `values` is row rows[i] of the region `from`; `target` holds the region `to`.
void OverwriteRows(const Tensor& values, std::span<const int64_t> rows, const Region& from,
                   const Region& to, Tensor& target) {
  const SharedRuns runs(AfterFirstAxis(from), AfterFirstAxis(to));
  const int64_t source_width = values.size() / values.dim(0);
  const int64_t target_width = target.size() / target.dim(0);
  const size_t size = SizeOf(target.dtype());
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    for (int64_t run = 0; run < runs.count(); ++run) {
      const int64_t source = i * source_width + runs.StartInSource(run);
      const int64_t place =
          (from[0].start + rows[i] - to[0].start) * target_width + runs.StartInTarget(run);
      if (target.dtype() != DType::kString) {
        std::memcpy(target.mutable_data<char>() + place * size, values.data<char>() + source * size,
                    runs.length() * size);
        continue;
      }
      for (int64_t k = 0; k < runs.length(); ++k) {
        target.SetString(place + k, values.strings()[source + k].view());
      }
    }
  }
}

}  // namespace

Result<DeltaChain> DeltaChain::Open(const StoredCheckpoint& last) {
  const ChainLink& end = last.index().link;
  const std::string suffix = DeltaPrefix("", end.number);
  if (!last.prefix().ends_with(suffix)) {
    return DataLoss("'", last.prefix(),
                    "' is a delta, whose name must be that of its checkpoint and '", suffix, "'");
  }
  const std::string full = last.prefix().substr(0, last.prefix().size() - suffix.size());
  DeltaChain chain;
  for (int64_t number = 0; number <= end.number; ++number) {
    const std::string prefix = number == 0 ? full : DeltaPrefix(full, number);
    Result<StoredCheckpoint> link =
        number == end.number ? last : StoredCheckpoint::OpenAlone(prefix);
    if (const Code code = link.status().code();
        code == Code::kNotFound || code == Code::kDataLoss) {
      return BrokenLink(last, prefix, link.status().message());
    }
    SHOAL_RETURN_IF_ERROR(link.status());
    const ChainLink& found = link->index().link;
    if (found.number != number || found.first_mark != end.first_mark ||
        (number > 0 && found.previous_mark != chain.links_.back().index().link.mark)) {
      return BrokenLink(last, prefix, "that belongs to another chain");
    }
    // A long chain would otherwise use up the process's file descriptors.
    if (number > 0) link->CloseIndex();
    chain.links_.push_back(*std::move(link));
  }
  chain.index_ = chain.links_.front().index();
  chain.index_.link = end;
  for (auto& [name, entry] : chain.index_.entries) {
    const std::vector<Patch> patches = chain.PatchesOf(name);
    if (patches.empty() || !patches[0].is_whole || !patches[0].slice.empty()) continue;
    const IndexEntry& newer = patches[0].delta->index().entries.at(ChangedValuesName(name, ""));
    if (newer.shape != entry.shape || newer.type_number != entry.type_number) entry = newer;
  }
  return chain;
}

std::vector<DeltaChain::Patch> DeltaChain::PatchesOf(const std::string& name) const {
  const std::string start = ChangedValuesName(name, "");
  std::vector<Patch> patches;
  std::set<std::string> replaced;
  for (size_t number = links_.size() - 1; number > 0 && !replaced.contains(""); --number) {
    const auto& entries = links_[number].index().entries;
    for (auto found = entries.lower_bound(start);
         found != entries.end() && found->first.starts_with(start); ++found) {
      std::string slice = found->first.substr(std::min(start.size() + 1, found->first.size()));
      if (found->first != ChangedValuesName(name, slice) || replaced.contains(slice)) continue;
      const bool is_whole = !entries.contains(ChangedRowsName(name, slice));
      if (is_whole) replaced.insert(slice);
      patches.push_back({&links_[number], std::move(slice), is_whole});
    }
  }
  std::ranges::reverse(patches);
  return patches;
}

Result<std::vector<Tensor>> DeltaChain::Read(std::span<const TensorToRead> wanted) const {
  std::vector<Tensor> tensors(wanted.size());
  std::vector<std::vector<Patch>> patches(wanted.size());
  std::vector<TensorToRead> from_full;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (IsOfGrowingTable(index_, wanted[i].name)) {
      return FailedPrecondition("'", wanted[i].name, "' is a part of an embedding table, which '",
                                links_.back().prefix(),
                                "' holds only the changes of; merge the chain to read it");
    }
    patches[i] = PatchesOf(wanted[i].name);
    if (patches[i].empty() || !patches[i][0].is_whole || !patches[i][0].slice.empty() ||
        !index_.entries.contains(wanted[i].name)) {
      from_full.push_back(wanted[i]);
      continue;
    }
    SHOAL_ASSIGN_OR_RETURN(
        tensors[i], patches[i][0].delta->ReadOne(
                        {ChangedValuesName(wanted[i].name, ""), wanted[i].slice, wanted[i].dtype}));
    patches[i].erase(patches[i].begin());
  }
  SHOAL_ASSIGN_OR_RETURN(std::vector<Tensor> read, links_.front().Read(from_full));
  for (size_t i = 0, next = 0; i < wanted.size(); ++i) {
    if (!tensors[i].has_value()) tensors[i] = std::move(read[next++]);
    for (const Patch& patch : patches[i])
      SHOAL_RETURN_IF_ERROR(Apply(patch, wanted[i], tensors[i]));
  }
  return tensors;
}

Status DeltaChain::Apply(const Patch& patch, const TensorToRead& wanted, Tensor& target) const {
  const std::string name = ChangedValuesName(wanted.name, patch.slice);
  const auto misfit = [&] {
    return DataLoss("'", name, "' in the delta '", patch.delta->prefix(),
                    "' does not fit the tensor that it changes");
  };
  const Shape& shape = index_.entries.at(wanted.name).shape;
  const auto slice = SliceSpec::Parse(patch.slice);
  if (!slice.ok() || (*slice && (*slice)->full_shape != shape) || shape.rank() == 0)
    return misfit();
  const Region from = *slice ? (*slice)->Resolved() : WholeRegion(shape);
  const Region to = wanted.slice ? wanted.slice->Resolved() : WholeRegion(shape);
  const std::optional<Region> shared = Intersect(from, to);
  if (!shared) return OkStatus();

  const IndexEntry& entry = patch.delta->index().entries.at(name);
  Shape expected = ShapeOfRegion(from);
  // The rows that are wanted, and where the first of them stands among the patch's.
  std::vector<int64_t> rows;
  int64_t first = (*shared)[0].start - from[0].start;
  if (patch.is_whole) {
    rows.resize((*shared)[0].length);
    std::iota(rows.begin(), rows.end(), first);
  } else {
    SHOAL_ASSIGN_OR_RETURN(
        const Tensor stored,
        patch.delta->ReadOne({ChangedRowsName(wanted.name, patch.slice), {}, DType::kInt64}));
    const std::span<const int64_t> all = stored.values<int64_t>();
    if (!std::ranges::is_sorted(all)) return misfit();
    const auto begin = std::ranges::lower_bound(all, first);
    rows.assign(begin, std::ranges::lower_bound(all, first + (*shared)[0].length));
    first = begin - all.begin();
    expected.set_dim(0, stored.size());
  }
  if (entry.shape != expected || entry.dtype() != target.dtype()) return misfit();
  if (rows.empty()) return OkStatus();
  SliceSpec part = {expected, WholeRegion(expected)};
  part.region[0] = {first, std::ssize(rows)};
  SHOAL_ASSIGN_OR_RETURN(const Tensor values, patch.delta->ReadOne({name, std::move(part)}));
  OverwriteRows(values, rows, from, to, target);
  return OkStatus();
}

Status DeltaChain::Verify(const std::string& name) const {
  SHOAL_RETURN_IF_ERROR(links_.front().Verify(name));
  for (const Patch& patch : PatchesOf(name)) {
    SHOAL_RETURN_IF_ERROR(patch.delta->Verify(ChangedValuesName(name, patch.slice)));
    if (patch.is_whole) continue;
    SHOAL_RETURN_IF_ERROR(patch.delta->Verify(ChangedRowsName(name, patch.slice)));
  }
  return OkStatus();
}

}  // namespace shoal
