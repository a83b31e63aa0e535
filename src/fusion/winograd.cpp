#include "fusion/winograd.h"

#include <algorithm>

#include "fusion/convolution.h"
#include "fusion/copies.h"
#include "fusion/link.h"
#include "fusion/toom_cook.h"
#include "kernel/access.h"
#include "kernel/staging.h"
#include "support/arithmetic.h"
#include "symbolic/index.h"
#include "symbolic/simplify.h"

namespace gradine::internal {
namespace {

/// Floats between the rows of a transformed tensor, which keep them off each other's cache sets.
constexpr int64_t kGap = 16;

int64_t count_tiles(const Convolution& convolution, int64_t side) {
  int64_t tiles = 1;
  for (const Axis& axis : convolution.batch) tiles *= axis.extent();
  for (const Axis& axis : convolution.places) tiles *= ceil_divide(axis.extent(), side);
  return tiles;
}

/// The cheapest transform, by cycles on one core; none if the plain sum is nearly as fast.
std::optional<ToomCook> choose_transform(const Convolution& convolution, const Target& target) {
  const int64_t taps = convolution.taps[0].extent();
  const int64_t lanes = vector_lanes(convolution.kernel, target);
  if (convolution.image.dtype() != DType::kFloat32 || taps != convolution.taps[1].extent() || taps < 3)
    return std::nullopt;
  const auto channels = static_cast<double>(convolution.channel.extent());
  const auto channel_vectors = static_cast<double>(ceil_divide(convolution.channel.extent(), lanes));
  const auto output_vectors = static_cast<double>(ceil_divide(convolution.output.extent(), lanes));
  const auto cycles = [&](int64_t tiles, int64_t points) {
    constexpr double kCyclesToFetch = 0.3;  // for each weight, from memory
    return static_cast<double>(points) * channels * output_vectors *
           (static_cast<double>(tiles) / 2 + kCyclesToFetch * static_cast<double>(lanes));
  };
  std::optional<ToomCook> best;
  double least = 0.8 * cycles(count_tiles(convolution, 1), taps * taps);
  for (const int size : {4, 6}) {
    if (size <= taps) continue;
    const ToomCook transform(size, static_cast<int>(taps));
    const int64_t tiles = count_tiles(convolution, transform.outputs());
    const int64_t points = int64_t{size} * size;
    double total =
        1.1 * cycles(tiles, points) + 6 * static_cast<double>(tiles * points) * (channel_vectors + output_vectors);
    if (!is_steady_value(convolution.filter))
      total += channels * output_vectors * static_cast<double>(taps * taps * lanes + 12 * points);
    if (total < least) best = transform;
    least = std::min(least, total);
  }
  return best;
}

class Rewriter {
 public:
  Rewriter(Convolution convolution, const ToomCook& transform, FusedGraph& graph, const Target& target)
      : convolution_(std::move(convolution)),
        transform_(transform),
        graph_(graph),
        target_(target),
        side_(transform.outputs()),
        points_(int64_t{transform.size()} * transform.size()),
        tiles_(count_tiles(convolution_, side_)),
        channels_(convolution_.channel.extent()),
        outputs_(convolution_.output.extent()),
        panel_(choose_panel()),
        filters_(graph.new_buffer(DType::kFloat32, points_ * (channels_ * outputs_ + kGap),
                                  is_steady_value(convolution_.filter))),
        images_(graph.new_buffer(DType::kFloat32, tiles_ * (points_ * channels_ + kGap))),
        products_(graph.new_buffer(DType::kFloat32, tiles_ * (points_ * outputs_ + kGap))),
        results_(graph.new_buffer(DType::kFloat32, tiles_ * side_ * side_ * outputs_)) {}

  void run() {
    graph_.kernels.push_back({without_unit_axes(transform_filters())});
    const auto is_scattered = [&](const Node& read) { return distance(read, convolution_.channel) > 1; };
    if (std::ranges::any_of(find_all(convolution_.image, Op::kLoad), is_scattered)) copy_channels_last();
    // Threads share out whichever is larger, tiles or filters. Tiles can then stay in cache from end to end.
    if (tiles_ * (channels_ + outputs_) > channels_ * outputs_ && tiles_ >= int64_t{12} * target_.threads) {
      add_pipeline({transform_images(), multiply(), transform_products(), finish()}, {images_, products_, results_});
      return;
    }
    graph_.kernels.push_back({without_unit_axes(transform_images())});
    graph_.kernels.push_back({without_unit_axes(multiply())});
    add_pipeline({transform_products(), finish()}, {results_});
  }

 private:
  struct Tile {
    Nodes batch;
    std::array<Node, 2> corner;
  };

  /// The outputs that one register tile covers lie together in the transformed filters.
  int64_t choose_panel() const {
    const int64_t lanes = vector_lanes(convolution_.kernel, target_);
    for (int64_t vectors = target_.vector_registers / 8; vectors > 1; --vectors) {
      if (outputs_ % (vectors * lanes) == 0) return vectors * lanes;
    }
    return outputs_;
  }

  Tile locate(Node number) const {
    const auto next_digit = [&](int64_t extent) { return std::exchange(number, number / extent) % extent; };
    Tile tile{Nodes(convolution_.batch.size()), {}};
    for (const size_t i : {1, 0})
      tile.corner[i] = next_digit(ceil_divide(convolution_.places[i].extent(), side_)) * side_;
    for (size_t i = tile.batch.size(); i-- > 0;) tile.batch[i] = next_digit(convolution_.batch[i].extent());
    return tile;
  }

  int64_t image_extent(size_t direction) const {
    return convolution_.places[direction].extent() + transform_.taps() - 1;
  }

  Node filter_index(const Node& point, const Node& panel, const Node& channel, const Node& within) const {
    return point * (channels_ * outputs_ + kGap) + (panel * channels_ + channel) * panel_ + within;
  }
  Node tile_index(const Node& tile, const Node& point, const Node& lane, int64_t width) const {
    return tile * (points_ * width + kGap) + point * width + lane;
  }

  static Node parallel(Kernel& kernel, int64_t extent) {
    return simplify_root(kernel.add_axis(integer(extent), Role::kParallel));
  }

  void copy_channels_last() {
    Kernel kernel;
    Nodes batch;
    Node from = integer(0);
    Node to = integer(0);
    for (const Axis& axis : convolution_.batch) {
      to = to * axis.extent() + batch.emplace_back(parallel(kernel, axis.extent()));
      from = from * axis.extent() + axis.counter;
    }
    std::array<Node, 2> place;
    for (const size_t i : {0, 1}) {
      const Axis& tap = convolution_.taps[i];
      place[i] = parallel(kernel, image_extent(i));
      to = to * image_extent(i) + place[i];
      from = from * image_extent(i) + convolution_.places[i].counter +
             (convolution_.flipped[i] ? integer(tap.extent() - 1) - tap.counter : tap.counter);
    }
    const Node channel = parallel(kernel, channels_);
    const Node copy = graph_.new_buffer(DType::kFloat32, kernel.points(Role::kParallel));
    kernel.stores = {store(copy, to * channels_ + channel, convolution_.image_at(batch, place, channel))};
    graph_.kernels.push_back({without_unit_axes(kernel)});
    convolution_.image = load(copy, from * channels_ + convolution_.channel.counter);
  }

  Kernel transform_filters() const {
    Kernel kernel;
    const Node panel = parallel(kernel, outputs_ / panel_);
    const Node channel = parallel(kernel, channels_);
    const Node within = parallel(kernel, panel_);
    Nodes square;
    for (int y = 0; y < transform_.taps(); ++y) {
      for (int x = 0; x < transform_.taps(); ++x)
        square.push_back(convolution_.filter_at({y, x}, channel, panel * panel_ + within));
    }
    for (const Node& value : transform_.filter(square))
      kernel.stores.push_back(
          store(filters_, filter_index(integer(std::ssize(kernel.stores)), panel, channel, within), value));
    return kernel;
  }

  Kernel transform_images() const {
    Kernel kernel;
    const Node tile = parallel(kernel, tiles_);
    const Node channel = parallel(kernel, channels_);
    const auto [batch, corner] = locate(tile);
    // A tile that hangs over the edge repeats it. That changes only outputs that are dropped.
    const auto place = [&, &corner = corner](size_t i, int offset) {
      return minimum(corner[i] + offset, integer(image_extent(i) - 1));
    };
    Nodes square;
    for (int y = 0; y < transform_.size(); ++y) {
      for (int x = 0; x < transform_.size(); ++x)
        square.push_back(convolution_.image_at(batch, {place(0, y), place(1, x)}, channel));
    }
    for (const Node& value : transform_.image(square))
      kernel.stores.push_back(
          store(images_, tile_index(tile, integer(std::ssize(kernel.stores)), channel, channels_), value));
    return kernel;
  }

  Kernel multiply() const {
    Kernel kernel;
    const Node tile = parallel(kernel, tiles_);
    const Node point = parallel(kernel, points_);
    const Node panel = parallel(kernel, outputs_ / panel_);
    const Node within = parallel(kernel, panel_);
    const Node channel = kernel.add_axis(integer(channels_), Role::kReduce);
    const Node term = elementwise(Op::kMul, {load(images_, tile_index(tile, point, channel, channels_)),
                                             load(filters_, filter_index(point, panel, channel, within))});
    kernel.reductions = {{Op::kAdd, term}};
    kernel.stores = {
        store(products_, tile_index(tile, point, panel * panel_ + within, outputs_), accumulator(0, DType::kFloat32))};
    return kernel;
  }

  Kernel transform_products() const {
    Kernel kernel;
    const Node tile = parallel(kernel, tiles_);
    const Node output = parallel(kernel, outputs_);
    Nodes square;
    for (int64_t point = 0; point < points_; ++point)
      square.push_back(load(products_, tile_index(tile, integer(point), output, outputs_)));
    for (const Node& value : transform_.result(square))
      kernel.stores.push_back(
          store(results_, (tile * side_ * side_ + std::ssize(kernel.stores)) * outputs_ + output, value));
    return kernel;
  }

  /// What the convolution's kernel did with its sums.
  Kernel finish() const {
    Kernel kernel;
    const Node tile = parallel(kernel, tiles_);
    const std::array within{parallel(kernel, side_), parallel(kernel, side_)};
    const Node output = parallel(kernel, outputs_);
    const auto [batch, corner] = locate(tile);
    Replacements at{{convolution_.output.counter, output}};
    for (size_t i = 0; i < batch.size(); ++i) at.emplace_back(convolution_.batch[i].counter, batch[i]);
    Node exists = boolean(true);
    for (const size_t i : {0, 1}) {
      const Axis& place = convolution_.places[i];
      exists = both(exists, less(at.emplace_back(place.counter, corner[i] + within[i]).second, place.size));
    }
    const Node sum = load(results_, ((tile * side_ + within[0]) * side_ + within[1]) * outputs_ + output);
    for (const Node& write : convolution_.kernel.stores)
      kernel.stores.push_back(
          substitute(with_mask(substitute(write, at), exists), {{accumulator(0, DType::kFloat32), sum}}));
    return kernel;
  }

  void add_pipeline(const std::vector<Kernel>& kernels, const NodeSet& internal) {
    std::vector<RowKernel> stages;
    stages.reserve(kernels.size());
    for (const Kernel& kernel : kernels)
      stages.push_back({without_unit_axes(kernel), tiles_ > 1 ? std::vector{0} : std::vector<int>{}});
    graph_.kernels.push_back({link(stages, internal)});
  }

  Convolution convolution_;
  const ToomCook& transform_;
  FusedGraph& graph_;
  const Target& target_;
  int64_t side_;    // of a tile of results
  int64_t points_;  // of a transformed tile
  int64_t tiles_;
  int64_t channels_;
  int64_t outputs_;
  int64_t panel_;
  Node filters_;
  Node images_;
  Node products_;
  Node results_;
};

}  // namespace

void use_winograd(FusedGraph& graph, const Target& target) {
  const Copies copies(graph);
  for (FusedKernel& fused : std::exchange(graph.kernels, {})) {
    auto convolution = is_hoisted(fused) ? std::nullopt : find_convolution(fused.pipeline.stages[0]);
    const auto transform = convolution ? choose_transform(*convolution, target) : std::nullopt;
    if (!convolution || !transform) {
      graph.kernels.push_back(std::move(fused));
      continue;
    }
    convolution->image = copies.bypass(convolution->image);
    Rewriter(std::move(*convolution), *transform, graph, target).run();
  }
}

}  // namespace gradine::internal
