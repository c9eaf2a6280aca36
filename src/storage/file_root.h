#pragma once

#include <string>

#include "shoal/status.h"

// SHOAL_FILE_ROOT, read once, confines this layer to one directory. Without it all is allowed.
// These fail with kPermissionDenied, or with kInvalidArgument if the root is no directory.
namespace shoal {

// Whether what `path` leads to, through any symbolic links, is in the root. It need not exist.
Status CheckUnderRoot(const std::string& path);
// For making, replacing or removing the name itself, which must then be in the root too.
Status CheckNameUnderRoot(const std::string& path);

}  // namespace shoal
