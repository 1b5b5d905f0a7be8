#include "tilewire/server/loading/watcher.h"

#include <simdjson.h>

#include <cmath>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "tilewire/engine/tensor/status.h"
#include "tilewire/server/base/errors.h"
#include "tilewire/server/loading/read_model.h"
#include "tilewire/server/loading/settings.h"
#include "tilewire/server/loading/warm_up.h"
#include "tilewire/server/telemetry/log.h"

namespace tilewire::server {
namespace {

// A model that found no room is tried again after this many scans, since another may have gone.
constexpr int kScansBeforeRetry = 30;

void LogAbout(const ModelId& id, LogLevel level, const char* message,
              std::vector<LogField> fields = {}) {
  fields.insert(fields.begin(), {{"model", id.name}, {"version", id.version}});
  Log(level, message, fields);
}

void LogIgnored(const ModelId& id, const ModelSource& source, const ModelSettings& settings) {
  const LogField file = {"file", source.settings.string()};
  if (!settings.unreadable.empty()) {
    LogAbout(id, LogLevel::kWarning, "ignoring a configuration that cannot be read",
             {file, {"error", settings.unreadable}});
  } else if (!settings.ignored.empty()) {
    LogAbout(id, LogLevel::kInfo, "ignoring parts of a configuration",
             {file, {"ignored", absl::StrJoin(settings.ignored, ",")}});
  }
}

}  // namespace

ModelWatcher::ModelWatcher(Resources& resources, ModelOptions options,
                           std::function<void()> on_started)
    : resources_(resources),
      options_(std::move(options)),
      thread_(&ModelWatcher::Run, this, std::move(on_started)) {}

ModelWatcher::~ModelWatcher() {
  is_stopping_ = true;
  ScanNow();
  thread_.join();
}

void ModelWatcher::ScanNow() {
  const std::lock_guard lock(mutex_);
  is_scan_wanted_ = true;
  wake_.notify_one();
}

absl::Status ModelWatcher::Check() const {
  return is_stopping_ ? absl::CancelledError("the server is shutting down") : absl::OkStatus();
}

void ModelWatcher::Run(const std::function<void()>& on_started) {
  const auto scan = [this](bool at_once) {
    const absl::Status status = Guarded([&] {
      Scan(at_once);
      return absl::OkStatus();
    });
    if (!status.ok())
      Log(LogLevel::kError, "cannot scan --model-dir", {{"error", std::string(status.message())}});
  };
  scan(/*at_once=*/true);
  if (!is_stopping_) on_started();
  const Clock::duration interval =
      options_.scan_interval.count() > 0 ? options_.scan_interval : std::chrono::hours(1);
  while (!is_stopping_) {
    std::unique_lock lock(mutex_);
    wake_.wait_for(lock, interval, [this] { return is_scan_wanted_; });
    const bool is_wanted = std::exchange(is_scan_wanted_, false);
    lock.unlock();
    if (!is_stopping_ && (is_wanted || options_.scan_interval.count() > 0)) scan(is_wanted);
  }
}

void ModelWatcher::Scan(bool at_once) {
  absl::StatusOr<FolderContent> content = ScanFolder(options_.folder);
  if (!content.ok())
    return LogNew({absl::StrCat(content.status().message(), "; the models stay as they are")});
  LogNew(std::move(content->remarks));

  std::vector<ModelId> due;
  for (const auto& [id, source] : content->models) {
    resources_.models.Announce(id);
    if (IsDue(tracked_[id], source, at_once)) due.push_back(id);
  }
  // The highest version comes first, since it is the one that most calls want.
  for (auto id = due.rbegin(); id != due.rend() && !is_stopping_; ++id) Load(*id, tracked_.at(*id));
  // An old version goes only after those that came with its going are ready.
  for (auto next = tracked_.begin(); next != tracked_.end();) {
    const auto entry = next++;
    const bool is_absent = !content->models.contains(entry->first);
    const bool was_absent = std::exchange(entry->second.was_absent, is_absent);
    if (!is_absent || !(was_absent || at_once)) continue;
    resources_.models.Remove(entry->first);
    LogAbout(entry->first, LogLevel::kInfo, "model removed");
    tracked_.erase(entry);
  }
}

bool ModelWatcher::IsDue(Tracked& tracked, const ModelSource& source, bool at_once) {
  if (std::exchange(tracked.source, source) != source) tracked.tried = {};
  FileStamps now = tracked.tried.Now();
  now.Add(source.file);
  now.Add(source.settings);
  const bool is_settled = std::exchange(tracked.seen, now) == now;
  if (now != tracked.tried) return is_settled || at_once;
  return tracked.has_failed && (at_once || Clock::now() >= tracked.retry_at);
}

void ModelWatcher::Load(const ModelId& id, Tracked& tracked) {
  const Clock::time_point start = Clock::now();
  FileStamps stamps;
  stamps.Add(tracked.source.file);
  stamps.Add(tracked.source.settings);
  // An earlier load of this scan may have taken long.
  if (!tracked.seen.CheckUnchanged().ok()) return;
  LogAbout(id, LogLevel::kDebug, "loading a model", {{"file", tracked.source.file.string()}});
  ModelPtr model;
  const absl::Status status = Guarded([&]() -> absl::Status {
    TW_ASSIGN_OR_RETURN(model, LoadFiles(id, tracked.source, stamps));
    return absl::OkStatus();
  });
  // Whatever came of files that changed meanwhile, a later scan loads them again.
  if (is_stopping_ || !stamps.CheckUnchanged().ok()) return;
  tracked.tried = tracked.seen = stamps;
  tracked.has_failed = !status.ok();
  tracked.retry_at = absl::IsResourceExhausted(status)
                         ? Clock::now() + kScansBeforeRetry * options_.scan_interval
                         : Clock::time_point::max();
  if (!status.ok()) {
    resources_.models.Fail(id, ForCallers(status.message()));
    return LogAbout(id, LogLevel::kError, "model failed",
                    {{"error", std::string(status.message())}});
  }
  const std::string size = FormatBytes(model->bytes());
  resources_.models.Serve(id, std::move(model));
  LogAbout(id, LogLevel::kInfo, "model ready",
           {{"memory", size}, {"seconds", std::round(Seconds(Clock::now() - start) * 100) / 100}});
}

absl::StatusOr<ModelPtr> ModelWatcher::LoadFiles(const ModelId& id, const ModelSource& source,
                                                 FileStamps& stamps) {
  TW_ASSIGN_OR_RETURN(const ModelSettings settings, ReadSettings(source.settings));
  LogIgnored(id, source, settings);
  Call call = {.resources = resources_, .caller = {.cancellation = this}};
  std::shared_ptr<Model> model;
  const auto read = [&](const std::filesystem::path& file) -> absl::Status {
    TW_ASSIGN_OR_RETURN(model,
                        Annotate(ReadModel(file, settings.math, call), source.file.string()));
    return absl::OkStatus();
  };
  if (IsOnnx(source.file)) {
    TW_RETURN_IF_ERROR(conversions_.Convert(source.file, settings.shapes, stamps, read));
  } else if (settings.shapes.empty()) {
    TW_RETURN_IF_ERROR(read(source.file));
  } else {
    return Invalid(source.settings.string(),
                   ": shape is for an .onnx file, not for a saved program");
  }
  TW_ASSIGN_OR_RETURN(const std::string why_cold, WarmUp(model, call));
  if (!why_cold.empty()) {
    LogAbout(id, LogLevel::kWarning,
             "the model could not be warmed up, so its first call will be slow",
             {{"error", why_cold}});
  }
  return model;
}

void ModelWatcher::LogNew(std::set<std::string> remarks) {
  for (const std::string& remark : remarks) {
    if (!remarks_.contains(remark)) Log(LogLevel::kWarning, "--model-dir", {{"remark", remark}});
  }
  remarks_ = std::move(remarks);
}

// Callers need not know where the folder is, and protobuf carries only UTF-8.
std::string ModelWatcher::ForCallers(absl::string_view error) const {
  const std::string text =
      absl::StrReplaceAll(error, {{(std::filesystem::path(options_.folder) / "").string(), ""}});
  return simdjson::validate_utf8(text) ? text : absl::CHexEscape(text);
}

}  // namespace tilewire::server
