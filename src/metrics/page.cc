// MetricsPage on prometheus-cpp's server, and the module's entry point.

#include <prometheus/collectable.h>
#include <prometheus/exposer.h>

#include <exception>
#include <utility>

#include "metrics/families.h"
#include "server/metrics_page.h"

namespace shoal::metrics {
namespace {

class Collector final : public prometheus::Collectable {
 public:
  explicit Collector(MetricsPage::Report report) : report_(std::move(report)) {}

  // An exception would end the process, since the server is written in C.
  std::vector<prometheus::MetricFamily> Collect() const override try {
    return FamiliesOf(report_());
  } catch (const std::exception&) {
    return {};
  }

 private:
  const MetricsPage::Report report_;
};

class Page final : public MetricsPage {
 public:
  Page(const std::string& address, const Report& report)
      : collector_(std::make_shared<Collector>(report)), exposer_(address) {
    exposer_.RegisterCollectable(collector_);
  }

  int port() const override { return exposer_.GetListeningPorts().front(); }

 private:
  const std::shared_ptr<Collector> collector_;
  prometheus::Exposer exposer_;
};

}  // namespace
}  // namespace shoal::metrics

extern "C" __attribute__((visibility("default"))) shoal::MetricsPage* ShoalServeMetrics(
    const std::string& address, const shoal::MetricsPage::Report& report) try {
  return new shoal::metrics::Page(address, report);
} catch (const std::exception&) {
  return nullptr;
}
