// The primitives from which every tensor op is composed. Each has a gradient.
//
// They take arguments in normal form (axes not negative, shapes broadcast, dtypes promoted) and leave checking those,
// with a message that names the user's op, to the op.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "gradine/tensor.h"
#include "ir/op.h"

namespace gradine::internal::primitive {

/// A constant of shape (). It belongs to no device, so it combines with a tensor on any.
Tensor constant(Scalar value, DType dtype);
/// A size as an int64 of shape ().
Tensor size(const Dim& size);
/// The int64 tensor 0, 1, ..., count - 1.
Tensor iota(const Dim& count);
/// `x` as a tensor in its own right: not a view, and on `device` ("" for the default) if it is on none yet.
/// Factories end with this, so that what they return can be written to.
Tensor own(const Tensor& x, const std::string& device = {});

/// An elementwise op of ir/op.h. Operands share one shape or have shape (), and one dtype (after kWhere's condition).
/// On a tie, kMax and kMin give each operand half of the gradient.
Tensor apply(Op op, const std::vector<Tensor>& operands);
Tensor cast(const Tensor& x, DType dtype);
Tensor bitcast(const Tensor& x, DType dtype);

// Views. Writing through expand, pad or slide is an error.
Tensor reshape(const Tensor& x, const Shape& shape);
Tensor permute(const Tensor& x, const std::vector<int>& order);
/// Repeats axes of size 1. The rank stays.
Tensor expand(const Tensor& x, const Shape& shape);
/// Places `x` at `offsets` within zeros of `shape`.
Tensor pad(const Tensor& x, const Shape& offsets, const Shape& shape);
/// The part of `x` that starts at `offsets` and has `shape`.
Tensor shrink(const Tensor& x, const Shape& offsets, const Shape& shape);
Tensor flip(const Tensor& x, const std::vector<int>& axes);
/// Every `step`th element along `axis`, from the first. It can be written through.
Tensor stride(const Tensor& x, int axis, int64_t step);
/// Sliding windows over the last `sizes.size()` axes: (..., i1, i2) becomes (..., o1, o2, k1, k2).
Tensor windows(const Tensor& x, const std::vector<int64_t>& sizes, const std::vector<int64_t>& strides,
               const std::vector<int64_t>& dilations);

/// The transpose of `windows`: adds (..., o1, o2, k1, k2) up into (..., i1, i2), whose last sizes are `sizes`.
Tensor overlap_add(const Tensor& x, const Shape& sizes, const std::vector<int64_t>& strides,
                   const std::vector<int64_t>& dilations);

/// Who gets the gradient when several elements equal the maximum or minimum.
enum class Ties : uint8_t { kShared, kFirst };

/// Combines over `axes` with kAdd, kMul, kMax, kMin, kAnd or kOr, in x's dtype. The axes stay, with size 1.
Tensor reduce(Op combine, const Tensor& x, const std::vector<int>& axes, Ties ties = Ties::kShared);
/// The running kAdd, kMul, kMax or kMin along `axis`, each element included. Only kAdd has a gradient.
Tensor scan(Op combine, const Tensor& x, int axis);

/// `indices` as int64 in [0, size), negative ones counted from the end. One that is out of range raises an IndexError
/// when the result is computed. Give it the indices before they are broadcast.
Tensor checked_indices(const Tensor& indices, const Dim& size);
/// The same, but a negative one is out of range.
Tensor checked_labels(const Tensor& labels, const Dim& size);
/// out[p] = source[indices[0][p], indices[1][p], ...]. There is one int64 index for each axis of `source`, all of one
/// shape and in range: either checked, or a broadcast `iota`.
Tensor gather(const Tensor& source, const std::vector<Tensor>& indices);
/// `base`, with each values[p] in turn written to, or combined (kAdd, kMul, kMax, kMin) into, the place that `gather`
/// would read. Only plain writes and kAdd have a gradient.
Tensor scatter(const Tensor& base, const std::vector<Tensor>& indices, const Tensor& values,
               std::optional<Op> combine = std::nullopt);

/// Has `value`'s value, and the gradient that `proxy`, of the same shape and dtype, would have. `proxy` is never
/// computed.
Tensor with_gradient_of(const Tensor& value, const Tensor& proxy);
/// Has x's value, stored row-major whatever layout the compiler would choose.
Tensor row_major(const Tensor& x);
/// Has x's value, but the compiler does not know it: what is built on this is computed again.
Tensor recomputed(const Tensor& x);
/// Has x's value. The gradient that passes through it is stored.
Tensor with_stored_gradient(const Tensor& x);

/// An in-place op such as += or indexed assignment: as `assign`, but the value's history is kept for gradients.
void update(const Tensor& target, const Tensor& value);

}  // namespace gradine::internal::primitive
