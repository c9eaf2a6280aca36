#pragma once

#include "data/captured_function.h"

namespace shoal::data {

// Each pass calls `begin` for a state, and then `next` with that state until it fails with
// kOutOfRange. It calls `finish` with the state at the end, or when it is dropped before that.
DatasetPtr Generated(CapturedFunction begin, CapturedFunction next, CapturedFunction finish);

}  // namespace shoal::data
