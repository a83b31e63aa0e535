#include "fusion/convolution.h"

#include <algorithm>
#include <optional>

#include "kernel/access.h"
#include "kernel/contraction.h"
#include "symbolic/index.h"
#include "symbolic/simplify.h"

namespace gradine::internal {
namespace {

/// Whether `image` depends on the two only through `place + sign * tap`.
bool slides(const Node& image, const Axis& place, const Axis& tap, int64_t sign) {
  return std::ranges::all_of(topological_order(image), [&](const Node& node) {
    if (node.is(Op::kFloorDiv) && depends_on(node, tap.counter)) return false;  // the gradient of a strided one
    const auto is_either = [&](const Node& operand) { return operand == place.counter || operand == tap.counter; };
    if (std::ranges::none_of(node.operands(), is_either)) return true;
    return node.is(Op::kLinear) && Sum(node).coefficient(tap.counter) == sign * Sum(node).coefficient(place.counter);
  });
}

std::optional<Convolution> with_image(const Kernel& kernel, const Contraction& contraction, int image,
                                      bool gives_filter) {
  if (contraction.own[1 - image].size() != 1) return std::nullopt;
  Convolution found{};
  found.kernel = kernel;
  found.image = contraction.factors[image];
  found.other = contraction.factors[1 - image];
  found.output = kernel.axes[contraction.own[1 - image][0]];
  std::vector<int> of_filter = kernel.axes_with(Role::kReduce);
  std::vector<int> of_result = contraction.own[image];
  if (gives_filter) std::swap(of_filter, of_result);
  const Nodes reads = find_all(found.image, Op::kLoad);
  if (of_filter.size() != 3 || reads.empty()) return std::nullopt;
  std::ranges::stable_sort(of_result, std::greater(),
                           [&](int axis) { return distance(reads.back(), kernel.axes[axis]); });
  size_t directions = 0;
  for (const int position : of_result) {
    const Axis& place = kernel.axes[position];
    const auto tap = std::ranges::find_if(of_filter, [&](int axis) {
      return slides(found.image, place, kernel.axes[axis], 1) || slides(found.image, place, kernel.axes[axis], -1);
    });
    if (tap == of_filter.end() || directions == 2) {
      found.batch.push_back(place);
      continue;
    }
    found.places[directions] = place;
    found.taps[directions] = kernel.axes[*tap];
    found.flipped[directions++] = !slides(found.image, place, kernel.axes[*tap], 1);
    of_filter.erase(tap);
  }
  if (directions != 2) return std::nullopt;
  found.channel = kernel.axes[of_filter[0]];
  return found;
}

}  // namespace

Node Convolution::image_at(const Nodes& batch_at, const std::array<Node, 2>& place, const Node& channel_at) const {
  Replacements at{{channel.counter, channel_at}};
  for (size_t i = 0; i < batch.size(); ++i) at.emplace_back(batch[i].counter, batch_at[i]);
  for (const size_t i : {0, 1}) {
    at.emplace_back(places[i].counter, place[i]);
    at.emplace_back(taps[i].counter, integer(flipped[i] ? taps[i].extent() - 1 : 0));
  }
  return substitute(image, at);
}

Node Convolution::filter_at(const std::array<int, 2>& tap, const Node& channel_at, const Node& output_at) const {
  Replacements at{{channel.counter, channel_at}, {output.counter, output_at}};
  for (const size_t i : {0, 1})
    at.emplace_back(taps[i].counter, integer(flipped[i] ? taps[i].extent() - 1 - tap[i] : tap[i]));
  return substitute(other, at);
}

Node Convolution::gradient_at(const Nodes& batch_at, const std::array<Node, 2>& place, const Node& output_at) const {
  Replacements at{{output.counter, output_at}, {places[0].counter, place[0]}, {places[1].counter, place[1]}};
  for (size_t i = 0; i < batch.size(); ++i) at.emplace_back(batch[i].counter, batch_at[i]);
  return substitute(other, at);
}

std::vector<Convolution> find_convolutions(const Kernel& kernel) {
  if (kernel.axes.size() < 6 || std::ranges::any_of(kernel.axes, &Axis::is_symbolic)) return {};
  const std::optional<Contraction> contraction = find_contraction(kernel);
  if (!contraction || !contraction->batch.empty()) return {};
  std::vector<Convolution> found;
  for (const int image : {0, 1}) {
    for (const bool gives_filter : {false, true}) {
      if (auto convolution = with_image(kernel, *contraction, image, gives_filter))
        found.push_back(std::move(*convolution));
    }
  }
  return found;
}

}  // namespace gradine::internal
