// Training progress on stderr: a bar that is redrawn on a terminal, and ten plain lines anywhere else.
#pragma once

#include <cstdint>
#include <string>

namespace gradine::internal {

class Progress {
 public:
  Progress(std::string title, int64_t total_steps);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  /// Ends the bar's line, so that whatever is printed next starts its own.
  ~Progress();

  void step(int64_t images, double loss);

 private:
  void draw(double now) const;

  std::string title_;
  int64_t total_steps_;
  int columns_;  ///< of the terminal, or 0 if there is none
  double started_;
  double drawn_ = 0;
  int64_t steps_ = 0;
  int64_t images_ = 0;
  double loss_ = 0;
};

}  // namespace gradine::internal
