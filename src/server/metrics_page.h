#pragma once

#include <functional>
#include <memory>
#include <string>

#include "shoal/status.h"

namespace shoal {

// Serves a task's report to Prometheus, at /metrics, for as long as it lives.
class MetricsPage {
 public:
  // Gives what ReportOn does. It runs on the page's own thread.
  using Report = std::function<std::string()>;

  virtual ~MetricsPage() = default;
  virtual int port() const = 0;
};

// The module's entry point, "ShoalServeMetrics". `address` is an IP address and a port, which is
// any free one if it is 0. It gives null if it cannot listen there.
using ServeMetrics = MetricsPage*(const std::string& address, const MetricsPage::Report& report);

}  // namespace shoal
