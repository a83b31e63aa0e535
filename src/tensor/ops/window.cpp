#include "tensor/ops/window.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "tensor/ops/common.h"

namespace gradine::internal::ops {
namespace {

/// Keeps the products and sums of these numbers within an int64.
constexpr int64_t kLargest = int64_t{1} << 31;

void check_range(std::string_view op, std::string_view what, const std::vector<int64_t>& values, int64_t least) {
  if (std::any_of(values.begin(), values.end(), [&](int64_t value) { return value < least || value > kLargest; })) {
    fail<ValueError>("{}: {} must lie in [{}, {}], but is ({})", op, what, least, kLargest, fmt::join(values, ", "));
  }
}

}  // namespace

Window::Window(std::string_view op, std::vector<int64_t> kernel, const Ints& stride, const Ints& dilation,
               const Ints& padding)
    : op(op),
      kernel(std::move(kernel)),
      stride(per_axis(op, "the stride", stride, rank())),
      dilation(per_axis(op, "the dilation", dilation, rank())) {
  if (rank() == 0) fail<ValueError>("{}: the kernel needs at least one axis", op);
  check_range(op, "the kernel size", this->kernel, 1);
  check_range(op, "the stride", this->stride, 1);
  check_range(op, "the dilation", this->dilation, 1);
  const std::vector<int64_t>& amounts = padding.values();
  check_range(op, "the padding", amounts, -kLargest);
  if (std::ssize(amounts) != 2 * rank()) {
    before = after = per_axis(op, "the padding, unless it is given for each side,", padding, rank());
    return;
  }
  for (int axis = rank() - 1; axis >= 0; --axis) {
    before.push_back(amounts[2 * axis]);
    after.push_back(amounts[2 * axis + 1]);
  }
}

Tensor Window::pad(const Tensor& x, Scalar fill) const {
  check_rank(op, x, rank());
  DimPairs padding(x.ndim() - rank(), {0, 0});
  for (int axis = 0; axis < rank(); ++axis) padding.emplace_back(before[axis], after[axis]);
  return x.pad(padding, PadMode::kConstant, fill);
}

Tensor Window::slide(const Tensor& x, Scalar fill) const {
  const Tensor padded = pad(x, fill);
  for (int axis = 0; axis < rank(); ++axis) {
    if (!holds_at_most(extent(axis), padded.size(axis - rank()))) {
      fail<ValueError>("{}: a kernel of size ({}) and dilation ({}) does not fit the padded input {}", op,
                       fmt::join(kernel, ", "), fmt::join(dilation, ", "), to_string(padded.shape()));
    }
  }
  return primitive::windows(padded, kernel, stride, dilation);
}

}  // namespace gradine::internal::ops
