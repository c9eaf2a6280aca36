#pragma once

// The whole public API.

#include "shoal/checkpoint.h"
#include "shoal/computation.h"
#include "shoal/control_flow.h"
#include "shoal/embedding.h"
#include "shoal/gradients.h"
#include "shoal/graph.h"
#include "shoal/hosts.h"
#include "shoal/initializers.h"
#include "shoal/ops.h"
#include "shoal/optimizers.h"
#include "shoal/queue.h"
#include "shoal/remote.h"
#include "shoal/saver.h"
#include "shoal/server.h"
#include "shoal/session.h"
#include "shoal/summary_writer.h"
#include "shoal/sync_replicas.h"
#include "shoal/tensor_array.h"
#include "shoal/timeline.h"
#include "shoal/variable.h"
