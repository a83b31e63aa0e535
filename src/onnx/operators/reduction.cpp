// Reductions and scans.
#include "onnx/operators.h"
#include "onnx/operators/numbers.h"
#include "tensor/ops/common.h"

namespace gradine::internal::onnx {
namespace {

using Over = const std::vector<int>&;

Tensor sum(const Tensor& x, Over axes, bool keep) { return x.sum(axes, keep); }
Tensor product(const Tensor& x, Over axes, bool keep) { return x.prod(axes, keep); }
Tensor l1_norm(const Tensor& x, Over axes, bool keep) { return x.abs().sum(axes, keep); }
Tensor l2_norm(const Tensor& x, Over axes, bool keep) { return as_reals(x).norm(2, axes, keep); }
Tensor log_sum(const Tensor& x, Over axes, bool keep) { return as_reals(x).sum(axes, keep).log(); }
Tensor log_sum_exp(const Tensor& x, Over axes, bool keep) { return as_reals(x).logsumexp(axes, keep); }

Tensor sum_of_squares(const Tensor& x, Over axes, bool keep) {
  return (x.is_floating_point() ? widened(x) : x).square().sum(axes, keep);
}

Tensor mean(const Tensor& x, Over axes, bool keep) {
  if (x.is_floating_point()) return x.mean(axes, keep);
  const DType wide = is_unsigned(x.dtype()) ? DType::kUInt64 : DType::kInt64;
  return x.sum(axes, keep, wide).div(ops::count_over(x.shape(), axes), false, Rounding::kTrunc);
}

/// Of no elements, it is the value that would lose to any.
template <bool kLargest>
Tensor extreme(const Tensor& x, Over axes, bool keep) {
  if (ops::count_over(x.shape(), axes) != 0) return kLargest ? x.max(axes, keep) : x.min(axes, keep);
  const auto [least, greatest] = range_of(element_of(x.dtype()));
  return x.sum(axes, keep).full_like(kLargest ? least : greatest, x.dtype());
}

/// The axes are an attribute in old opsets, and an input in new ones.
template <Tensor (*kReduce)(const Tensor&, Over, bool)>
Values reduce(const Call& call) {
  const Tensor x = call[0];
  std::vector<int> axes = checked_axes(call.has(1) ? call.integers(1) : call.integers("axes"), x.ndim());
  if (axes.empty() && !call.flag("noop_with_empty_axes")) axes = ops::axis_range(0, x.ndim());
  return {kReduce(x, axes, call.flag("keepdims", true)).cast(x.dtype())};
}

template <Tensor (Tensor::*kFind)(std::optional<int>, bool) const>
Values position_of(const Call& call) {
  const Tensor x = call[0];
  const int axis = call.axis("axis", x.ndim(), 0);
  const bool last = call.flag("select_last_index");
  const Tensor found = ((last ? x.flip(axis) : x).*kFind)(axis, call.flag("keepdims", true)).cast(DType::kInt64);
  return {last ? found.sub(x.size(axis) - 1, true) : found};
}

template <Tensor (Tensor::*kScan)(int) const, int kIdentity>
Values running(const Call& call) {
  Tensor x = call[0];
  const int axis = checked_axis(call.integer(1), x.ndim());
  const bool reverse = call.flag("reverse");
  if (reverse) x = x.flip(axis);
  if (call.flag("exclusive") && x.size(axis) != 0) {
    DimPairs one_later(x.ndim(), {0, 0});
    one_later[axis] = {1, -1};
    x = x.pad(one_later, PadMode::kConstant, kIdentity);
  }
  const Tensor scanned = (x.*kScan)(axis).cast(x.dtype());
  return {reverse ? scanned.flip(axis) : scanned};
}

constexpr std::string_view kOfReductions = "axes keepdims noop_with_empty_axes";

constexpr Operator kOperators[] = {
    {"ReduceSum", 1, reduce<sum>, kOfReductions},
    {"ReduceProd", 1, reduce<product>, kOfReductions},
    {"ReduceMean", 1, reduce<mean>, kOfReductions},
    {"ReduceMax", 1, reduce<extreme<true>>, kOfReductions},
    {"ReduceMin", 1, reduce<extreme<false>>, kOfReductions},
    {"ReduceL1", 1, reduce<l1_norm>, kOfReductions},
    {"ReduceL2", 1, reduce<l2_norm>, kOfReductions},
    {"ReduceLogSum", 1, reduce<log_sum>, kOfReductions},
    {"ReduceLogSumExp", 1, reduce<log_sum_exp>, kOfReductions},
    {"ReduceSumSquare", 1, reduce<sum_of_squares>, kOfReductions},
    {"ArgMax", 1, position_of<&Tensor::argmax>, "axis keepdims select_last_index"},
    {"ArgMin", 1, position_of<&Tensor::argmin>, "axis keepdims select_last_index"},
    {"CumSum", 11, running<&Tensor::cumsum, 0>, "exclusive reverse"},
    {"CumProd", 26, running<&Tensor::cumprod, 1>, "exclusive reverse"},
};

}  // namespace

Operators reduction_operators() { return kOperators; }

}  // namespace gradine::internal::onnx
