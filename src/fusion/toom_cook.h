// The three transforms of Winograd's minimal filtering, F(outputs, taps), in two dimensions:
//
//   correlation of image and filter = result(image(image) * filter(filter)), element by element
//
// They evaluate and interpolate polynomials at zero, at infinity, and at pairs of opposite points.
#pragma once

#include "ir/node.h"

namespace gradine::internal {

/// Squares of float32 expressions go in and out row by row.
class ToomCook {
 public:
  /// `size`, the side of a transformed square, is 4, 6 or 8.
  ToomCook(int size, int taps);

  int size() const { return size_; }
  int taps() const { return taps_; }
  int outputs() const { return size_ - taps_ + 1; }

  Nodes image(const Nodes& square) const;
  Nodes filter(const Nodes& square) const { return evaluate(square, taps_, true); }
  Nodes result(const Nodes& square) const { return combine(square, outputs(), false); }
  // The filter's gradient goes back through the transposes of those two.
  Nodes result_transposed(const Nodes& square) const { return evaluate(square, outputs(), false); }
  Nodes filter_transposed(const Nodes& square) const { return combine(square, taps_, true); }

 private:
  /// From `terms` coefficients to a value at each point, and the transpose of that.
  Nodes evaluate(const Nodes& square, int terms, bool scaled) const;
  Nodes combine(const Nodes& square, int terms, bool scaled) const;
  /// A point's power. Interpolation's denominator goes with the filter, which is `scaled`.
  double weight(double point, int power, bool scaled) const;
  /// The coefficients, lowest first, of the polynomial whose roots are all finite points but the one at `skipped`.
  std::vector<double> vanishing(size_t skipped) const;

  int size_;
  int taps_;
  std::vector<double> points_;  // zero, then each pair
};

}  // namespace gradine::internal
