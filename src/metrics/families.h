#pragma once

#include <prometheus/metric_family.h>

#include <string>
#include <vector>

namespace shoal::metrics {

// The figures in a task's report, which is JSON.
std::vector<prometheus::MetricFamily> FamiliesOf(const std::string& report);

}  // namespace shoal::metrics
