// Matrix products.
#include "tensor/ops/common.h"

namespace gradine {
using namespace internal::ops;

Tensor internal::ops::multiply(std::string_view op, const Tensor& a, const Tensor& b, DType wide) {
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

}  // namespace gradine
