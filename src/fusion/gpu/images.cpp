#include "fusion/gpu/images.h"

#include <algorithm>
#include <numeric>

#include "fusion/copies.h"
#include "kernel/contraction.h"
#include "support/arithmetic.h"
#include "symbolic/index.h"
#include "symbolic/simplify.h"

namespace gradine::internal {
namespace {

constexpr int64_t kChannels = 4;

/// One axis of the tensor that a load reads.
struct Coordinate {
  Node position;  // in [0, size) where the load's mask holds
  int64_t size;
  int64_t stride;
  bool is_masked = false;
};

/// The axes that `mask` bounds, which are taken out of `rest`.
std::vector<Coordinate> masked_coordinates(const Node& mask, Sum& rest) {
  std::vector<Coordinate> found;
  const Nodes conditions = conjuncts(mask);
  for (const Node& condition : conditions) {
    if (!condition.is(Op::kLess) || !is_index(condition[0]) || condition[0].is(Op::kConst)) continue;
    const Sum::Term first = Sum(condition[0]).terms[0];
    const int64_t stride = rest.coefficient(first.atom) / first.coefficient;
    if (stride == 0) continue;
    const Node position = condition[0] * (stride > 0 ? 1 : -1);
    Bounds range = position.bounds();
    for (const Node& other : conditions) {
      if (!other.is(Op::kLess) || !other[1].is(Op::kConst)) continue;
      if (other[0] == position) range.max = other[1].bounds().min - 1;
      if (other[0] == position * -1) range.min = 1 - other[1].bounds().min;
    }
    rest.add(found.emplace_back(Coordinate{position + -range.min, range.max - range.min + 1, std::abs(stride), true})
                 .position,
             -std::abs(stride));
  }
  return found;
}

/// Terms that overlap, as a window's position and its tap do, are one axis. They are taken out of `rest`.
void add_plain_coordinates(Sum& rest, std::vector<Coordinate>& found) {
  std::vector<Sum::Term> terms = rest.terms;
  std::ranges::stable_sort(terms, {}, [](const Sum::Term& term) { return std::abs(term.coefficient); });
  for (auto next = terms.begin(); next != terms.end();) {
    Node offset = integer(0);
    int64_t stride = 0;
    do {
      offset = offset + next->atom * next->coefficient;
      stride = std::gcd(stride, next->coefficient);
    } while (++next != terms.end() && offset.bounds().max - offset.bounds().min >= std::abs(next->coefficient));
    const Node position = offset / stride + -(offset.bounds().min / stride);
    found.push_back({position, extent_of(position), stride});
    rest.add(position, -stride);
  }
}

class ImageMaker {
 public:
  ImageMaker(FusedGraph& graph, int64_t side) : graph_(graph), side_(side) {}

  /// The same value from an image, which a new kernel fills; no node if it does not suit one.
  Node from_image(const Node& read, const Kernel& kernel) {
    const bool is_computed = !find_all(read[1], Op::kLoad).empty() || !find_all(read, Op::kArgument).empty();
    if (read.dtype() != DType::kFloat32 || is_computed) return {};
    Sum rest(read[1]);
    std::vector<Coordinate> coordinates = masked_coordinates(read[2], rest);
    add_plain_coordinates(rest, coordinates);
    if (!arrange(coordinates, kernel)) return {};

    Kernel fill;
    Node source = integer(rest.constant);
    Node place = integer(0);
    Node index = integer(0);
    Node exists = boolean(true);
    for (const Coordinate& each : coordinates) {
      const int64_t room = &each == &coordinates.back() ? round_up(each.size, kChannels) : each.size;
      const Node counter = fill.add_axis(integer(room), Role::kParallel);
      source = source + counter * each.stride;
      place = place * room + counter;
      index = index * room + each.position;
      exists = both(exists, less(counter, integer(each.size)));
    }
    const int64_t size = extent_of(place);
    const Node pixels = graph_.new_buffer(read.dtype(), size, is_steady(read[0]));
    exists = both(exists, inside(source, integer(elements(read[0]))));
    fill.stores = {store(pixels, place, load(read[0], source, exists, constant(0, read.dtype())))};
    graph_.kernels.push_back({without_unit_axes(fill)});
    return load(buffer(pixels.as<Storage>(), read.dtype(), {height_, size / height_}), index, read[2], read[3]);
  }

 private:
  /// Orders them as the image has them: those of the rows, then those of the columns, and last the channels.
  bool arrange(std::vector<Coordinate>& coordinates, const Kernel& kernel) {
    const bool has_windows =
        std::ranges::any_of(coordinates, [](const Coordinate& each) { return each.position.is(Op::kLinear); });
    const auto unfitness = [&](const Coordinate& each) {
      const auto axis = std::ranges::find(kernel.axes, each.position, &Axis::counter);
      const bool is_summed = axis != kernel.axes.end() && axis->role == Role::kReduce;
      return std::tuple(each.is_masked, axis == kernel.axes.end(), has_windows && !is_summed, each.size < kChannels,
                        each.stride);
    };
    if (coordinates.empty()) return false;
    const auto best = std::ranges::min_element(coordinates, {}, unfitness);
    const Coordinate channels = std::move(*best);
    coordinates.erase(best);
    std::ranges::stable_sort(coordinates, std::greater(),
                             [](const Coordinate& each) { return std::pair(each.is_masked, each.stride); });

    std::vector<Coordinate> rows;
    std::vector<Coordinate> columns;
    int64_t width = ceil_divide(channels.size, kChannels);
    height_ = 1;
    for (const Coordinate& each : coordinates) {
      const bool in_rows = height_ * each.size <= side_ && (rows.empty() || !each.is_masked);
      (in_rows ? rows : columns).push_back(each);
      (in_rows ? height_ : width) *= each.size;
    }
    coordinates = rows;
    coordinates.insert(coordinates.end(), columns.begin(), columns.end());
    coordinates.push_back(channels);
    return width <= side_;
  }

  FusedGraph& graph_;
  int64_t side_;
  int64_t height_ = 1;
};

}  // namespace

void use_images(FusedGraph& graph, int64_t side) {
  const Copies copies(graph);
  ImageMaker maker(graph, side);
  for (FusedKernel& fused : std::exchange(graph.kernels, {})) {
    Kernel& kernel = fused.pipeline.stages[0];
    if (const std::optional<Contraction> contraction = find_contraction(kernel)) {
      Replacements reads;
      for (const Node& factor : contraction->factors) {
        const Node image = factor.is(Op::kLoad) ? maker.from_image(copies.bypass(factor), kernel) : Node();
        if (image) reads.emplace_back(factor, image);
      }
      kernel.reductions[0].value = substitute(kernel.reductions[0].value, reads);
    }
    graph.kernels.push_back(std::move(fused));
  }
}

}  // namespace gradine::internal
