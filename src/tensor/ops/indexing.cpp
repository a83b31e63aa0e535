// Reading and writing by NumPy-style indices.
//
// Positions, slices and new axes are applied first and give a view. Tensors then pick from that view.
#include <algorithm>

#include "tensor/ops/common.h"

namespace gradine {
using namespace internal::ops;
namespace {

using Kind = Index::Kind;

/// A tensor of integers for one axis of a view, or of bools for as many axes as it has.
struct Picker {
  int axis;
  Tensor tensor;
};

struct Selection {
  Tensor view;
  std::vector<Picker> pickers;
};

bool is_mask(const Tensor& x) { return x.dtype() == DType::kBool; }

int axes_used(const Index& index) {
  if (index.kind() == Kind::kTensor) return is_mask(index.tensor()) ? index.tensor().ndim() : 1;
  return index.kind() == Kind::kPosition || index.kind() == Kind::kSlice ? 1 : 0;
}

Dim from_start(const Dim& position, const Dim& size) {
  return !holds_at_most(0, position) && holds_at_most(position, -1) ? position + size : position;
}

/// A slice's bound, moved up by `shift`, as an offset in [0, size]. A symbolic one is checked instead of clamped, so
/// that the slice from p to p + n has the length n.
Dim slice_bound(const Dim& given, const Dim& size, int shift) {
  const Dim position = from_start(given, size);
  if (!given.is_symbolic()) return smaller(larger(position, -shift), size - shift) + shift;
  if (!holds_at_most(-shift, position) || !holds_at_most(position + shift, size)) {
    fail<IndexError>("index: the slice bound {} is {}, which is out of range for an axis of size {}", to_string(given),
                     given.current(), size.current());
  }
  return position + shift;
}

Tensor pick_position(const Tensor& x, int axis, const Dim& given) {
  const Dim position = from_start(given, x.size(axis));
  if (!holds_at_most(0, position) || !holds_at_most(position, x.size(axis) - 1)) {
    fail<IndexError>("index: {} is out of range for an axis of size {}", given.current(), x.size(axis).current());
  }
  return reshaped(narrow(x, axis, position, 1), without_axes(x.shape(), {axis}));
}

Tensor pick_slice(const Tensor& x, int axis, const Slice& slice) {
  if (slice.step == 0) fail<ValueError>("index: a slice's step must not be 0");
  const Dim size = x.size(axis);
  const bool backwards = slice.step < 0;
  // Going backwards, the elements lie in (stop, start], so both bounds move up by one.
  const int shift = backwards ? 1 : 0;
  const auto bound = [&](const std::optional<Dim>& given, const Dim& fallback) {
    return given ? slice_bound(*given, size, shift) : fallback;
  };
  const Dim begin = bound(backwards ? slice.stop : slice.start, 0);
  const Dim end = bound(backwards ? slice.start : slice.stop, size);
  Tensor part = narrow(x, axis, begin, larger(end - begin, 0));
  if (backwards) part = primitive::flip(part, {axis});
  const int64_t longest = std::max<int64_t>(part.size(axis).max(), 1);
  const int64_t step = std::abs(std::clamp(slice.step, -longest, longest));
  return step == 1 ? part : primitive::stride(part, axis, step);
}

void check_picker(const Tensor& view, int axis, const Tensor& picker) {
  if (picker.is_floating_point())
    fail<IndexError>("index: a tensor of indices must hold integers or bools, not {}", name(picker.dtype()));
  if (is_mask(picker) && !std::equal(picker.shape().begin(), picker.shape().end(), view.shape().begin() + axis)) {
    fail<IndexError>("index: a mask of shape {} does not match {} from axis {} on", to_string(picker.shape()),
                     to_string(view.shape()), axis);
  }
}

Selection select(const Tensor& x, const std::vector<Index>& indices) {
  int used = 0;
  int ellipses = 0;
  for (const Index& index : indices) {
    used += axes_used(index);
    ellipses += index.kind() == Kind::kEllipsis ? 1 : 0;
  }
  if (ellipses > 1) fail<IndexError>("index: there may be only one ellipsis");
  if (used > x.ndim()) fail<IndexError>("index: {} indices are too many for the shape {}", used, to_string(x.shape()));

  Selection selection{x, {}};
  Tensor& view = selection.view;
  int axis = 0;
  for (const Index& index : indices) {
    switch (index.kind()) {
      case Kind::kPosition: view = pick_position(view, axis, index.position()); break;
      case Kind::kSlice: view = pick_slice(view, axis++, index.slice()); break;
      case Kind::kNewAxis: view = view.unsqueeze(axis++); break;
      case Kind::kEllipsis: axis += x.ndim() - used; break;
      case Kind::kTensor:
        check_picker(view, axis, index.tensor());
        if (axes_used(index) == 0) view = view.unsqueeze(axis);  // a lone bool picks from a new axis
        selection.pickers.push_back({axis, axes_used(index) == 0 ? index.tensor().flatten() : index.tensor()});
        axis += std::max(axes_used(index), 1);
        break;
    }
  }
  return selection;
}

std::vector<Picker> masks_to_integers(const std::vector<Picker>& pickers) {
  std::vector<Picker> integers;
  for (const auto& [axis, tensor] : pickers) {
    if (!is_mask(tensor)) {
      integers.push_back({axis, tensor});
      continue;
    }
    const Tensor places = tensor.nonzero();
    for (int i = 0; i < tensor.ndim(); ++i) integers.push_back({axis + i, places[{Slice{}, i}]});
  }
  return integers;
}

Shape joint_shape(const std::vector<Picker>& pickers) {
  Shape shape;
  try {
    for (const Picker& picker : pickers) shape = broadcast_shapes("index", shape, picker.tensor.shape());
  } catch (const ValueError& error) {
    throw IndexError(error.what());
  }
  return shape;
}

/// An index for each axis of `view`, in the shape of what is picked. The pickers' axes take the place of the axes that
/// they pick from if those are neighbours, and otherwise come first.
std::vector<Tensor> coordinates(const Tensor& view, const std::vector<Picker>& pickers) {
  std::vector<int> picked;
  for (const Picker& picker : pickers) picked.push_back(picker.axis);
  const Shape joint = joint_shape(pickers);
  const int joint_rank = static_cast<int>(joint.size());
  const int joint_at = picked.back() - picked.front() + 1 == std::ssize(picked) ? picked.front() : 0;
  Shape shape = without_axes(view.shape(), picked);
  shape.insert(shape.begin() + joint_at, joint.begin(), joint.end());
  const int rank = static_cast<int>(shape.size());

  std::vector<Tensor> result;
  auto picker = pickers.begin();
  for (int axis = 0, kept = 0; axis < view.ndim(); ++axis) {
    if (picker != pickers.end() && picker->axis == axis) {
      const Tensor checked = primitive::checked_indices((picker++)->tensor, view.size(axis));
      Shape placed = checked.shape();
      placed.insert(placed.end(), rank - joint_at - joint_rank, 1);
      placed.insert(placed.begin(), rank - placed.size(), 1);
      result.push_back(broadcast_to("index", reshaped(checked, placed), shape));
    } else {
      result.push_back(
          broadcast_to("index", positions(view.size(axis), kept < joint_at ? kept : kept + joint_rank, rank), shape));
      ++kept;
    }
  }
  return result;
}

/// Broadcasts `value`, which may have extra leading axes of size 1.
Tensor fit_value(const Tensor& value, const Shape& shape) {
  const int extra = value.ndim() - static_cast<int>(shape.size());
  return broadcast_to("indexed assignment", extra > 0 ? value.squeeze(axis_range(0, extra)) : value, shape);
}

}  // namespace

Tensor internal::ops::take(const Tensor& x, int axis, const Tensor& indices) {
  return primitive::gather(x, coordinates(x, {{axis, indices}}));
}

Tensor Tensor::operator[](const std::vector<Index>& indices) const {
  const auto [picked_from, pickers] = select(*this, indices);
  if (pickers.empty()) return picked_from;
  return primitive::gather(picked_from, coordinates(picked_from, masks_to_integers(pickers)));
}

Tensor Tensor::set(const std::vector<Index>& indices, const Operand& value) const {
  const auto [target, pickers] = select(*this, indices);
  const Tensor values = as_tensor(value, dtype());
  if (pickers.empty()) {
    primitive::update(target, fit_value(values, target.shape()));
  } else if (pickers.size() == 1 && is_mask(pickers[0].tensor) && values.numel() == 1) {
    // This does not read the mask, so it works under the JIT.
    const auto& [axis, mask] = pickers[0];
    Shape placed = mask.shape();
    placed.resize(target.ndim() - axis, 1);
    primitive::update(target, reshaped(mask, placed).where(reshaped(values, {}), target));
  } else {
    const std::vector<Tensor> places = coordinates(target, masks_to_integers(pickers));
    primitive::update(target, primitive::scatter(target, places, fit_value(values, places[0].shape())));
  }
  return *this;
}

}  // namespace gradine
