// Matrix decompositions, over any batch axes. They take a fixed number of steps, so they read no values, work under
// the JIT, and have the gradients of those steps.
#include <bit>

#include "tensor/ops/common.h"

namespace gradine {
using namespace internal::ops;
namespace {

Tensor flipped(const Tensor& matrix) { return matrix.transpose(-1, -2); }

Tensor identity_for(const Tensor& batch, int64_t rows, int64_t columns) {
  const int rank = batch.ndim();
  return Tensor::eye(rows, columns, batch.dtype(), batch.device())
      .expand(with_size(with_size(batch.shape(), rank - 2, rows), rank - 1, columns));
}

/// A size for each matrix. Dividing by it keeps squares from overflowing or vanishing.
Tensor magnitude(const Tensor& matrix) {
  const Tensor largest = peak(matrix.abs(), {matrix.ndim() - 2, matrix.ndim() - 1});
  return (largest > 0).where(largest, 1);
}

/// I - weight * normal * normal^T.
struct Reflection {
  Tensor normal;
  Tensor weight;

  Tensor operator()(const Tensor& matrix) const {
    return (matrix - normal * (weight * (normal * matrix).sum(-2, kKeepDim))).contiguous();
  }
};

/// Householder's method with LAPACK's signs. Q has `q_columns` columns, and R the shape of `matrix`.
std::pair<Tensor, Tensor> householder(Tensor matrix, int64_t q_columns) {
  const int rank = matrix.ndim();
  const int64_t rows = matrix.size(-2).value();
  const Tensor row = positions(rows, 0, 2);
  std::vector<Reflection> reflections;
  for (int64_t step = 0; step < std::min(rows - 1, matrix.size(-1).value()); ++step) {
    // An index that is data, unlike a slice, lets every step run the same kernels.
    const Tensor here = Tensor::from(std::vector{step}, {1}, matrix.device());
    const Tensor column = take(matrix, rank - 1, here);
    const Tensor head = take(column, rank - 2, here);
    const Tensor tail = (row > here).where(column, 0);
    const Tensor tail_square = tail.square().sum(-2, kKeepDim);
    const Tensor done = tail_square == 0;
    const Tensor length = done.where(1, head.square() + tail_square).sqrt();
    const Tensor pivot = (head < 0).where(length, -length);
    reflections.push_back({(row == here).where(1, tail / (head - pivot)).contiguous(),
                           done.where(0, (pivot - head) / pivot).contiguous()});
    matrix = reflections.back()(matrix);
  }
  Tensor q = identity_for(matrix, rows, q_columns).clone();
  for (auto reflection = reflections.rbegin(); reflection != reflections.rend(); ++reflection) q = (*reflection)(q);
  return {q, matrix.triu()};
}

/// Row i of the first half meets row i of the second. This order then gives each row its next partner, and after
/// count - 1 rounds all have met and are back in their places.
std::vector<int64_t> round_robin(int64_t count) {
  const int64_t half = count / 2;
  std::vector<int64_t> ring;
  for (int64_t seat = 1; seat < half; ++seat) ring.push_back(seat);
  for (int64_t seat = count - 1; seat >= half; --seat) ring.push_back(seat);
  std::vector<int64_t> order(count, 0);
  for (size_t i = 0; i < ring.size(); ++i) order[ring[(i + 1) % ring.size()]] = ring[i];
  return order;
}

/// Rotates each pair of rows so that their first `length` elements become orthogonal.
Tensor rotate_pairs(const Tensor& rows, int64_t length) {
  const std::vector<Tensor> halves = rows.chunk(2, -2);
  const Tensor a = narrow(halves[0], rows.ndim() - 1, 0, length);
  const Tensor b = narrow(halves[1], rows.ndim() - 1, 0, length);
  const Tensor gap = (b.square() - a.square()).sum(-1, kKeepDim);
  const Tensor overlap = (a * b).sum(-1, kKeepDim) * 2;
  const Tensor square = gap.square() + overlap.square();
  const Tensor radius = (square == 0).where(1, square).sqrt();
  const Tensor tangent = (overlap / (gap + (gap < 0).where(-radius, radius))).contiguous();
  return Tensor::cat({halves[0] - halves[1] * tangent, halves[1] + halves[0] * tangent}, -2) *
         Tensor::cat({tangent, tangent}, -2).square().add(1).rsqrt();
}

/// The right singular vectors of a tall matrix as rows, by one-sided Jacobi rotations, largest singular value first.
Tensor right_vectors(const Tensor& matrix) {
  const int rank = matrix.ndim();
  const int64_t length = matrix.size(-2).value();
  const int64_t count = matrix.size(-1).value();
  const int64_t even = count + count % 2;
  // Each column of the matrix, followed by the record of the rotations.
  Tensor rows = Tensor::cat({flipped(matrix), identity_for(matrix, count, count)}, -1);
  if (count > 1) {
    rows = rows.pad_last({0, 0, 0, even - count}).contiguous();
    const Tensor order = Tensor::from(round_robin(even), {even}, matrix.device());
    const int sweeps =
        static_cast<int>(std::bit_width(static_cast<uint64_t>(count))) + (matrix.dtype() == DType::kFloat64 ? 6 : 4);
    for (int64_t round = 0; round < sweeps * (even - 1); ++round)
      rows = take(rotate_pairs(rows, length), rank - 2, order).contiguous();
    rows = narrow(rows, rank - 2, 0, count);
  }
  const Tensor ranking = narrow(rows, rank - 1, 0, length).square().sum(-1, kKeepDim).argsort(-2, true);
  const Tensor vectors = narrow(rows, rank - 1, length, count).normalize(2, -1);
  return vectors.gather(-2, ranking.expand(vectors.shape()));
}

}  // namespace

std::pair<Tensor, Tensor> Tensor::qr() const {
  check_rank("qr", *this, 2);
  const Tensor wide = cast(working_dtype(dtype()));
  const Tensor scale = magnitude(wide);
  const auto [q, r] = householder(wide / scale, size(-2).value());
  return {q.cast(float_dtype(dtype())), (r * scale).cast(float_dtype(dtype()))};
}

std::tuple<Tensor, Tensor, Tensor> Tensor::svd(bool full_matrices) const {
  check_rank("svd", *this, 2);
  const int64_t rows = size(-2).value();
  const int64_t columns = size(-1).value();
  if (rows < columns) {
    const auto [u, values, v] = flipped(*this).svd(full_matrices);
    return {flipped(v), values, flipped(u)};
  }
  const DType result = float_dtype(dtype());
  const Tensor wide = cast(working_dtype(result));
  const Tensor scale = magnitude(wide);
  const Tensor v = right_vectors(wide / scale);
  // These columns are orthogonal, so R is diagonal. Unlike normalising them, this gives a whole basis at any rank.
  const auto [q, r] = householder((wide / scale).matmul(flipped(v)), full_matrices ? rows : columns);
  const Tensor values = r.diagonal(0, -2, -1);
  const Tensor negative = (values < 0).pad_last({0, q.size(-1) - columns}).unsqueeze(-2);
  return {negative.where(-q, q).cast(result), (values.abs() * scale.squeeze(-1)).cast(result), v.cast(result)};
}

Tensor Tensor::newton_schulz(int steps, const std::vector<double>& coefficients, double eps) const {
  check_rank("newton_schulz", *this, 2);
  if (steps < 0 || coefficients.empty()) fail<ValueError>("newton_schulz: needs coefficients, and 0 or more steps");
  if (size(-2).value() > size(-1).value()) return flipped(flipped(*this).newton_schulz(steps, coefficients, eps));
  return in_float(*this, [&](const Tensor& start) {
    Tensor x = start / (start.norm(2, {-2, -1}, kKeepDim) + eps);
    for (int step = 0; step < steps; ++step) {
      const Tensor gram = x.matmul(flipped(x));
      std::optional<Tensor> higher;  // c1 * gram + c2 * gram^2 + ..., by Horner's rule
      for (size_t i = coefficients.size() - 1; i > 0; --i)
        higher = higher ? gram * coefficients[i] + gram.matmul(*higher) : gram * coefficients[i];
      x = higher ? x * coefficients[0] + higher->matmul(x) : x * coefficients[0];
    }
    return x;
  });
}

}  // namespace gradine
