// Gathering and scattering along one axis, and selecting by a mask.
#include "tensor/ops/common.h"

namespace gradine {
using namespace internal::ops;
namespace {

Tensor at_least_vector(const Tensor& x) { return x.ndim() == 0 ? x.flatten() : x; }

/// Whether `inner` has outer's rank and, apart from along `free_axis`, fits in it.
bool lies_within(const Tensor& inner, const Tensor& outer, int free_axis = -1) {
  if (inner.ndim() != outer.ndim()) return false;
  for (int axis = 0; axis < inner.ndim(); ++axis) {
    if (axis != free_axis && !holds_at_most(inner.size(axis), outer.size(axis))) return false;
  }
  return true;
}

/// For each element of `index`, its own place in `x`, except that `index` says where along `axis`.
std::vector<Tensor> places_along(std::string_view op, const Tensor& x, int axis, const Tensor& index) {
  axis = resolve_axis(op, axis, x.ndim());
  check_integers(op, "the indices", index);
  if (!lies_within(index, x, axis)) {
    fail<ValueError>("{}: indices of shape {} do not fit {} apart from along axis {}", op, to_string(index.shape()),
                     to_string(x.shape()), axis);
  }
  std::vector<Tensor> places;
  for (int other = 0; other < x.ndim(); ++other) {
    places.push_back(other == axis ? primitive::checked_indices(index, x.size(axis))
                                   : broadcast_to(op, positions(index.size(other), other, x.ndim()), index.shape()));
  }
  return places;
}

struct Scatter {
  Scatter(std::string_view op, const Tensor& x, int axis, const Tensor& index, const Operand& source)
      : base(at_least_vector(x)),
        places(places_along(op, base, axis, at_least_vector(index))),
        values(as_tensor(source, x.dtype())) {
    if (source.is_tensor() && source.tensor().dtype() != x.dtype()) {
      fail<TypeError>("{}: cannot scatter {} into {}", op, name(source.tensor().dtype()), name(x.dtype()));
    }
    if (values.ndim() > 0 && !lies_within(places[0], values)) {
      fail<ValueError>("{}: indices of shape {} need more values than {}", op, to_string(index.shape()),
                       to_string(values.shape()));
    }
    values = values.ndim() == 0 ? values.expand(places[0].shape()) : values.shrink_to(places[0].shape());
  }

  Tensor fold(Op combine, const Tensor& start, const Tensor& items) const {
    if (start.dtype() != DType::kBool) return primitive::scatter(start, places, items, combine);
    const Op for_bytes = combine == Op::kAdd ? Op::kMax : combine;
    return fold(for_bytes, start.cast(DType::kUInt8), items.cast(DType::kUInt8)).cast(DType::kBool);
  }

  /// `base`, with `identity` wherever a value lands.
  Tensor cleared(Scalar identity) const { return primitive::scatter(base, places, values.full_like(identity)); }

  /// The elements that equal the result share its gradient evenly.
  Tensor extreme(Op combine, const Tensor& start) const {
    const Tensor result = fold(combine, start, values).detach();
    if (!result.is_floating_point()) return result;
    const Tensor stayed = start == result;
    const Tensor won = values == primitive::gather(result, places);
    const Tensor ties = fold(Op::kAdd, stayed.cast(DType::kInt32), won.cast(DType::kInt32));
    return primitive::with_gradient_of(result,
                                       fold(Op::kAdd, stayed.where(start, 0), won.where(values, 0)) / ties.maximum(1));
  }

  Tensor combined(Combine combine, bool include_self) const {
    const auto start = [&](Scalar identity) { return include_self ? base : cleared(identity); };
    if (combine == Combine::kMax) return extreme(Op::kMax, start(lowest(base.dtype())));
    if (combine == Combine::kMin) return extreme(Op::kMin, start(highest(base.dtype())));
    if (combine == Combine::kProd) {
      const Tensor first = start(1);
      return differentiable_product(
          [&](Op op, const auto& prepare) { return fold(op, prepare(first), prepare(values)); });
    }
    const DType wide = accumulator_dtype(base.dtype());
    const Tensor sum = fold(Op::kAdd, start(0).cast(wide), values.cast(wide));
    if (combine == Combine::kSum) return is_float(wide) ? sum.cast(base.dtype()) : sum;
    const Tensor count =
        fold(Op::kAdd, base.full_like(include_self, DType::kInt32), values.ones_like(DType::kInt32)).maximum(1);
    return (sum / count).cast(float_dtype(base.dtype()));
  }

  Tensor base;
  std::vector<Tensor> places;
  Tensor values;
};

/// The flat positions of the first `size` true elements, or of all of them. Places that are left over hold -1.
Tensor true_positions(std::string_view op, const Tensor& mask, std::optional<int64_t> size) {
  if (size && *size < 0) fail<ValueError>("{}: the size must not be negative, but is {}", op, *size);
  const Tensor flags = mask.flatten().cast(DType::kInt64);
  const int64_t count = size ? *size : flags.sum().item<int64_t>();
  const Tensor rank = flags.cumsum() - 1;
  // What is not wanted goes to one spare place at the end.
  const Tensor slots = ((flags != 0) & (rank < count)).where(rank, count);
  const Tensor filled =
      Tensor::full({count + 1}, -1, DType::kInt64, mask.device()).scatter(0, slots, primitive::iota(flags.size(0)));
  return narrow(filled, 0, 0, count);
}

}  // namespace

Tensor Tensor::gather(int axis, const Tensor& index) const {
  const Tensor source = at_least_vector(*this);
  return reshaped(primitive::gather(source, places_along("gather", source, axis, at_least_vector(index))),
                  index.shape());
}

Tensor Tensor::scatter(int axis, const Tensor& index, const Operand& source, std::optional<Combine> combine) const {
  const Scatter job("scatter", *this, axis, index, source);
  return reshaped(
      combine ? job.combined(*combine, true).cast(dtype()) : primitive::scatter(job.base, job.places, job.values),
      shape());
}

Tensor Tensor::scatter_reduce(int axis, const Tensor& index, const Tensor& source, Combine combine,
                              bool include_self) const {
  return reshaped(Scatter("scatter_reduce", *this, axis, index, source).combined(combine, include_self), shape());
}

Tensor Tensor::masked_select(const Tensor& mask, std::optional<int64_t> size, Scalar fill_value) const {
  if (mask.dtype() != DType::kBool)
    fail<TypeError>("masked_select: the mask must hold bools, not {}", name(mask.dtype()));
  const Shape joint = broadcast_shapes("masked_select", shape(), mask.shape());
  const Tensor flat = expand(joint).flatten();
  // Position -1 is then the fill value.
  const Tensor source = size ? flat.pad({{0, 1}}, PadMode::kConstant, fill_value).cast(dtype()) : flat;
  return take(source, 0, true_positions("masked_select", mask.expand(joint), size));
}

Tensor Tensor::nonzero(std::optional<int64_t> size, Scalar fill_value) const {
  const Tensor flat = true_positions("nonzero", cast(DType::kBool), size);
  if (ndim() == 0) return zeros({flat.size(0), 0}, DType::kInt32, device());
  std::vector<Tensor> columns;
  for (int axis = 0; axis < ndim(); ++axis) {
    columns.push_back(flat.floor_div(count_over(shape(), axis_range(axis + 1, ndim()))) % shape()[axis]);
  }
  return (flat < 0).unsqueeze(1).where(fill_value, stack(columns, 1)).cast(DType::kInt32);
}

Tensor Tensor::one_hot(int64_t num_classes) const {
  check_integers("one_hot", "the classes", *this);
  if (num_classes < -1) fail<ValueError>("one_hot: cannot have {} classes", num_classes);
  if (num_classes == -1) num_classes = std::max<int64_t>(max().item<int64_t>() + 1, 0);
  return (unsqueeze(-1).cast(DType::kInt64) == primitive::iota(num_classes)).cast(DType::kInt32);
}

}  // namespace gradine
