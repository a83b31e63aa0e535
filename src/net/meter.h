// A download's progress on stderr: a bar on a terminal, and anywhere else one line, if the file is large.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace gradine::internal {

class Meter {
 public:
  explicit Meter(std::string title) : title_(std::move(title)) {}
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;
  /// Ends the bar's line, so that whatever is printed next starts its own.
  ~Meter();

  void show(int64_t done, std::optional<int64_t> total);

 private:
  using Clock = std::chrono::steady_clock;

  std::string title_;
  bool announced_ = false;
  bool drawn_ = false;
  Clock::time_point started_ = Clock::now();
  Clock::time_point next_draw_;
  /// What an earlier run fetched does not count towards the speed.
  std::optional<int64_t> done_at_start_;
};

}  // namespace gradine::internal
