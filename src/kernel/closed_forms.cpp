#include "kernel/closed_forms.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "kernel/access.h"
#include "symbolic/index.h"
#include "symbolic/simplify.h"

namespace gradine::internal {
namespace {

/// A shorter loop is as quick as its closed form.
constexpr int64_t kLeastSaving = 8;

/// A term that is `value` where `mask` holds, and zero elsewhere.
struct Masked {
  Node mask;
  Node value;
};

bool is_indicator(const Node& node) {
  if (node.is(Op::kCast)) return node[0].dtype() == DType::kBool;
  return node.is(Op::kWhere) && node[1].is(Op::kConst) && is_constant(node[2], 0);
}

std::optional<Masked> as_indicator(Node node) {
  const DType dtype = node.dtype();
  // Casts keep zero, so the mask shows through them.
  Nodes casts;
  for (; node.is(Op::kCast) && !is_indicator(node); node = Node(node[0])) casts.push_back(node);
  if (!is_indicator(node)) return std::nullopt;
  Node value = node.is(Op::kCast) ? constant(1, node.dtype()) : node[1];
  for (auto each = casts.rbegin(); each != casts.rend(); ++each) value = simplify_root(cast(value, each->dtype()));
  return Masked{node[0], cast(value, dtype)};
}

/// A float times a mask's zero is not zero if it is NaN or infinite, so `unpicked` gets the factor to look at for
/// those.
std::optional<Masked> as_masked(const Node& term, Node& unpicked) {
  if (term.is(Op::kWhere) && is_constant(term[2], 0)) return Masked{term[0], term[1]};
  if (!term.is(Op::kMul)) return as_indicator(term);
  for (const size_t side : {0, 1}) {
    const std::optional<Masked> factor = as_indicator(term[side]);
    if (!factor) continue;
    if (is_float(term.dtype()) && !term[1 - side].is(Op::kConst)) unpicked = term[1 - side];
    if (is_float(term.dtype()) && term[1 - side].is(Op::kConst) && !std::isfinite(term[1 - side].as<Value>().real()))
      continue;
    return Masked{factor->mask, build(Op::kMul, {factor->value, term[1 - side]})};
  }
  return std::nullopt;
}

/// `node` as `counter` plus an offset that does not depend on it.
std::optional<Node> offset_from(const Node& node, const Node& counter) {
  const Node& index = node.is(Op::kCast) && node[0].bounds() == node.bounds() ? node[0] : node;
  return is_index(index) && stride_along(index, counter) == 1 ? std::optional(index - counter) : std::nullopt;
}

/// A comparison of `counter` with something that does not depend on it, as the range [first, end) that passes.
struct Span {
  Node first;
  Node end;
  bool single = false;
};

std::optional<Span> span_of(const Node& condition, const Axis& axis) {
  const bool is_equality = condition.is(Op::kEqual);
  if (!is_equality && !condition.is(Op::kLess) && !condition.is(Op::kLessEqual)) return std::nullopt;
  if (!is_int(condition[0].dtype()) || condition[0].dtype() == DType::kUInt64) return std::nullopt;
  if (is_index(condition[0]) && stride_along(condition[0], axis.counter) == -1 && condition.is(Op::kLess) &&
      is_index(condition[1]) && !depends_on(condition[1], axis.counter)) {
    return Span{condition[0] + axis.counter - condition[1] + 1, axis.size};
  }
  for (const size_t side : {0, 1}) {
    const std::optional<Node> offset = offset_from(condition[side], axis.counter);
    if (!offset || depends_on(condition[1 - side], axis.counter)) continue;
    // Far outside the axis all values act alike, and clamping them keeps the arithmetic from wrapping.
    const Node other = simplify_root(cast(condition[1 - side], DType::kInt64));
    const Node limited = build(Op::kMin, {build(Op::kMax, {other, integer(offset->bounds().min - 1)}),
                                          integer(offset->bounds().max + axis.extent())});
    const Node place = limited - *offset;
    if (is_equality) return Span{place, place + 1, true};
    const bool strict = condition.is(Op::kLess);
    return side == 0 ? Span{integer(0), place + (strict ? 0 : 1)} : Span{place + (strict ? 1 : 0), axis.size};
  }
  return std::nullopt;
}

Node is_not_finite(const Node& x) {
  return cast(elementwise(Op::kNotEqual, {elementwise(Op::kSub, {x, x}), constant(Value{}, x.dtype())}), DType::kInt64);
}

/// How many of `factor`'s values along `axis` are not finite, from a kernel of its own. No node if that saves nothing.
Node count_not_finite(const Node& factor, const Kernel& kernel, const Axis& axis, const Helper& helper) {
  if (footprint(factor, kernel) * kLeastSaving > kernel.points(Role::kParallel) * kernel.points(Role::kReduce))
    return {};
  Kernel counting = kernel;
  Node index = integer(0);
  for (Axis& each : counting.axes) {
    if (each.counter == axis.counter) continue;
    each.role = Role::kParallel;
    if (depends_on(factor, each.counter)) {
      index = index * each.extent() + each.counter;
    } else {
      each.size = integer(1);
    }
  }
  const Node counts = helper.new_buffer(DType::kInt64, extent_of(index));
  counting.reductions = {{Op::kAdd, is_not_finite(factor)}};
  counting.stores = {store(counts, index, accumulator(0, DType::kInt64))};
  helper.run_first(counting);
  return load(counts, index);
}

/// The sum of `term` over `axis`, or no node.
Node summed(const Node& term, const Kernel& kernel, const Axis& axis, const Helper& helper) {
  Node unpicked;
  const std::optional<Masked> masked = as_masked(term, unpicked);
  if (!masked) return {};
  const Node zero = constant(Value{}, term.dtype());
  const Nodes conditions = conjuncts(masked->mask);
  for (const Node& condition : conditions) {
    const std::optional<Span> span = span_of(condition, axis);
    if (!span || !span->single) continue;
    const Node place = minimum(maximum(span->first, integer(0)), integer(axis.extent() - 1));
    Transform at_place = substitution({{condition, boolean(true)}, {axis.counter, place}});
    const Node picks = both(inside(span->first, axis.size), at_place(masked->mask));
    Node picked = select(picks, at_place(masked->value), zero);
    if (!unpicked) return picked;
    const Node count = count_not_finite(unpicked, kernel, axis, helper);
    if (!count) return {};
    const Node others = elementwise(Op::kLess, {select(picks, at_place(is_not_finite(unpicked)), integer(0)), count});
    return select(others, constant(std::numeric_limits<double>::quiet_NaN(), term.dtype()), picked);
  }
  if (unpicked || depends_on(masked->value, axis.counter)) return {};

  Span range{integer(0), axis.size};
  Node rest = boolean(true);
  for (const Node& condition : conditions) {
    if (!depends_on(condition, axis.counter)) {
      rest = both(rest, condition);
    } else if (const std::optional<Span> span = span_of(condition, axis)) {
      range = {maximum(range.first, span->first), minimum(range.end, span->end)};
    } else {
      return {};
    }
  }
  const Node count = simplify_root(cast(range.end - range.first, term.dtype()));
  return select(both(rest, less(range.first, range.end)), build(Op::kMul, {count, masked->value}), zero);
}

}  // namespace

Kernel with_closed_forms(Kernel kernel, const Helper& helper) {
  if (kernel.reductions.size() != 1 || kernel.reductions[0].combine != Op::kAdd || !is_true(kernel.gate)) return kernel;
  Node& term = kernel.reductions[0].value;
  for (const int position : kernel.axes_with(Role::kReduce)) {
    if (kernel.axes[position].extent() < kLeastSaving) continue;
    if (const Node sum = summed(term, kernel, kernel.axes[position], helper)) {
      term = sum;
      kernel.axes[position].size = integer(1);
    }
  }
  return kernel;
}

}  // namespace gradine::internal
