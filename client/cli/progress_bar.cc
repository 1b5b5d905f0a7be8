// Draws the progress bar, at most ten times a second.
#include "tilewire/cli/progress_bar.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"

namespace tilewire::cli {
namespace {

constexpr int64_t kWidth = 30;
constexpr std::chrono::milliseconds kRedrawInterval(100);

double Mebibytes(int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

}  // namespace

void ProgressBar::Update(const Progress& progress) {
  const Clock::time_point now = Clock::now();
  const Progress last = std::exchange(last_, progress);
  if (last.bytes == last.total_bytes || progress.bytes <= last.bytes ||
      progress.sending != last.sending) {
    Finish();
    started_ = now;
    next_draw_ = now + delay_;
  }
  const bool complete = progress.bytes == progress.total_bytes;
  if (progress.total_bytes == 0 || (now < next_draw_ && !(complete && line_open_))) return;

  const std::string filled(progress.bytes * kWidth / progress.total_bytes, '#');
  absl::FPrintF(stderr, "\r%-9s [%-*s] %3d%%  %.0f of %.0f MiB  %.1f s",
                progress.sending ? "sending" : "receiving", kWidth, filled,
                progress.bytes * 100 / progress.total_bytes, Mebibytes(progress.bytes),
                Mebibytes(progress.total_bytes),
                std::chrono::duration<double>(now - started_).count());
  line_open_ = true;
  next_draw_ = now + kRedrawInterval;
  if (complete) Finish();
}

void ProgressBar::Finish() {
  if (std::exchange(line_open_, false)) absl::FPrintF(stderr, "\n");
}

WorkTimer::WorkTimer(std::string label, std::optional<std::chrono::duration<double>> expected)
    : thread_([label = std::move(label), expected](const std::stop_token& stop) {
        const auto start = std::chrono::steady_clock::now();
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any never;
        bool has_drawn = false;
        for (auto wait = 3 * kRedrawInterval;
             !never.wait_for(lock, stop, wait, [&] { return stop.stop_requested(); });
             wait = kRedrawInterval) {
          const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
          std::string bar;
          if (expected)
            bar = absl::StrFormat(
                " [%-*s]", kWidth,
                std::string(static_cast<size_t>(std::min(taken / *expected, 1.0) * kWidth), '#'));
          absl::FPrintF(stderr, "\r%s%s  %.1f s", label, bar, taken.count());
          has_drawn = true;
        }
        if (has_drawn) absl::FPrintF(stderr, "\n");
      }) {}

}  // namespace tilewire::cli
