#pragma once

#include <optional>
#include <string>
#include <vector>

#include "shoal/tensor.h"
#include "storage/checkpoint/data_writer.h"
#include "storage/checkpoint/row_order.h"
#include "storage/checkpoint/slice.h"

// Whenever these fail or the process dies, `prefix` names either the checkpoint that it named
// before or the new one, whole. When they succeed, the new one is on the disk.
namespace shoal {

struct TensorToSave {
  std::string name;
  // If set, `value` is that part of the tensor `name`.
  std::optional<SliceSpec> slice;
  Tensor value;
};

// Makes a checkpoint of the one data file that has been written.
Status FinishCheckpoint(DataWriter data);
// Writes a checkpoint of whole tensors. Creates the last level of the directory.
Status WriteCheckpoint(std::string_view prefix, const std::vector<TensorToSave>& tensors);

// Makes one checkpoint of `sources`, whose data files it takes over in that order. With
// `remove_directories`, it also removes the directories that this empties. The index records
// `row_orders`, for the tensors that they fit, and `link`.
Status MergeCheckpoints(const std::vector<std::string>& sources, std::string_view prefix,
                        bool remove_directories, const RowOrders& row_orders = {},
                        const ChainLink& link = {});

}  // namespace shoal
