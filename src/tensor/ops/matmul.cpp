// Matrix products, and attention.
#include <cmath>
#include <limits>

#include "tensor/ops/common.h"

namespace gradine {
using namespace internal::ops;
namespace {

/// The product, accumulated and left in `wide`.
Tensor multiply(std::string_view op, const Tensor& a, const Tensor& b, DType wide) {
  const auto refuse = [&](const std::string& reason) {
    fail<ValueError>("{}: cannot multiply {} by {}: {}", op, to_string(a.shape()), to_string(b.shape()), reason);
  };
  if (a.ndim() == 0 || b.ndim() == 0) refuse("both need at least one axis");
  const Dim inner = b.size(b.ndim() == 1 ? 0 : -2);
  if (a.size(-1) != inner)
    refuse(fmt::format("the inner sizes {} and {} differ", to_string(a.size(-1)), to_string(inner)));
  for (int axis = -3; axis >= -std::min(a.ndim(), b.ndim()); --axis) {
    if (a.size(axis) != b.size(axis) && a.size(axis) != 1 && b.size(axis) != 1)
      refuse("the batch sizes do not broadcast");
  }
  Tensor left = a.cast(wide);
  Tensor right = b.ndim() == 1 ? b.cast(wide) : b.cast(wide).transpose(-1, -2);
  if (a.ndim() > 1 && b.ndim() > 1) {
    left = left.unsqueeze(-2);
    if (b.ndim() > 2) right = right.unsqueeze(-3);
  }
  return contract(op, left, right, 1);
}

/// Repeats each key or value head for its group of query heads.
Tensor share_heads(const Tensor& x, const Tensor& query) {
  check_rank("scaled_dot_product_attention", query, 3);
  check_rank("scaled_dot_product_attention", x, 3);
  if (x.size(-3) == query.size(-3)) return x;
  if (x.size(-3) == 0 || query.size(-3) % x.size(-3) != 0) {
    fail<ValueError>("scaled_dot_product_attention: the heads of {} do not divide those of the query {}",
                     to_string(x.shape()), to_string(query.shape()));
  }
  const Tensor spaced = x.unsqueeze(-3);
  return spaced.expand(with_size(spaced.shape(), spaced.ndim() - 3, query.size(-3) / x.size(-3))).flatten(-4, -3);
}

/// A softmax in which a row that is masked out altogether gives zeros.
Tensor masked_softmax(const Tensor& scores) {
  const Tensor weights = (scores - finite_or_zero(peak(scores, {scores.ndim() - 1}))).exp();
  const Tensor total = weights.sum(-1, kKeepDim);
  return weights * (total == 0).where(1, total).reciprocal();
}

}  // namespace

Tensor Tensor::matmul(const Tensor& other, OptionalDType dtype) const {
  const DType common = promote(this->dtype(), other.dtype());
  return multiply("matmul", *this, other, dtype.value_or(accumulator_dtype(common))).cast(dtype.value_or(common));
}

Tensor Tensor::linear(const Tensor& weight, const std::optional<Tensor>& bias, OptionalDType dtype) const {
  const auto given = [&](const Tensor& x) { return x.cast(dtype.value_or(x.dtype())); };
  const DType common = dtype.value_or(promote(this->dtype(), weight.dtype()));
  const Tensor product = weight.ndim() == 1
                             ? given(*this) * given(weight)
                             : multiply("linear", given(*this), given(weight), accumulator_dtype(common));
  if (!bias) return product.cast(common);
  broadcast_shapes("linear", product.shape(), bias->shape());
  return (product + given(*bias)).cast(dtype.value_or(promote(common, bias->dtype())));
}

Tensor Tensor::scaled_dot_product_attention(const Tensor& key, const Tensor& value, const std::optional<Tensor>& mask,
                                            const AttentionOptions& options) const {
  constexpr std::string_view kOp = "scaled_dot_product_attention";
  constexpr double kExcluded = -std::numeric_limits<double>::infinity();
  for (const Tensor* x : {this, &key, &value}) check_rank(kOp, *x, 2);
  if (mask && options.is_causal) fail<ValueError>("{}: give a mask or is_causal, not both", kOp);
  const DType common = float_dtype(promote(dtype(), promote(key.dtype(), value.dtype())));
  const DType wide = accumulator_dtype(common);

  const Tensor keys = options.enable_gqa ? share_heads(key, *this) : key;
  Tensor scores = multiply(kOp, *this, keys.transpose(-1, -2), wide);
  scores = scores * (1 / std::sqrt(std::max(static_cast<double>(size(-1).value()), 1.0)));
  if (options.is_causal) scores = (positions(key.size(-2), 1, 2) <= positions(size(-2), 0, 2)).where(scores, kExcluded);
  if (mask) {
    broadcast_shapes(kOp, scores.shape(), mask->shape());
    scores = mask->dtype() == DType::kBool ? mask->where(scores, kExcluded) : scores + mask->cast(wide);
  }
  const Tensor weights = (mask ? masked_softmax(scores) : scores.softmax()).dropout(options.dropout_p);
  return multiply(kOp, weights, options.enable_gqa ? share_heads(value, *this) : value, wide).cast(common);
}

}  // namespace gradine
