// Assertions for the tests of ops, layers and optimisers.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <limits>
#include <vector>

#include "gradine/gradine.h"

namespace gradine::checks {

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

inline Tensor floats(const std::vector<double>& values) {
  return Tensor::from(std::vector<float>(values.begin(), values.end()));
}
inline Tensor doubles(const std::vector<double>& values) { return Tensor::from(values); }
inline Tensor ints(const std::vector<int32_t>& values) { return Tensor::from(values); }
/// 0, 1, 2, ... as float32.
inline Tensor counting(const Shape& shape) {
  return Tensor::arange(numel(shape), {}, 1, DType::kFloat32).reshape(shape).clone();
}

/// Distinct float64 values in (-1, 1), with no pattern that could hide a wrong index.
inline Tensor scattered(const Shape& shape, double seed = 0) {
  std::vector<double> values(numel(shape).value());
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = 0.95 * std::sin(seed + 0.7 * static_cast<double>((i + 1) * (i + 2)));
  return Tensor::from(values, shape);
}

/// The tolerance is relative for values above 1.
inline testing::AssertionResult holds(const Tensor& x, const std::vector<double>& expected, double tolerance = 1e-6) {
  const std::vector<double> actual = x.to_vector<double>();
  const auto close = [&](double a, double b) {
    return a == b || (std::isnan(a) && std::isnan(b)) ||
           (std::isfinite(b) && std::abs(a - b) <= tolerance * std::max(1.0, std::abs(b)));
  };
  if (std::equal(actual.begin(), actual.end(), expected.begin(), expected.end(), close))
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "got " << testing::PrintToString(actual) << ", expected "
                                     << testing::PrintToString(expected);
}

inline testing::AssertionResult same(const Tensor& a, const Tensor& b, double tolerance = 1e-6) {
  if (a.shape() != b.shape())
    return testing::AssertionFailure() << to_string(a.shape()) << " is not " << to_string(b.shape());
  return holds(a, b.to_vector<double>(), tolerance);
}

using Function = std::function<Tensor(const Tensor&)>;

/// The gradient of the sum of `function` at `x`.
inline Tensor slope(const Function& function, const Tensor& x) { return function(x).sum().gradient({x})[0]; }

/// Compares the gradient of a weighted sum of `function` with central differences. `x` is float64.
inline testing::AssertionResult gradient_matches(const Function& function, const Tensor& x) {
  const Tensor weights = scattered(function(x).shape(), 1);
  const auto weighted = [&](const Tensor& at) { return (function(at) * weights).sum(); };
  constexpr double kStep = 1e-6;
  const std::vector<double> values = x.to_vector<double>();
  std::vector<double> differences;
  for (size_t i = 0; i < values.size(); ++i) {
    const auto moved = [&](double by) {
      std::vector<double> changed = values;
      changed[i] += by;
      return weighted(Tensor::from(changed, x.shape())).item<double>();
    };
    differences.push_back((moved(kStep) - moved(-kStep)) / (2 * kStep));
  }
  return holds(slope(weighted, x), differences);
}

}  // namespace gradine::checks

#define EXPECT_HOLDS(tensor, ...) EXPECT_TRUE(::gradine::checks::holds(tensor, {__VA_ARGS__}))
#define EXPECT_SHAPE(tensor, text) EXPECT_EQ(::gradine::to_string((tensor).shape()), text)
#define EXPECT_REFUSED(Exception, text, ...) \
  EXPECT_THAT(([&] { __VA_ARGS__; }), testing::ThrowsMessage<Exception>(testing::HasSubstr(text)))
