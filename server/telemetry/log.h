// Structured lines on standard error, as text or JSON.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace tilewire::server {

enum class LogLevel : uint8_t { kDebug, kInfo, kWarning, kError };
enum class LogFormat : uint8_t { kText, kJson };

struct LogField {
  std::string name;
  std::variant<std::string, int64_t, double> value;
};

// From here on, lines are written by a thread of their own, and the oldest are dropped if standard
// error cannot keep up. So a blocked log never blocks a call.
void StartLogging(LogLevel level, LogFormat format);

// Waits for the queued lines to be written, and says whether they were in time. If not, the thread
// is stuck with the lock of stderr, and the process can leave only by std::_Exit.
[[nodiscard]] bool StopLogging(std::chrono::steady_clock::duration patience);

bool IsLogged(LogLevel level);

// `message` and the fields' names are the server's own words. Values may hold anything.
void Log(LogLevel level, std::string_view message, const std::vector<LogField>& fields = {});

// For lines that callers can cause. Beyond a hundred a second, they are only counted.
void LogSparingly(LogLevel level, std::string_view message, std::vector<LogField> fields);

// One line, without its time. Whatever a value holds, it stays inside that value.
std::string FormatLine(LogFormat format, LogLevel level, std::string_view message,
                       const std::vector<LogField>& fields);

}  // namespace tilewire::server
