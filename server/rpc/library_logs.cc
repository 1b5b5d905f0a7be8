// Both libraries once had logs of their own, and now use Abseil's.
#include "tilewire/server/rpc/library_logs.h"

#include <string>

#include "tilewire/server/telemetry/log.h"
#include "tilewire/wire/protobuf_versions.h"

#if TW_OLD_PROTOBUF
#include <google/protobuf/stubs/logging.h>
#include <grpc/support/log.h>
#else
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_sink_registry.h"
#endif

namespace tilewire::server {

#if TW_OLD_PROTOBUF

void CaptureLibraryLogs() {
  gpr_set_log_function([](gpr_log_func_args* line) {
    LogSparingly(line->severity == GPR_LOG_SEVERITY_ERROR ? LogLevel::kWarning : LogLevel::kDebug,
                 "grpc", {{"text", line->message}});
  });
  google::protobuf::SetLogHandler(
      [](google::protobuf::LogLevel, const char*, int, const std::string& message) {
        LogSparingly(LogLevel::kWarning, "protobuf", {{"text", message}});
      });
}

#else

void CaptureLibraryLogs() {
  class Sink final : public absl::LogSink {
    void Send(const absl::LogEntry& entry) override {
      const bool is_error = entry.log_severity() >= absl::LogSeverity::kError;
      LogSparingly(is_error ? LogLevel::kWarning : LogLevel::kDebug, "grpc",
                   {{"text", std::string(entry.text_message())}});
    }
  };
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  absl::AddLogSink(new Sink);  // gRPC's threads may log until the process is gone.
}

#endif

}  // namespace tilewire::server
