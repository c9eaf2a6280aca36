#pragma once

// The whole public API.

#include "shoal/gradients.h"
#include "shoal/graph.h"
#include "shoal/initializers.h"
#include "shoal/ops.h"
#include "shoal/queue.h"
#include "shoal/server.h"
#include "shoal/session.h"
#include "shoal/variable.h"
