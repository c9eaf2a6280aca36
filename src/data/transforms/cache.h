#pragma once

#include <string>

#include "data/dataset.h"

// Datasets that read their input once. A pass that does not reach the end keeps nothing.

namespace shoal {
class FilePolicy;
}  // namespace shoal

namespace shoal::data {

DatasetPtr CachedInMemory(const DatasetPtr& input);
// The elements are kept in a file whose name begins with `prefix`. Any later dataset with that
// prefix reads them in place of its input. The file appears whole or not at all.
DatasetPtr CachedInFile(const DatasetPtr& input, const std::string& prefix,
                        std::shared_ptr<const FilePolicy> files);

}  // namespace shoal::data
