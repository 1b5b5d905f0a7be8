// Keeps the catalog in step with the model folder.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <thread>

#include "tilewire/server/loading/conversions.h"
#include "tilewire/server/loading/folder.h"
#include "tilewire/server/models/model.h"

namespace tilewire::server {

// One thread scans the folder and loads its models, one at a time. It looks at the files instead of
// asking to be told of changes, which network file systems never do. A change counts once two scans
// in a row have seen the same, so a file that is being copied or swapped is left alone.
class ModelWatcher final : private Cancellation {
 public:
  // `on_started` is called once every model that is there now has been tried.
  ModelWatcher(Resources& resources, ModelOptions options, std::function<void()> on_started);

  // Gives up any load that is under way. The catalog stays as it is.
  ~ModelWatcher() override;

  // Acts on changes without waiting for a second scan, and tries failed models again.
  void ScanNow();

 private:
  struct Tracked {
    ModelSource source;
    FileStamps tried;  // Its files when it was last loaded, or failed to.
    FileStamps seen;   // The same at the last scan.
    Clock::time_point retry_at = Clock::time_point::max();
    bool has_failed = false;
    bool was_absent = false;
  };

  void Run(const std::function<void()>& on_started);
  void Scan(bool at_once);
  static bool IsDue(Tracked& tracked, const ModelSource& source, bool at_once);
  void Load(const ModelId& id, Tracked& tracked);
  absl::StatusOr<ModelPtr> LoadFiles(const ModelId& id, const ModelSource& source,
                                     FileStamps& stamps);
  void LogNew(std::set<std::string> remarks);
  std::string ForCallers(absl::string_view error) const;
  absl::Status Check() const override;

  Resources& resources_;
  const ModelOptions options_;
  const Conversions conversions_{options_, *this};
  std::map<ModelId, Tracked> tracked_;
  std::set<std::string> remarks_;

  std::mutex mutex_;
  std::condition_variable wake_;
  bool is_scan_wanted_ = false;
  std::atomic<bool> is_stopping_ = false;
  std::thread thread_;
};

}  // namespace tilewire::server
