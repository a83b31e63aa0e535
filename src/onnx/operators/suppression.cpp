// The choice among boxes that overlap, which is made on the host.
#include <algorithm>
#include <cmath>

#include "onnx/operators.h"
#include "onnx/operators/operands.h"

namespace gradine::internal::onnx {
namespace {

/// In float32, like the threshold that its overlaps may equal exactly.
struct Box {
  float low[2];
  float high[2];

  Box(const double* numbers, bool is_centred) {
    for (int axis = 0; axis < 2; ++axis) {
      const auto first = static_cast<float>(numbers[axis]);
      const auto second = static_cast<float>(numbers[2 + axis]);
      low[axis] = is_centred ? first - second / 2 : std::min(first, second);
      high[axis] = is_centred ? first + second / 2 : std::max(first, second);
    }
  }

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  float intersection_over_union(const Box& other) const {
    float shared = 1;
    for (int axis = 0; axis < 2; ++axis)
      shared *= std::max(std::min(high[axis], other.high[axis]) - std::max(low[axis], other.low[axis]), 0.0F);
    return shared > 0 ? shared / (area() + other.area() - shared) : 0;
  }
};

struct Suppression {
  int64_t most;
  double overlap;
  std::optional<double> least_score;

  /// The boxes that are kept, best first.
  std::vector<int64_t> choose(const std::vector<Box>& boxes, const double* scores) const {
    std::vector<int64_t> candidates;
    for (int64_t i = 0; i < std::ssize(boxes); ++i) {
      if (least_score ? scores[i] > *least_score : !std::isnan(scores[i])) candidates.push_back(i);
    }
    std::ranges::sort(candidates, {}, [&](int64_t i) { return std::pair(-scores[i], i); });
    std::vector<int64_t> kept;
    for (const int64_t candidate : candidates) {
      if (std::ssize(kept) >= most) break;
      const auto hides = [&](int64_t better) {
        return boxes[better].intersection_over_union(boxes[candidate]) > overlap;
      };
      if (std::ranges::none_of(kept, hides)) kept.push_back(candidate);
    }
    return kept;
  }
};

Values non_max_suppression(const Call& call) {
  const Shape shape = of_rank(call[1], 3, "the scores").shape();
  const Tensor given = of_shape(call[0], {shape[0], shape[2], 4}, "the boxes");
  const Suppression suppression{call.has(2) ? call.integer(2) : 0, call.has(3) ? call.real(3) : 0,
                                call.has(4) ? std::optional(call.real(4)) : std::nullopt};
  const std::vector<double> numbers = call.reals(0);
  const std::vector<double> scores = call.reals(1);
  const int64_t classes = shape[1].value();
  const int64_t count = shape[2].value();
  const bool is_centred = call.flag("center_point_box");
  std::vector<int64_t> chosen;
  for (int64_t image = 0; !scores.empty() && image < shape[0].value(); ++image) {
    std::vector<Box> boxes;
    for (int64_t i = 0; i < count; ++i) boxes.emplace_back(&numbers[(image * count + i) * 4], is_centred);
    for (int64_t label = 0; label < classes; ++label) {
      for (const int64_t box : suppression.choose(boxes, &scores[(image * classes + label) * count]))
        chosen.insert(chosen.end(), {image, label, box});
    }
  }
  return {Tensor::from(chosen, {chosen.size() / 3, 3}, given.device())};
}

constexpr Operator kOperators[] = {
    {"NonMaxSuppression", 10, non_max_suppression, "center_point_box", 0},
};

}  // namespace

Operators suppression_operators() { return kOperators; }

}  // namespace gradine::internal::onnx
