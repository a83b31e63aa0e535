// Changing a tensor's dtype, and reading single values.
#include "tensor/disk.h"
#include "tensor/ops/common.h"

namespace gradine {
using namespace internal::ops;
namespace {

template <class T>
Scalar read_one(const Tensor& x) {
  T value{};
  x.read(std::as_writable_bytes(std::span(&value, 1)));
  return value;
}

Tensor same_size_bitcast(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (x.dtype() == DType::kBool) return same_size_bitcast(x.cast(DType::kUInt8), dtype);
  if (dtype == DType::kBool) return same_size_bitcast(x, DType::kUInt8) != 0;
  return primitive::bitcast(x, dtype);
}

int kind_of(DType dtype) { return is_float(dtype) ? 2 : is_int(dtype) ? 1 : 0; }

}  // namespace

Dim Tensor::size(int axis) const {
  if (ndim() == 0) fail<IndexError>("size: a scalar has no axis {}", axis);
  return shape()[resolve_axis("size", axis, ndim())];
}

Scalar Tensor::item() const {
  if (numel().current() != 1)
    fail<ValueError>("item: needs exactly one element, but the shape is {}", to_string(shape()));
  switch (dtype()) {
    case DType::kBool: return read_one<bool>(*this);
    case DType::kInt8: return read_one<int8_t>(*this);
    case DType::kUInt8: return read_one<uint8_t>(*this);
    case DType::kInt16: return read_one<int16_t>(*this);
    case DType::kUInt16: return read_one<uint16_t>(*this);
    case DType::kInt32: return read_one<int32_t>(*this);
    case DType::kUInt32: return read_one<uint32_t>(*this);
    case DType::kInt64: return read_one<int64_t>(*this);
    case DType::kUInt64: return read_one<uint64_t>(*this);
    case DType::kFloat64: return read_one<double>(*this);
    default: return read_one<float>(realize().cast(DType::kFloat32));
  }
}

Tensor Tensor::cast(DType dtype) const { return dtype == this->dtype() ? *this : primitive::cast(*this, dtype); }

Tensor Tensor::bitcast(DType dtype) const {
  const int from = element_size();
  const int to = itemsize(dtype);
  if (dtype == this->dtype()) return *this;
  if (from != to && (ndim() == 0 || size(-1) * from % to != 0)) {
    fail<ValueError>("bitcast: the last axis of {} in {} is not a whole number of {}", to_string(shape()),
                     name(this->dtype()), name(dtype));
  }
  const Shape result = from == to ? shape() : with_size(shape(), ndim() - 1, size(-1) * from / to);
  if (const std::optional<Tensor> in_file = internal::reinterpret_on_disk(*this, result, dtype)) return *in_file;
  if (from == to) return same_size_bitcast(*this, dtype);
  const DType wide = unsigned_dtype(std::max(from, to));
  const int parts = std::max(from, to) / std::min(from, to);
  const Tensor shifts = (primitive::iota(parts) * (8 * std::min(from, to))).cast(wide);
  const Tensor bits = same_size_bitcast(*this, unsigned_dtype(from));
  if (from > to) return same_size_bitcast((bits.unsqueeze(-1) >> shifts).cast(unsigned_dtype(to)).flatten(-2), dtype);
  const Tensor placed = bits.cast(wide).unflatten(-1, {size(-1) / parts, parts}) << shifts;
  return same_size_bitcast(reduced(Op::kAdd, placed, {ndim()}, false), dtype);
}

Tensor Tensor::contiguous_backward() const { return primitive::with_stored_gradient(*this); }

Tensor Tensor::update(const Tensor& value) const {
  if (kind_of(value.dtype()) > kind_of(dtype())) {
    fail<TypeError>("in-place op: a result of {} cannot be stored in a tensor of {}", name(value.dtype()),
                    name(dtype()));
  }
  primitive::update(*this, broadcast_to("in-place op", value.cast(dtype()), shape()));
  return *this;
}

}  // namespace gradine
