#include "net/meter.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <utility>

#include "io/display.h"
#include "support/environment.h"

namespace gradine::internal {
namespace {

constexpr int64_t kLargeBytes = 10'000'000;
constexpr int64_t kBarWidth = 20;

}  // namespace

Meter::~Meter() {
  if (drawn_) std::fputc('\n', stderr);
}

void Meter::show(int64_t done, std::optional<int64_t> total) {
  const Clock::time_point now = Clock::now();
  if (!done_at_start_) done_at_start_ = done;
  if (now < next_draw_ && done != total) return;
  next_draw_ = now + std::chrono::milliseconds(100);
  if (is_switched_on("HF_HUB_DISABLE_PROGRESS_BARS")) return;

  const std::string size = total ? bytes_text(*total) : "size unknown";
  winsize terminal{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &terminal) != 0) {
    if (total.value_or(done) >= kLargeBytes && !std::exchange(announced_, true))
      std::fputs(fmt::format("Downloading {} ({})\n", title_, size).c_str(), stderr);
    return;
  }
  std::string figures = " " + bytes_text(done);
  if (total > 0) {
    const std::string bar(kBarWidth * std::min(done, *total) / *total, '#');
    figures = fmt::format(" [{:<{}}]{} of {}", bar, kBarWidth, figures, size);
  }
  const double seconds = std::chrono::duration<double>(now - started_).count();
  figures += fmt::format(
      ", {}/s", bytes_text(std::llround(static_cast<double>(std::max<int64_t>(done - *done_at_start_, 0)) / seconds)));
  // A line that wraps cannot be drawn over. The start of the title tells least, so it goes first.
  const size_t width = (terminal.ws_col > 0 ? terminal.ws_col : 80) - 1;
  const std::string line = title_ + figures;
  std::fputs(fmt::format("\r{}\x1b[K", line.substr(line.size() - std::min(line.size(), width))).c_str(), stderr);
  drawn_ = true;
}

}  // namespace gradine::internal
