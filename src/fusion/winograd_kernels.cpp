#include "fusion/winograd_kernels.h"

#include <algorithm>

#include "fusion/epilogues.h"
#include "fusion/link.h"
#include "kernel/access.h"
#include "kernel/staging.h"
#include "support/arithmetic.h"
#include "symbolic/index.h"
#include "symbolic/simplify.h"

namespace gradine::internal {
namespace {

constexpr DType kFloat = DType::kFloat32;
/// Floats between the rows of a transformed tensor, which keep them off each other's cache sets.
constexpr int64_t kGap = 16;

Node parallel(Kernel& kernel, int64_t extent) {
  return simplify_root(kernel.add_axis(integer(extent), Role::kParallel));
}

template <class Element>
Nodes square_of(int side, const Element& element) {
  Nodes square;
  for (int i = 0; i < side * side; ++i) square.push_back(element(i / side, i % side));
  return square;
}

template <class Index>
void store_all(Kernel& kernel, const Node& buffer, const Nodes& values, const Index& index) {
  for (int64_t i = 0; i < std::ssize(values); ++i) kernel.stores.push_back(store(buffer, index(integer(i)), values[i]));
}

/// A transformed tensor: for each tile and each of its points, `width` channels.
struct Transformed {
  Node buffer;
  int64_t points;
  int64_t width;

  Node index(const Node& tile, const Node& point, const Node& channel) const {
    return tile * (points * width + kGap) + point * width + channel;
  }
  Node at(const Node& tile, const Node& point, const Node& channel) const {
    return load(buffer, index(tile, point, channel));
  }
};

/// What a convolution and its filter's gradient share.
class Rewriter {
 protected:
  struct Tile {
    Nodes batch;
    std::array<Node, 2> corner;
  };

  Rewriter(Convolution convolution, const ToomCook& transform, FusedGraph& graph, const Target& target)
      : convolution_(std::move(convolution)),
        transform_(transform),
        graph_(graph),
        target_(target),
        side_(transform.outputs()),
        points_(int64_t{transform.size()} * transform.size()),
        tiles_(count_tiles(convolution_, side_)),
        channels_(convolution_.channel.extent()),
        outputs_(convolution_.output.extent()) {
    const auto is_scattered = [&](const Node& read) { return distance(read, convolution_.channel) > 1; };
    if (std::ranges::any_of(find_all(convolution_.image, Op::kLoad), is_scattered)) copy_channels_last();
  }

  Transformed new_transformed(int64_t tiles, int64_t width) {
    return {graph_.new_buffer(kFloat, tiles * (points_ * width + kGap)), points_, width};
  }

  Tile locate(Node number) const {
    const auto next_digit = [&](int64_t extent) { return std::exchange(number, number / extent) % extent; };
    Tile tile{Nodes(convolution_.batch.size()), {}};
    for (const size_t i : {1, 0})
      tile.corner[i] = next_digit(ceil_divide(convolution_.places[i].extent(), side_)) * side_;
    for (size_t i = tile.batch.size(); i-- > 0;) tile.batch[i] = next_digit(convolution_.batch[i].extent());
    return tile;
  }

  /// `kernel` has the axes that `number` counts tiles with.
  Kernel transform_images(Kernel kernel, const Node& number, const Transformed& into) const {
    const Node channel = parallel(kernel, channels_);
    const Tile tile = locate(number);
    // A tile that hangs over the edge repeats it, which matters only at places that do not exist.
    const auto place = [&](size_t i, int offset) {
      return minimum(tile.corner[i] + offset, integer(image_extent(i) - 1));
    };
    const Nodes square = square_of(transform_.size(), [&](int y, int x) {
      return convolution_.image_at(tile.batch, {place(0, y), place(1, x)}, channel);
    });
    store_all(kernel, into.buffer, transform_.image(square),
              [&](const Node& point) { return into.index(number, point, channel); });
    return kernel;
  }

  void add(const Kernel& kernel) { graph_.kernels.push_back({without_unit_axes(kernel)}); }

  /// The first `shared` axes of each kernel count the rows.
  void add_pipeline(const std::vector<Kernel>& kernels, int shared, const NodeSet& internal) {
    std::vector<int> rows;
    for (const Axis& axis : std::span(kernels[0].axes).first(shared)) {
      if (axis.extent() > 1) rows.push_back(static_cast<int>(rows.size()));
    }
    std::vector<RowKernel> stages;
    stages.reserve(kernels.size());
    for (const Kernel& kernel : kernels) stages.push_back({without_unit_axes(kernel), rows});
    graph_.kernels.push_back({link(stages, internal)});
  }

  Convolution convolution_;
  const ToomCook& transform_;
  FusedGraph& graph_;
  const Target& target_;
  int side_;        // of a tile of results
  int64_t points_;  // of a transformed tile
  int64_t tiles_;
  int64_t channels_;
  int64_t outputs_;

 private:
  int64_t image_extent(size_t direction) const {
    return convolution_.places[direction].extent() + transform_.taps() - 1;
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
    const Node copy = graph_.new_buffer(kFloat, kernel.points(Role::kParallel));
    kernel.stores = {store(copy, to * channels_ + channel, convolution_.image_at(batch, place, channel))};
    add(kernel);
    convolution_.image = load(copy, from * channels_ + convolution_.channel.counter);
  }
};

/// result = transform.result(the sum over channels of transform.image(image) * transform.filter(filter))
class ResultRewriter : Rewriter {
 public:
  ResultRewriter(const Convolution& convolution, const ToomCook& transform, FusedGraph& graph, const Target& target)
      : Rewriter(convolution, transform, graph, target),
        panel_(choose_panel()),
        filters_(graph.new_buffer(kFloat, points_ * (channels_ * outputs_ + kGap), is_steady_value(convolution.other))),
        images_(new_transformed(tiles_, channels_)),
        products_(new_transformed(tiles_, outputs_)),
        results_(graph.new_buffer(kFloat, tiles_ * side_ * side_ * outputs_)) {}

  void run() {
    add(transform_filters());
    Kernel by_tile;
    const Node tile = parallel(by_tile, tiles_);
    const std::vector stages{transform_images(by_tile, tile, images_), multiply(by_tile, tile),
                             transform_products(by_tile, tile), finish(by_tile, tile)};
    // Threads share out whichever is larger, tiles or filters. Tiles can then stay in cache from end to end.
    if (tiles_ * (channels_ + outputs_) > channels_ * outputs_ && tiles_ >= int64_t{12} * target_.threads) {
      add_pipeline(stages, 1, {images_.buffer, products_.buffer, results_});
      return;
    }
    add(stages[0]);
    add(stages[1]);
    add_pipeline({stages[2], stages[3]}, 1, {results_});
  }

 private:
  /// The outputs that one register tile covers lie together in the transformed filters.
  int64_t choose_panel() const {
    const int64_t lanes = vector_lanes(convolution_.kernel, target_);
    for (int64_t vectors = target_.vector_registers / 8; vectors > 1; --vectors) {
      if (outputs_ % (vectors * lanes) == 0) return vectors * lanes;
    }
    return outputs_;
  }

  Node filter_index(const Node& point, const Node& panel, const Node& channel, const Node& within) const {
    return point * (channels_ * outputs_ + kGap) + (panel * channels_ + channel) * panel_ + within;
  }

  Kernel transform_filters() const {
    Kernel kernel;
    const Node panel = parallel(kernel, outputs_ / panel_);
    const Node channel = parallel(kernel, channels_);
    const Node within = parallel(kernel, panel_);
    const Nodes square = square_of(transform_.taps(), [&](int y, int x) {
      return convolution_.filter_at({y, x}, channel, panel * panel_ + within);
    });
    store_all(kernel, filters_, transform_.filter(square),
              [&](const Node& point) { return filter_index(point, panel, channel, within); });
    return kernel;
  }

  Kernel multiply(Kernel kernel, const Node& tile) const {
    const Node point = parallel(kernel, points_);
    const Node panel = parallel(kernel, outputs_ / panel_);
    const Node within = parallel(kernel, panel_);
    const Node channel = kernel.add_axis(integer(channels_), Role::kReduce);
    const Node filter = load(filters_, filter_index(point, panel, channel, within));
    kernel.reductions = {{Op::kAdd, elementwise(Op::kMul, {images_.at(tile, point, channel), filter})}};
    kernel.stores = {
        store(products_.buffer, products_.index(tile, point, panel * panel_ + within), accumulator(0, kFloat))};
    return kernel;
  }

  Kernel transform_products(Kernel kernel, const Node& tile) const {
    const Node output = parallel(kernel, outputs_);
    const Nodes square = square_of(transform_.size(), [&](int y, int x) {
      return products_.at(tile, integer(y * transform_.size() + x), output);
    });
    store_all(kernel, results_, transform_.result(square),
              [&](const Node& place) { return (tile * side_ * side_ + place) * outputs_ + output; });
    return kernel;
  }

  /// What the convolution's kernel did with its sums.
  Kernel finish(Kernel kernel, const Node& tile) const {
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
    at.emplace_back(accumulator(0, kFloat),
                    load(results_, ((tile * side_ + within[0]) * side_ + within[1]) * outputs_ + output));
    Transform in_tiles = substitution(at);
    for (const Node& write : convolution_.kernel.stores) kernel.stores.push_back(with_mask(in_tiles(write), exists));
    return kernel;
  }

  int64_t panel_;
  Node filters_;
  Transformed images_;
  Transformed products_;
  Node results_;
};

/// gradient = transform.filter_transposed(the sum over tiles of transform.image(image) *
/// transform.result_transposed(..))
class FilterRewriter : Rewriter {
 public:
  FilterRewriter(const Convolution& convolution, const ToomCook& transform, FusedGraph& graph, const Target& target)
      : Rewriter(convolution, transform, graph, target),
        sums_(points_ * channels_ * outputs_),
        in_cache_(sums_ * itemsize(kFloat) <= target.l2_bytes && tiles_ >= int64_t{24} * target.threads),
        parts_(in_cache_ ? target.threads : 1),
        share_(ceil_divide(tiles_, parts_)),
        images_(new_transformed(parts_ * share_, channels_)),
        gradients_(new_transformed(parts_ * share_, outputs_)),
        partial_sums_(graph.new_buffer(kFloat, parts_ * sums_)) {}

  /// If all sums fit in its cache, each thread takes its part of the tiles from end to end.
  void run() {
    Kernel by_tile;
    const Node part = parallel(by_tile, parts_);
    const Node tile = part * share_ + parallel(by_tile, share_);
    const std::vector stages{transform_images(by_tile, tile, images_), transform_gradients(by_tile, tile),
                             multiply(by_tile, part, tile)};
    if (in_cache_) {
      add_pipeline(stages, 2, {images_.buffer, gradients_.buffer});
    } else {
      for (const Kernel& stage : stages) add(stage);
    }
    finish(transform_sums(parts_ == 1 ? partial_sums_ : add_parts()));
  }

 private:
  Kernel transform_gradients(Kernel kernel, const Node& number) const {
    const Node output = parallel(kernel, outputs_);
    const Tile tile = locate(number);
    const Nodes square = square_of(side_, [&](int y, int x) {
      const std::array place{tile.corner[0] + y, tile.corner[1] + x};
      const Node exists = conjunction({less(number, integer(tiles_)), less(place[0], convolution_.places[0].size),
                                       less(place[1], convolution_.places[1].size)});
      return select(exists, with_mask(convolution_.gradient_at(tile.batch, place, output), exists),
                    constant(0, kFloat));
    });
    store_all(kernel, gradients_.buffer, transform_.result_transposed(square),
              [&](const Node& point) { return gradients_.index(number, point, output); });
    return kernel;
  }

  Kernel multiply(Kernel kernel, const Node& part, const Node& tile) const {
    kernel.axes[1].role = Role::kReduce;
    const Node point = parallel(kernel, points_);
    const Node channel = parallel(kernel, channels_);
    const Node output = parallel(kernel, outputs_);
    kernel.reductions = {
        {Op::kAdd, elementwise(Op::kMul, {images_.at(tile, point, channel), gradients_.at(tile, point, output)})}};
    kernel.stores = {
        store(partial_sums_, part * sums_ + (point * channels_ + channel) * outputs_ + output, accumulator(0, kFloat))};
    return kernel;
  }

  Node add_parts() {
    Kernel kernel;
    const Node index = parallel(kernel, sums_);
    Node sums = graph_.new_buffer(kFloat, sums_);
    kernel.reductions = {
        {Op::kAdd, load(partial_sums_, kernel.add_axis(integer(parts_), Role::kReduce) * sums_ + index)}};
    kernel.stores = {store(sums, index, accumulator(0, kFloat))};
    add(kernel);
    return sums;
  }

  Node filter_index(const Node& channel, const Node& tap, const Node& output) const {
    return (channel * transform_.taps() * transform_.taps() + tap) * outputs_ + output;
  }

  Node transform_sums(const Node& sums) {
    Kernel kernel;
    const Node channel = parallel(kernel, channels_);
    const Node output = parallel(kernel, outputs_);
    Node filters = graph_.new_buffer(kFloat, convolution_.kernel.points(Role::kParallel));
    const Nodes square = square_of(transform_.size(), [&](int y, int x) {
      return load(sums, (channel + (y * transform_.size() + x) * channels_) * outputs_ + output);
    });
    store_all(kernel, filters, transform_.filter_transposed(square),
              [&](const Node& tap) { return filter_index(channel, tap, output); });
    add(kernel);
    return filters;
  }

  /// What the convolution's kernel did with its sums.
  void finish(const Node& filters) {
    Node tap = integer(0);
    for (const size_t i : {0, 1}) {
      const Axis& axis = convolution_.taps[i];
      tap = tap * axis.extent() + (convolution_.flipped[i] ? integer(axis.extent() - 1) - axis.counter : axis.counter);
    }
    add(epilogue_of(convolution_.kernel,
                    load(filters, filter_index(convolution_.channel.counter, tap, convolution_.output.counter))));
  }

  int64_t sums_;
  bool in_cache_;
  int64_t parts_;
  int64_t share_;  // of tiles, for each part
  Transformed images_;
  Transformed gradients_;
  Node partial_sums_;
};

}  // namespace

int64_t count_tiles(const Convolution& convolution, int64_t side) {
  int64_t tiles = 1;
  for (const Axis& axis : convolution.batch) tiles *= axis.extent();
  for (const Axis& axis : convolution.places) tiles *= ceil_divide(axis.extent(), side);
  return tiles;
}

void add_winograd_kernels(const Convolution& convolution, const ToomCook& transform, FusedGraph& graph,
                          const Target& target) {
  if (convolution.gives_filter()) {
    FilterRewriter(convolution, transform, graph, target).run();
  } else {
    ResultRewriter(convolution, transform, graph, target).run();
  }
}

}  // namespace gradine::internal
