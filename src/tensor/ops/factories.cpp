// Tensors made from nothing but their arguments.
#include <cmath>
#include <limits>

#include "gradine/context.h"
#include "runtime/device.h"
#include "tensor/disk.h"
#include "tensor/ops/common.h"

namespace gradine {
using namespace internal::ops;
namespace {

Dim as_size(const Operand& bound) { return bound.is_symbolic() ? bound.size() : Dim(bound.number().as<int64_t>()); }

Tensor integer_range(const Dim& start, const Dim& stop, int64_t step, OptionalDType dtype) {
  int64_t span = 0;
  if (__builtin_sub_overflow(stop.current(), start.current(), &span) || span == std::numeric_limits<int64_t>::min()) {
    fail<ValueError>("arange: the range from {} to {} is too long", to_string(start), to_string(stop));
  }
  const Dim count = larger(0, step == 1 ? stop - start : 0 - (start - stop) / step);
  const Dim last = start + (count - 1) * step;
  const auto holds = [&](DType candidate) {
    return count == 0 ||
           (fits(start.current(), candidate) && (count.current() == 0 || fits(last.current(), candidate)));
  };
  if (dtype && is_int(*dtype) && !holds(*dtype)) {
    fail<ValueError>("arange: the values from {} to {} do not fit {}", to_string(start), to_string(last), name(*dtype));
  }
  Tensor values = primitive::iota(count);
  if (step != 1) values = values * step;
  if (start != 0) values = values + start;
  return values.cast(dtype.value_or(holds(DType::kInt32) ? DType::kInt32 : DType::kInt64));
}

Tensor float_range(double start, double stop, double step, DType dtype) {
  const double count = std::ceil((stop - start) / step);
  if (!(std::abs(count) < 0x1p62))
    fail<ValueError>("arange: cannot count from {} to {} in steps of {}", start, stop, step);
  return (primitive::iota(static_cast<int64_t>(std::max(count, 0.0))).cast(DType::kFloat64) * step + start).cast(dtype);
}

}  // namespace

Tensor Tensor::full(const Shape& shape, const Operand& value, OptionalDType dtype, const std::string& device) {
  check_shape("full", shape);
  const Tensor filled = broadcast_to("full", as_tensor(value, dtype.value_or(natural_dtype(value))), shape);
  return primitive::own(value.is_tensor() ? filled.clone() : filled, device);
}

Tensor Tensor::zeros(const Shape& shape, OptionalDType dtype, const std::string& device) {
  check_shape("zeros", shape);
  return full(shape, 0.0, dtype, device);
}

Tensor Tensor::ones(const Shape& shape, OptionalDType dtype, const std::string& device) {
  check_shape("ones", shape);
  return full(shape, 1.0, dtype, device);
}

Tensor Tensor::empty(const Shape& shape, OptionalDType dtype, const std::string& device) {
  check_shape("empty", shape);
  if (const std::optional<std::string> path = internal::disk_path(device))
    return internal::open_on_disk(*path, shape, dtype.value_or(settings().default_float));
  return full(shape, 0.0, dtype, device);
}

Tensor Tensor::arange(const Operand& start, const std::optional<Operand>& stop, Scalar step, OptionalDType dtype,
                      const std::string& device) {
  const Operand from = stop ? start : Operand(0);
  const Operand to = stop.value_or(start);
  if (from.is_tensor() || to.is_tensor()) fail<TypeError>("arange: the bounds must be numbers or sizes, not tensors");
  if (step.as<double>() == 0) fail<ValueError>("arange: the step must not be 0");
  if (!is_float(from.number().dtype()) && !is_float(to.number().dtype()) && !is_float(step.dtype())) {
    return primitive::own(integer_range(as_size(from), as_size(to), step.as<int64_t>(), dtype), device);
  }
  if (from.is_symbolic() || to.is_symbolic()) fail<TypeError>("arange: a symbolic bound needs integers beside it");
  return primitive::own(float_range(from.number().as<double>(), to.number().as<double>(), step.as<double>(),
                                    dtype.value_or(settings().default_float)),
                        device);
}

Tensor Tensor::linspace(double start, double stop, int64_t steps, OptionalDType dtype, const std::string& device) {
  if (steps < 0) fail<ValueError>("linspace: the number of steps must not be negative, but is {}", steps);
  if (dtype == DType::kBool) fail<TypeError>("linspace: cannot make bools");
  const double step = steps > 1 ? (stop - start) / static_cast<double>(steps - 1) : 0;
  const Tensor index = primitive::iota(steps).cast(DType::kFloat64);
  // Each half counts from its own end, so that both ends are exact.
  const Tensor values = (index * 2 < steps).where(index * step + start, stop - (steps - 1 - index) * step);
  return primitive::own(values.cast(dtype.value_or(settings().default_float)), device);
}

Tensor Tensor::eye(const Dim& rows, const std::optional<Dim>& columns, OptionalDType dtype, const std::string& device) {
  const Shape shape{rows, columns.value_or(rows)};
  check_shape("eye", shape);
  const Tensor on_diagonal = positions(shape[0], 0, 2) == positions(shape[1], 1, 2);
  return primitive::own(on_diagonal.cast(dtype.value_or(settings().default_float)), device);
}

Tensor Tensor::full_like(const Operand& value, OptionalDType dtype, const std::string& device) const {
  return full(shape(), value, dtype.value_or(this->dtype()), device.empty() ? this->device() : device);
}

Tensor Tensor::zeros_like(OptionalDType dtype, const std::string& device) const { return full_like(0, dtype, device); }
Tensor Tensor::ones_like(OptionalDType dtype, const std::string& device) const { return full_like(1, dtype, device); }
Tensor Tensor::empty_like(OptionalDType dtype, const std::string& device) const { return full_like(0, dtype, device); }

}  // namespace gradine
