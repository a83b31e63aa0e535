#include "runtime/search.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>

#include "gradine/context.h"
#include "gradine/error.h"
#include "kernel/access.h"
#include "runtime/allowance.h"
#include "support/disk_cache.h"
#include "support/interrupt.h"

namespace gradine::internal {
namespace {

/// To be raised when the same text would run at another speed, or a search would find better.
constexpr int kSearchVersion = 1;
constexpr int kScheduleLevel = 3;

/// One search runs at a time, or each would time the others' work. It is not a mutex, because a wait must be open to
/// interrupts, and a forked child must not wait for its parent's threads.
class SearchTurn {
 public:
  SearchTurn() {
    while (depth == 0 && holder.exchange(getpid()) == getpid()) {
      check_interrupt();
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    ++depth;
  }
  ~SearchTurn() {
    if (--depth == 0) holder = 0;
  }
  SearchTurn(const SearchTurn&) = delete;
  SearchTurn& operator=(const SearchTurn&) = delete;

 private:
  static inline std::atomic<pid_t> holder = 0;
  static inline thread_local int depth = 0;  // an interrupt's handler may compute too
};

/// One line that is redrawn on a terminal, and a line for each finished search anywhere else.
class SearchProgress {
 public:
  explicit SearchProgress(std::string title) : title_(std::move(title)) {
    winsize size{};
    if (isatty(STDERR_FILENO) != 0 && settings().debug < 2)
      columns_ = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
  }
  ~SearchProgress() {
    if (columns_ > 0) std::fputs("\r\033[K", stderr);
  }
  SearchProgress(const SearchProgress&) = delete;
  SearchProgress& operator=(const SearchProgress&) = delete;

  void update(const SearchState& state) const {
    if (columns_ > 0) std::fputs(fmt::format("\r{}\033[K", line(state).substr(0, columns_ - 1)).c_str(), stderr);
  }

  void finish(const SearchState& state, const Strategy& usual) const {
    if (columns_ > 0 || state.tried == 0) return;
    std::string text = line(state) + "\n";
    if (settings().debug >= kScheduleLevel && state.best_seconds < state.default_seconds)
      text += fmt::format("  from {}\n  to   {}\n", to_text(usual), to_text(state.best));
    std::fputs(text.c_str(), stderr);
  }

 private:
  std::string line(const SearchState& state) const {
    return fmt::format("BEAM {}: {:.1f} us -> {:.1f} us ({:.2f}x), {} tried{}", title_, state.default_seconds * 1e6,
                       state.best_seconds * 1e6, state.default_seconds / state.best_seconds, state.tried,
                       state.wrong == 0 ? "" : fmt::format(", {} with other results", state.wrong));
  }

  std::string title_;
  int columns_ = 0;  // 0 without a terminal
};

std::optional<Strategy> load_strategy(const std::string& key, const Pipeline& pipeline, const Strategy& usual,
                                      const Target& target) {
  const std::optional<std::string> text = cache_load(key);
  if (!text) return std::nullopt;
  if (*text == to_text(usual)) return usual;
  try {
    Strategy strategy = parse_strategy(*text, pipeline);
    const Allowance allowance(pipeline, usual, lower_launches(pipeline, usual, target), target);
    return allowance.admits(strategy) ? std::optional(std::move(strategy)) : std::nullopt;
  } catch (const ValueError&) {
    return std::nullopt;
  }
}

/// A plan runs such a kernel only when its operands change.
bool writes_steady(const Pipeline& pipeline) {
  return std::ranges::any_of(accesses_of(pipeline.roots()),
                             [](const Node& access) { return access.is(Op::kStore) && is_steady(access[0]); });
}

}  // namespace

std::string search_settings() {
  return settings().beam == 0 ? "" : fmt::format("{},{}", settings().beam, settings().beam_seconds);
}

std::string search_key(const Pipeline& original, const Device& device, const Target& target) {
  return fmt::format("search {} {} {}\n{} {} {} {} {}\n{}\n{}", kSearchVersion, GRADINE_VERSION, search_settings(),
                     device.name(), device.hardware(), target.threads, target.l1_bytes, target.l2_bytes,
                     to_text(default_strategy(decompose(original, target), target)), to_text(original));
}

Strategy searched_strategy(const Pipeline& original, const Device& device, const Target& target,
                           std::string_view place) {
  const Pipeline pipeline = decompose(original, target);
  Strategy usual = default_strategy(pipeline, target);
  if (target.vector_bytes == 0 || writes_steady(original)) return usual;
  const SearchTurn turn;
  const std::string key = search_key(original, device, target);
  if (auto cached = load_strategy(key, pipeline, usual, target)) return std::move(*cached);

  constexpr size_t kLongestName = 48;
  const SearchProgress progress(fmt::format("{} {}", place, describe(original).substr(0, kLongestName)));
  SearchState result = search(original, device, target, {settings().beam, static_cast<double>(settings().beam_seconds)},
                              [&](const SearchState& state) { progress.update(state); });
  progress.finish(result, usual);
  if (result.default_seconds > 0) cache_store(key, to_text(result.best));
  return std::move(result.best);
}

}  // namespace gradine::internal
