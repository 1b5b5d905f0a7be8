// The series that calls update, found by index so that a call takes no registry lock.
#include "tilewire/server/telemetry/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/summary.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <string_view>

#include "tilewire/server/base/errors.h"
#include "tilewire/server/telemetry/model_activity.h"

namespace tilewire::server {
namespace {

using prometheus::Counter;
using prometheus::Family;
using prometheus::Histogram;

constexpr size_t kCodes = static_cast<size_t>(absl::StatusCode::kUnauthenticated) + 1;
constexpr size_t kDTypes = kDTypeCount + 1;  // With one for none.

void AppendSamples(const std::vector<Sample>& samples,
                   std::vector<prometheus::MetricFamily>& families) {
  for (const Sample& sample : samples) {
    auto family = std::ranges::find(families, sample.name, &prometheus::MetricFamily::name);
    if (family == families.end()) {
      const bool counts = std::string_view(sample.name).ends_with("_total");
      family = families.insert(
          family, {sample.name, sample.help,
                   counts ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge});
    }
    prometheus::ClientMetric& metric = family->metric.emplace_back();
    metric.counter.value = metric.gauge.value = sample.value;
    for (const auto& [name, value] : sample.labels) metric.label.push_back({name, value});
  }
}

}  // namespace

class Metrics::Series {
 public:
  Series() {
    auto& errors =
        Counters("tilewire_errors_total", "Failed calls, by the reason in their trailer.");
    for (size_t i = 0; i < errors_.size(); ++i) {
      errors_[i] = &errors.Add({{"reason", Name(static_cast<Reason>(i))}});
    }
  }

  std::string Scrape(const std::vector<Sample>& samples, const Activities& models) {
    const Clock::time_point start = Clock::now();
    std::vector<prometheus::MetricFamily> families = registry_->Collect();
    AppendSamples(samples, families);
    for (const auto& model : models) model->Collect(families);
    std::string text = prometheus::TextSerializer().Serialize(families);
    scrapes_.Increment();
    scraped_bytes_.Increment(static_cast<double>(text.size()));
    scrape_microseconds_.Observe(Seconds(Clock::now() - start) * 1e6);
    return text;
  }

  void Record(const CallRecord& call, const absl::Status& status) {
    const Kind& kind = KindOf(call);
    kind.requests.at(static_cast<size_t>(status.ok() ? status.code() : CodeOf(ReasonOf(status))))
        ->Increment();
    if (!status.ok()) errors_.at(static_cast<size_t>(ReasonOf(status)))->Increment();
    kind.duration->Observe(call.phases.total_seconds());
    for (size_t i = 0; i < kind.phases.size(); ++i) {
      // A phase that the call never reached is not a fast one.
      const double seconds = call.phases.seconds(static_cast<Phase>(i));
      if (seconds > 0) kind.phases[i]->Observe(seconds);
    }
    received_.Increment(static_cast<double>(call.received_bytes));
    sent_.Increment(static_cast<double>(call.sent_bytes));
    if (call.batch_size == 0) return;
    kind.operations->Increment(static_cast<double>(call.operations));
    kind.busy_seconds->Increment(call.busy_seconds);
    batch_size_.Observe(call.batch_size);
  }

 private:
  // The series of one op and dtype. Most pairs never occur, so they are made at first use.
  struct Kind {
    std::once_flag made;
    std::array<Counter*, kCodes> requests = {};
    Histogram* duration = nullptr;
    std::array<Histogram*, kPhaseNames.size()> phases = {};
    Counter* operations = nullptr;
    Counter* busy_seconds = nullptr;
  };

  const Kind& KindOf(const CallRecord& call) {
    Kind& kind = kinds_.at(static_cast<size_t>(call.method))
                     .at(call.dtype ? static_cast<size_t>(*call.dtype) : kDTypes - 1);
    std::call_once(kind.made, [&] {
      Make(kind, {{"op", Name(call.method)}, {"dtype", call.dtype ? Name(*call.dtype) : "none"}});
    });
    return kind;
  }

  void Make(Kind& kind, const prometheus::Labels& labels) {
    const auto with = [&](const char* name, const std::string& value) {
      prometheus::Labels more = labels;
      more[name] = value;
      return more;
    };
    const auto add_code = [&](absl::StatusCode code) {
      kind.requests.at(static_cast<size_t>(code)) =
          &requests_.Add(with("code", absl::StatusCodeToString(code)));
    };
    add_code(absl::StatusCode::kOk);
    for (int i = 0; i < kReasonCount; ++i) add_code(CodeOf(static_cast<Reason>(i)));
    kind.duration = &durations_.Add(labels, SecondsBuckets());
    for (size_t i = 0; i < kind.phases.size(); ++i) {
      kind.phases[i] = &phases_.Add(with("phase", kPhaseNames[i]), SecondsBuckets());
    }
    kind.operations = &operations_.Add(labels);
    kind.busy_seconds = &busy_seconds_.Add(labels);
  }

  Family<Counter>& Counters(const char* name, const char* help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(*registry_);
  }
  Family<Histogram>& Histograms(const char* name, const char* help) {
    return prometheus::BuildHistogram().Name(name).Help(help).Register(*registry_);
  }

  std::shared_ptr<prometheus::Registry> registry_ = std::make_shared<prometheus::Registry>();
  Family<Counter>& requests_ = Counters("tilewire_requests_total", "Finished calls.");
  Family<Counter>& operations_ =
      Counters("tilewire_operations_total", "Arithmetic done. A multiply-add is two operations.");
  Family<Counter>& busy_seconds_ =
      Counters("tilewire_busy_seconds_total", "The time that the arithmetic took.");
  Family<Histogram>& durations_ =
      Histograms("tilewire_request_duration_seconds", "From a call's arrival to its reply.");
  Family<Histogram>& phases_ =
      Histograms("tilewire_phase_duration_seconds", "A call's time in one phase.");
  Counter& received_ = Counters("tilewire_received_bytes_total", "Bytes of requests.").Add({});
  Counter& sent_ = Counters("tilewire_sent_bytes_total", "Bytes of replies.").Add({});
  Histogram& batch_size_ =
      Histograms("tilewire_batch_size", "For each call that computed, how many ran as one.")
          .Add({}, BatchBuckets());
  Counter& scrapes_ = Counters("exposer_scrapes_total", "Scrapes of /metrics.").Add({});
  Counter& scraped_bytes_ =
      Counters("exposer_transferred_bytes_total", "Bytes of scrapes.").Add({});
  prometheus::Summary& scrape_microseconds_ =
      prometheus::BuildSummary()
          .Name("exposer_request_latencies")
          .Help("The time that a scrape took, in microseconds.")
          .Register(*registry_)
          .Add({}, prometheus::Summary::Quantiles{{0.5, 0.05}, {0.9, 0.01}, {0.99, 0.001}});
  std::array<Counter*, kReasonCount> errors_ = {};
  std::array<std::array<Kind, kDTypes>, kMethods.size()> kinds_;
};

Metrics::Metrics() : series_(std::make_unique<Series>()) {}

Metrics::~Metrics() = default;

void Metrics::Record(const CallRecord& call, const absl::Status& status) {
  series_->Record(call, status);
  if (call.model != nullptr) call.model->Record(call, status);
}

std::string Metrics::Scrape(const std::vector<Sample>& samples, const Activities& models) {
  return series_->Scrape(samples, models);
}

}  // namespace tilewire::server
