#include "fusion/toom_cook.h"

#include <array>
#include <cmath>

namespace gradine::internal {
namespace {

Node scaled_sum(const Node& sum, double weight, const Node& value) {
  if (weight == 0) return sum;
  const Node factor = constant(weight, value.dtype());
  if (!sum) return weight == 1 ? value : elementwise(Op::kMul, {value, factor});
  if (std::abs(weight) == 1) return elementwise(weight > 0 ? Op::kAdd : Op::kSub, {sum, value});
  return elementwise(Op::kFma, {value, factor, sum});
}

/// The even and the odd terms are summed apart, so that opposite points share both sums.
Node combination(const std::vector<double>& weights, const Nodes& values) {
  std::array<Node, 2> sums;
  std::array<double, 2> signs{};
  for (size_t i = weights.size(); i-- > 0;) {
    if (!sums[i % 2]) signs[i % 2] = weights[i] < 0 && i % 2 == 1 ? -1 : 1;
    sums[i % 2] = scaled_sum(sums[i % 2], weights[i] * signs[i % 2], values[i]);
  }
  return sums[1] ? scaled_sum(sums[0], signs[1], sums[1]) : sums[0];
}

/// Applies `transform` to each column, and then to each row.
template <class Line>
Nodes in_both_directions(Nodes square, size_t side, const Line& transform) {
  for (int pass = 0; pass < 2; ++pass) {
    const size_t width = square.size() / side;
    Nodes transposed;
    for (size_t column = 0; column < width; ++column) {
      Nodes line;
      for (size_t row = 0; row < side; ++row) line.push_back(square[row * width + column]);
      for (const Node& each : transform(line)) transposed.push_back(each);
    }
    square = std::move(transposed);
  }
  return square;
}

}  // namespace

ToomCook::ToomCook(int size, int taps) : size_(size), taps_(taps), points_{0} {
  // Points near 0.7 and 1.4 lose about a third as much precision as the usual 1 and 2. All are exact in binary.
  const std::array<std::vector<double>, 3> pairs{{{1}, {0.625, 1.5}, {0.5, 1, 2}}};
  for (const double point : pairs.at(size / 2 - 2)) points_.insert(points_.end(), {point, -point});
}

double ToomCook::weight(double point, int power, bool scaled) const {
  double value = std::pow(point, power);
  for (const double other : points_) value /= scaled && other != point ? point - other : 1;
  return value;
}

std::vector<double> ToomCook::vanishing(size_t skipped) const {
  std::vector<double> coefficients{1};
  for (size_t root = 0; root < points_.size(); ++root) {
    if (root == skipped) continue;
    coefficients.insert(coefficients.begin(), 0);
    for (size_t i = 0; i + 1 < coefficients.size(); ++i) coefficients[i] -= points_[root] * coefficients[i + 1];
  }
  return coefficients;
}

Nodes ToomCook::image(const Nodes& square) const {
  return in_both_directions(square, size_, [&](const Nodes& line) {
    Nodes values;
    for (int point = 0; point < size_; ++point) values.push_back(combination(vanishing(point), line));
    return values;
  });
}

Nodes ToomCook::evaluate(const Nodes& square, int terms, bool scaled) const {
  return in_both_directions(square, terms, [&](const Nodes& line) {
    Nodes values;
    for (const double point : points_) {
      std::vector<double> weights(terms);
      for (int power = 0; power < terms; ++power) weights[power] = weight(point, power, scaled);
      values.push_back(combination(weights, line));
    }
    values.push_back(line.back());
    return values;
  });
}

Nodes ToomCook::combine(const Nodes& square, int terms, bool scaled) const {
  return in_both_directions(square, size_, [&](const Nodes& line) {
    Nodes values;
    for (int power = 0; power < terms; ++power) {
      Node sum = scaled_sum(power + 1 == terms ? line.back() : Node(), weight(0, power, scaled), line.front());
      for (size_t pair = 1; pair < points_.size(); pair += 2) {
        const Node both = elementwise(power % 2 == 0 ? Op::kAdd : Op::kSub, {line[pair], line[pair + 1]});
        sum = scaled_sum(sum, weight(points_[pair], power, scaled), both);
      }
      values.push_back(sum);
    }
    return values;
  });
}

}  // namespace gradine::internal
