#include "cli/progress.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <utility>

#include "cli/command.h"
#include "cli/ranks.h"
#include "gradine/context.h"

namespace gradine::internal {
namespace {

double seconds() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

int terminal_columns() {
  // The lines that DEBUG prints would tear a bar.
  if (isatty(STDERR_FILENO) == 0 || settings().debug >= 2) return 0;
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Progress::Progress(std::string title, int64_t total_steps, std::string unit, int64_t steps_before)
    : title_(std::move(title)),
      total_steps_(total_steps),
      unit_(std::move(unit)),
      steps_before_(steps_before),
      columns_(terminal_columns()),
      started_(seconds()),
      steps_(steps_before) {}

Progress::~Progress() {
  if (shown_) std::fputc('\n', stderr);
}

void Progress::step(int64_t items, double loss) {
  constexpr double kRedrawSeconds = 0.1;
  constexpr int64_t kPlainLines = 10;
  constexpr int64_t kSmoothedSteps = 20;

  if (!is_first_rank()) return;
  ++steps_;
  items_ += items;
  loss_ += (loss - loss_) / static_cast<double>(std::min(steps_ - steps_before_, kSmoothedSteps));
  const double now = seconds();
  const bool due = columns_ > 0 ? now - drawn_ >= kRedrawSeconds
                                : steps_ * kPlainLines / total_steps_ != (steps_ - 1) * kPlainLines / total_steps_;
  if (!due && steps_ != total_steps_) return;
  drawn_ = now;
  draw(now);
}

void Progress::erase() {
  if (std::exchange(shown_, false)) std::fputs("\r\x1b[K", stderr);
  drawn_ = 0;
}

void Progress::draw(double now) {
  constexpr int64_t kBarWidth = 20;
  const auto filled = static_cast<size_t>(kBarWidth * steps_ / total_steps_);
  const std::string total = std::to_string(total_steps_);
  const double rate = static_cast<double>(items_) / (now - started_);
  const std::string loss = device_holds_data() ? fmt::format("  loss {:.3f}", loss_) : "";
  std::string line = fmt::format("{} [{:<{}}] {:>{}}/{}{}  {:.{}f} {}/s", title_, std::string(filled, '#'), kBarWidth,
                                 steps_, total.size(), total, loss, rate, rate < 2 ? 2 : 0, unit_);
  // A line that wraps cannot be drawn over.
  line = columns_ > 0 ? "\r" + line.substr(0, columns_ - 1) + "\x1b[K" : line + "\n";
  std::fputs(line.c_str(), stderr);
  shown_ = columns_ > 0;
}

}  // namespace gradine::internal
