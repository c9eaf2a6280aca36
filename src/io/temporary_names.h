#pragma once

#include <string>
#include <string_view>

// How a temporary file or directory shows whether its maker is still at work. Its name ends in an
// id that tells the maker's host, and the maker holds a lock on the file, or on one in the
// directory. The system releases that lock when the maker dies.
namespace shoal {

// Thirty digits that no other call gives.
std::string NewTemporaryId();
bool IsTemporaryId(std::string_view id);
// Whether it was made on this host since it last booted, where a free lock proves that the maker
// has gone. Some shared file systems hide one host's locks from the others.
bool IsTemporaryIdOfThisHost(std::string_view id);

// Whether a level of `path` is "<prefix>_temp_<id>".
bool IsStagingPath(std::string_view path);

}  // namespace shoal
