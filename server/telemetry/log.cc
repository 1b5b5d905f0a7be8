// Escapes values, and hands the lines to spdlog.
#include "tilewire/server/telemetry/log.h"

#include <spdlog/async_logger.h>
#include <spdlog/details/thread_pool.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <future>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "tilewire/engine/tensor/overloaded.h"
#include "tilewire/server/base/clock.h"

namespace tilewire::server {
namespace {

constexpr size_t kQueuedLines = 1024;
constexpr int kSparingLinesPerSecond = 100;
constexpr std::array kLevelNames = {"debug", "info", "warning", "error"};

struct State {
  std::atomic<LogLevel> level = LogLevel::kError;
  std::mutex mutex;
  LogFormat format = LogFormat::kText;
  std::shared_ptr<spdlog::details::thread_pool> writer;
  std::shared_ptr<spdlog::logger> logger;
  Clock::time_point second_began;
  int lines_this_second = 0;
  int64_t suppressed = 0;
};

// Never destroyed, since gRPC's threads may log until the process is gone.
State& TheState() {
  static auto* const state = new State;
  return *state;
}

// The length of the UTF-8 sequence that starts the text, and its code point. Anything malformed is
// one byte of U+FFFD.
std::pair<size_t, uint32_t> DecodeUtf8(std::string_view text) {
  constexpr std::pair<size_t, uint32_t> kMalformed = {1, 0xFFFD};
  const auto lead = static_cast<uint8_t>(text.front());
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length == 0) return {1, lead};
  if (length == 1 || length > 4 || length > text.size()) return kMalformed;
  uint32_t point = lead & (0x7FU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) return kMalformed;
    point = point << 6 | (next & 0x3FU);
  }
  const bool is_surrogate = point >= 0xD800 && point <= 0xDFFF;
  return point > 0x10FFFF || is_surrogate ? kMalformed : std::pair(length, point);
}

// A JSON string in plain ASCII, so that neither a terminal nor a parser finds anything to act on.
std::string Quote(std::string_view text) {
  std::string quoted = "\"";
  while (!text.empty()) {
    const auto [length, point] = DecodeUtf8(text);
    text.remove_prefix(length);
    if (point == '"' || point == '\\') quoted += '\\';
    if (point >= ' ' && point <= '~') {
      quoted += static_cast<char>(point);
    } else if (point <= 0xFFFF) {
      absl::StrAppendFormat(&quoted, "\\u%04x", point);
    } else {
      absl::StrAppendFormat(&quoted, "\\u%04x\\u%04x", 0xD7C0 + (point >> 10),
                            0xDC00 + (point & 0x3FF));
    }
  }
  return quoted + '"';
}

bool IsPlainWord(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) {
    return absl::ascii_isgraph(static_cast<unsigned char>(c)) && c != '"' && c != '\\' && c != '=';
  });
}

std::string FormatValue(LogFormat format, const LogField& field) {
  return std::visit(Overloaded{
                        [&](const std::string& text) {
                          return format == LogFormat::kText && IsPlainWord(text) ? text
                                                                                 : Quote(text);
                        },
                        [](auto number) { return absl::StrCat(number); },
                    },
                    field.value);
}

}  // namespace

void StartLogging(LogLevel level, LogFormat format) {
  State& state = TheState();
  const std::lock_guard lock(state.mutex);
  state.level = level;
  state.format = format;
  state.writer = std::make_shared<spdlog::details::thread_pool>(kQueuedLines, 1);
  state.logger = std::make_shared<spdlog::async_logger>(
      "tilewire", std::make_shared<spdlog::sinks::stderr_sink_st>(), state.writer,
      spdlog::async_overflow_policy::overrun_oldest);
  state.logger->set_pattern(
      format == LogFormat::kJson ? R"({"time":"%Y-%m-%dT%T.%fZ",%v})" : "%Y-%m-%dT%T.%fZ %v",
      spdlog::pattern_time_type::utc);
}

bool StopLogging(Clock::duration patience) {
  State& state = TheState();
  std::unique_lock lock(state.mutex);
  state.logger = nullptr;
  // Destroying the writer waits for it to write all that is queued.
  std::packaged_task<void()> flush(
      [writer = std::move(state.writer)]() mutable { writer.reset(); });
  lock.unlock();
  const std::future<void> flushed = flush.get_future();
  std::thread(std::move(flush)).detach();
  return flushed.wait_for(patience) == std::future_status::ready;
}

bool IsLogged(LogLevel level) { return level >= TheState().level.load(std::memory_order_relaxed); }

void Log(LogLevel level, std::string_view message, const std::vector<LogField>& fields) {
  if (!IsLogged(level)) return;
  State& state = TheState();
  const std::lock_guard lock(state.mutex);
  if (state.logger == nullptr) return;
  const std::string line = FormatLine(state.format, level, message, fields);
  state.logger->log(spdlog::source_loc(), spdlog::level::info, spdlog::string_view_t(line));
}

void LogSparingly(LogLevel level, std::string_view message, std::vector<LogField> fields) {
  if (!IsLogged(level)) return;
  if (!IsLogged(LogLevel::kDebug)) {
    State& state = TheState();
    const std::lock_guard lock(state.mutex);
    if (const Clock::time_point now = Clock::now(); Seconds(now - state.second_began) >= 1) {
      state.second_began = now;
      state.lines_this_second = 0;
    }
    if (state.lines_this_second == kSparingLinesPerSecond) {
      ++state.suppressed;
      return;
    }
    ++state.lines_this_second;
    if (state.suppressed > 0) fields.push_back({"suppressed", std::exchange(state.suppressed, 0)});
  }
  Log(level, message, fields);
}

std::string FormatLine(LogFormat format, LogLevel level, std::string_view message,
                       const std::vector<LogField>& fields) {
  const char* level_name = kLevelNames.at(static_cast<size_t>(level));
  const bool json = format == LogFormat::kJson;
  std::string line =
      json ? absl::StrCat(R"("level":")", level_name, R"(","message":)", Quote(message))
           : absl::StrCat(level_name, " ", std::string(message));
  for (const LogField& field : fields) {
    absl::StrAppend(&line, json ? ",\"" : " ", field.name, json ? "\":" : "=",
                    FormatValue(format, field));
  }
  return line;
}

}  // namespace tilewire::server
