#pragma once

#include <string>

#include "s3/credentials.h"
#include "s3/http.h"

namespace shoal::s3 {

// Adds the headers of AWS's signature version 4, which covers the body too. The URL must have a
// path, and its query must be sorted and encoded. Debian 12's libcurl can sign, but puts a header
// after one whose name extends its own, as in every copy of a part, which AWS would refuse.
void Sign(HttpRequest& request, const Credentials& credentials, const std::string& region);

}  // namespace shoal::s3
