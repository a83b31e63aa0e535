#include "fusion/gpu/parallel.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "fusion/graph_ops.h"
#include "fusion/index_map.h"
#include "fusion/radix_sort.h"
#include "ir/walk.h"
#include "support/arithmetic.h"

namespace gradine::internal {
namespace {

/// Shorter chains take less time than the launches that would replace them.
constexpr int64_t kLongScan = 256;
constexpr int64_t kLongScatter = 1024;
constexpr int64_t kBlock = 64;

Node resized(Op op, const Node& x, size_t axis, const Dim& offset, const Dim& size) {
  Shape shape = x.shape();
  Shape offsets(shape.size(), 0);
  shape[axis] = size;
  offsets[axis] = offset;
  return shape == x.shape() ? x : derive(op, x, shape, Offsets{offsets});
}

/// Each element is the one `distance` before it, or after it if that is negative. Zeros come in at the end.
Node shifted(const Node& x, size_t axis, int64_t distance) {
  const Dim length = x.shape()[axis];
  const Node padded = resized(Op::kPad, x, axis, std::max<int64_t>(distance, 0), length + std::abs(distance));
  return resized(Op::kShrink, padded, axis, std::max<int64_t>(-distance, 0), length);
}

const Node& without_movement(const Node& node) {
  const Node* source = &node;
  while (is_movement(source->op())) source = &(*source)[0];
  return *source;
}

/// How long its blocks should be; 0 if it is better left whole.
int64_t block_length(const Node& scan, size_t axis, const GroupLimits& limits) {
  const int64_t length = scan.shape()[axis].max();
  const bool must = length > limits.steps / 2;
  if (!must && (length <= kLongScan || max_numel(scan.shape()) / length >= length)) return 0;
  const Op combine = scan.as<Combiner>().op;
  if (!is_float(scan.dtype()) || combine == Op::kMax || combine == Op::kMin) return kBlock;
  // A block's product can overflow where the running product does not. And the totals of blocks are summed in order, so
  // that a running sum of terms that are not negative never falls.
  if (!must && (combine == Op::kMul || without_movement(scan[0]).is(Op::kScan))) return 0;
  return std::llround(std::sqrt(length));
}

/// The recursion ends after a few levels, since each has a fraction of the length.
Node in_blocks(const Node& scan, const GroupLimits& limits) {
  const Op combine = scan.as<Combiner>().op;
  const auto axis = static_cast<size_t>(std::countr_zero(scan.as<Combiner>().axes));
  const int64_t block = block_length(scan, axis, limits);
  if (block == 0) return scan;
  const auto scanned = [&](const Node& x, size_t along) {
    return derive(Op::kScan, x, x.shape(), Combiner{combine, uint64_t{1} << along});
  };
  const Node whole = resized(Op::kPad, scan[0], axis, 0, round_up(scan.shape()[axis].max(), block));
  Shape shape = whole.shape();
  shape[axis] = shape[axis].value() / block;
  shape.insert(shape.begin() + static_cast<ptrdiff_t>(axis) + 1, block);

  const Node within = scanned(reshaped(whole, shape), axis + 1);
  const Node totals = in_blocks(scanned(resized(Op::kShrink, within, axis + 1, block - 1, 1), axis), limits);
  const Node is_first = elementwise(Op::kLess, {positions_along(shape, axis), integer(1)});
  const Node joined = elementwise(combine, {expanded(shifted(totals, axis, 1), shape), within});
  const Node all = reshaped(elementwise(Op::kWhere, {is_first, within, joined}), whole.shape());
  return resized(Op::kShrink, all, axis, 0, scan.shape()[axis]);
}

/// The number of points along the axes of a scatter's values that are themselves indices, and so cannot collide.
int64_t independent_points(const Node& scatter) {
  Nodes counters;
  for (const Dim& size : scatter[1].shape()) counters.push_back(range(static_cast<int>(counters.size()), size.max()));
  NodeSet followed;
  for (Node index : scatter.operands().subspan(2)) {
    Nodes place = counters;
    for (; is_movement(index.op()); index = Node(index[0])) place = preimage_of(index, place).indices;
    if (index.is(Op::kIota) && place[0].is(Op::kRange)) followed.insert(place[0]);
  }
  int64_t points = 1;
  for (const Node& counter : followed) points *= extent_of(counter);
  return points;
}

bool is_long(const Node& scatter, const GroupLimits& limits) {
  if (scatter.as<Combiner>().unique) return false;
  const int64_t chains = independent_points(scatter);
  const int64_t length = max_numel(scatter[1].shape()) / chains;
  return length > std::min(std::max(kLongScatter, 16 * chains), limits.steps / 2);
}

/// Sorting brings the values for one place together. Each run is combined by doubling, and its last element is written.
Node by_sorting(const Node& scatter) {
  const Shape line{max_numel(scatter[1].shape())};
  const auto in_line = [&](Node x) {  // with symbolic sizes at their largest
    for (size_t axis = 0; axis < x.shape().size(); ++axis) x = resized(Op::kPad, x, axis, 0, x.shape()[axis].max());
    return reshaped(x, line);
  };
  Node keys = filled(0, DType::kInt64, scatter[1].shape());
  for (size_t axis = 0; axis < scatter.shape().size(); ++axis) {
    const Node scaled = elementwise(Op::kMul, {keys, integer(scatter.shape()[axis].max())});
    keys = elementwise(Op::kAdd, {scaled, scatter[axis + 2]});
  }
  const auto bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(max_numel(scatter.shape()))));
  // Only padding has the key zero.
  keys = in_line(cast(elementwise(Op::kAdd, {keys, integer(1)}), bits <= 32 ? DType::kUInt32 : DType::kUInt64));
  const Node order = reshaped(argsort_rows(reshaped(keys, {1, line[0]}), bits), line);
  const auto stored = [&](const Node& x) { return derive(Op::kContiguous, x, line); };
  const auto sorted = [&](const Node& x) { return Node::make(Op::kGather, x.dtype(), line, Nodes{in_line(x), order}); };
  keys = stored(sorted(keys));

  const Op combine = scatter.as<Combiner>().op;
  Node values = sorted(scatter[1]);
  for (int64_t reach = 1; combine != Op::kIdentity && reach < line[0].value(); reach *= 2) {
    const Node continues = elementwise(Op::kEqual, {shifted(keys, 0, reach), keys});
    values =
        stored(elementwise(Op::kWhere, {continues, elementwise(combine, {shifted(values, 0, reach), values}), values}));
  }
  Nodes operands{scatter[0], values};
  for (const Node& index : scatter.operands().subspan(2)) operands.push_back(sorted(index));
  const Node ends_run = elementwise(Op::kNotEqual, {shifted(keys, 0, -1), keys});
  operands.push_back(elementwise(Op::kAnd, {ends_run, elementwise(Op::kNotEqual, {keys, constant(0, keys.dtype())})}));
  return Node::make(Op::kScatter, scatter.dtype(), scatter.shape(), operands, Combiner{combine, 0, true});
}

}  // namespace

Nodes without_long_chains(Nodes outputs, const GroupLimits& limits) {
  Transform scatters([&](const Node& node, std::span<const Node> operands) {
    return node.is(Op::kScatter) && is_long(node, limits) ? by_sorting(node.with(operands)) : node.with(operands);
  });
  Transform scans([&](const Node& node, std::span<const Node> operands) {
    return node.is(Op::kScan) ? in_blocks(node.with(operands), limits) : node.with(operands);
  });
  for (Node& output : outputs) output = scans(scatters(output));
  return outputs;
}

}  // namespace gradine::internal
