#include "fusion/winograd.h"

#include "fusion/copies.h"
#include "fusion/winograd_kernels.h"
#include "kernel/staging.h"
#include "support/arithmetic.h"

namespace gradine::internal {
namespace {

/// The cheapest transform, by cycles on one core; none if the plain sum is nearly as fast.
std::optional<ToomCook> choose_transform(const Convolution& convolution, const Target& target) {
  const int64_t taps = convolution.taps[0].extent();
  const int64_t lanes = vector_lanes(convolution.kernel, target);
  if (convolution.image.dtype() != DType::kFloat32 || taps != convolution.taps[1].extent() || taps < 3)
    return std::nullopt;
  const auto channels = static_cast<double>(convolution.channel.extent());
  const auto channel_vectors = static_cast<double>(ceil_divide(convolution.channel.extent(), lanes));
  const auto output_vectors = static_cast<double>(ceil_divide(convolution.output.extent(), lanes));
  const auto product_cycles = [&](int64_t tiles, int64_t points) {
    constexpr double kCyclesToFetch = 0.3;  // each weight, from memory
    return static_cast<double>(points) * channels * output_vectors *
           (static_cast<double>(tiles) / 2 + kCyclesToFetch * static_cast<double>(lanes));
  };
  std::optional<ToomCook> best;

  double least =
      0.8 * product_cycles(count_tiles(convolution, 1), taps * taps) - static_cast<double>(target.least_gain_cycles);
  for (const int size : {4, 6, 8}) {
    // The largest transform is the least precise, and is left to the filters that have no other.
    if (size <= taps || (size == 8 && taps < 5)) continue;
    const ToomCook transform(size, static_cast<int>(taps));
    const int64_t tiles = count_tiles(convolution, transform.outputs());
    const int64_t points = int64_t{size} * size;
    const auto transform_cycles = static_cast<double>((4 + size) * tiles * points) * (channel_vectors + output_vectors);
    double total = (convolution.gives_filter() ? 1.3 : 1.1) * product_cycles(tiles, points) + transform_cycles;
    if (convolution.gives_filter() || !is_steady_value(convolution.other))
      total += channels * output_vectors * static_cast<double>(taps * taps * lanes + 12 * points);
    if (total < least) best = transform;
    least = std::min(least, total);
  }
  return best;
}

bool rewrite(const Kernel& kernel, const Copies& copies, FusedGraph& graph, const Target& target) {
  for (Convolution& convolution : find_convolutions(kernel)) {
    const std::optional<ToomCook> transform = choose_transform(convolution, target);
    if (!transform) continue;
    convolution.image = copies.bypass(convolution.image);
    add_winograd_kernels(convolution, *transform, graph, target);
    return true;
  }
  return false;
}

}  // namespace

void use_winograd(FusedGraph& graph, const Target& target) {
  const Copies copies(graph);
  for (FusedKernel& fused : std::exchange(graph.kernels, {})) {
    if (is_hoisted(fused) || !rewrite(fused.pipeline.stages[0], copies, graph, target))
      graph.kernels.push_back(std::move(fused));
  }
}

}  // namespace gradine::internal
