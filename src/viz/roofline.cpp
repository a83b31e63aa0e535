#include "viz/roofline.h"

#include <algorithm>
#include <cstdint>
#include <functional>

#include "gradine/context.h"
#include "gradine/device.h"
#include "gradine/error.h"
#include "gradine/tensor.h"
#include "support/timing.h"

namespace gradine::internal::viz {
namespace {

/// The first turn compiles, and touches fresh pages.
double best_seconds(const std::function<Tensor()>& work) {
  constexpr int kTurns = 5;
  const auto finished = [&] {
    work().realize();
    synchronize();
  };
  double best = seconds_taken(finished);
  for (int turn = 1; turn < kTurns; ++turn) best = std::min(best, seconds_taken(finished));
  return best;
}

Tensor stored_ones(const Shape& shape) { return Tensor::ones(shape, DType::kFloat32).contiguous().realize(); }

double measure_gflops() {
  constexpr double kLongEnough = 0.004;
  constexpr int64_t kLargestSide = 4096;
  double best = 0;
  for (int64_t side = 512; side <= kLargestSide; side *= 2) {
    const Tensor left = stored_ones({side, side});
    const Tensor right = stored_ones({side, side});
    const double seconds = best_seconds([&] { return left.matmul(right); });
    best = std::max(best, static_cast<double>(2 * side * side * side) / seconds / 1e9);
    if (seconds > kLongEnough) break;
  }
  return best;
}

double measure_gbps(int64_t bytes) {
  const Tensor data = stored_ones({bytes / itemsize(DType::kFloat32)});
  return static_cast<double>(2 * bytes) / best_seconds([&] { return data.assign(data + 1); }) / 1e9;
}

}  // namespace

std::optional<Roofline> measure_roofline(const Device& device, int threads) {
  const Target target = device.target();
  const bool is_processor = device.queue() == nullptr && !target.groups && target.vector_bytes != 0;
  if (!is_processor && !device.is_real_gpu()) return std::nullopt;
  try {
    const Context context({{"DEV", device.name()}, {"THREADS", is_processor ? threads : 0}});
    return Roofline{measure_gflops(), measure_gbps(is_processor ? 128 << 20 : 512 << 20)};
  } catch (const Error&) {  // such as for want of memory
    return std::nullopt;
  }
}

}  // namespace gradine::internal::viz
