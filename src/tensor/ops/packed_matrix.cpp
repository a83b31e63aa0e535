// The rows of a packed matrix lie in panels two vectors wide: (panels, ..., rows of a panel). A product then reads it
// from front to back, with each lane working on a row of its own. Where the rows are split among devices, each run
// of them is padded to whole panels, so that no panel is shared.
#include <algorithm>
#include <limits>

#include "gradine/context.h"
#include "gradine/quantized.h"
#include "runtime/device.h"
#include "support/arithmetic.h"
#include "tensor/ops/blocks.h"
#include "tensor/ops/common.h"

namespace gradine {
using namespace internal::ops;
namespace {

constexpr std::string_view kOp = "PackedMatrix";

int64_t output_runs(const MatrixSplit& split) { return split.axis == 0 && !split.devices.empty() ? split.runs : 1; }

/// `axis` as (groups, size), with zeros at its end.
Tensor in_groups(const Tensor& x, int axis, int64_t groups, int64_t size) {
  const Tensor padded = x.size(axis) == groups * size ? x : x.pad_to(with_size(x.shape(), axis, groups * size));
  return padded.unflatten(axis, {groups, size});
}

/// `matrix` is (outputs, inputs or blocks, ...). This comes before any decoding, so that a file's matrix is still one
/// stretch of it, of which each device is sent only its part.
Tensor dealt(const Tensor& matrix, const MatrixSplit& split) {
  const auto& [devices, axis, runs] = split;
  if (devices.empty()) return matrix;
  if (axis != 0 && axis != 1) fail<ValueError>("{}: it has no axis {} to split", kOp, axis);
  if (runs < std::ssize(devices)) fail<ValueError>("{}: {} runs are too few for {} devices", kOp, runs, devices.size());
  const int64_t size = matrix.size(axis).value();
  if (axis == 1 && size % runs != 0)
    fail<ValueError>("{}: its {} inputs or blocks do not make {} equal runs", kOp, size, runs);
  return in_groups(matrix, axis, runs, internal::ceil_divide(size, runs)).shard(devices, axis).flatten(axis, axis + 1);
}

std::vector<Tensor> in_panels(std::vector<Tensor> parts, int64_t runs) {
  const int64_t width = std::max(2 * internal::find_device(parts[0].device()).target().vector_bytes / 4, 1);
  for (Tensor& part : parts) {
    const int64_t run = part.size(0).value() / runs;
    const Tensor rows = part.detach().unflatten(0, {runs, run});
    const Tensor panels = in_groups(rows, 1, internal::ceil_divide(run, width), width).flatten(0, 1);
    part = primitive::own(primitive::row_major(move_axis(panels, 1, panels.ndim() - 1)));
  }
  realize(parts);
  return parts;
}

/// Each as (panels, rows of a panel, ...).
std::vector<Tensor> by_rows(std::vector<Tensor> parts) {
  for (Tensor& part : parts) part = move_axis(part, part.ndim() - 1, 1);
  return parts;
}

/// `weights` is (panels, rows, ...) and `x` is (count, inputs). Gives (count, panels, rows).
Tensor multiply_many(const Tensor& weights, const Tensor& x) {
  Shape shape = weights.shape();
  shape[0] = shape[1] = 1;
  shape.insert(shape.begin(), x.size(0));
  return primitive::row_major(contract(kOp, x.reshape(shape), weights.unsqueeze(0), weights.ndim() - 2));
}

/// One row of inputs leaves nothing to share the cost of decoding. So they are rounded to 16 bits, in steps of each
/// group's own, and codes are multiplied as integers, two to a lane. A group is scaled once it has been summed.
Tensor multiply_one(const Groups& groups, const Tensor& x) {
  constexpr double kSteps = 32767;
  const Tensor scale = groups.scale();
  const Tensor inputs = x.reshape({scale.size(-2), scale.size(-1), groups.size()});
  const Tensor peak = inputs.abs().max(-1, kKeepDim).maximum(std::numeric_limits<float>::min());
  const Tensor rounded = (inputs / peak * kSteps).round().cast(DType::kInt32).contiguous();
  const Tensor totals = rounded.sum(-1);
  // A mask leaves a word's first and third codes in its halves, or after a shift, its second and fourth.
  const Tensor fours = rounded.unflatten(-1, {-1, 2, 2});
  const Tensor pairs =
      ((fours[{kEllipsis, 0, Slice{}}] & 0xFFFF) | (fours[{kEllipsis, 1, Slice{}}] << 16)).contiguous();
  Tensor sum = totals * -groups.zero();
  for (int64_t word = 0; word < groups.size() / 4; ++word) {
    const Tensor codes = groups.codes(word);
    for (const int odd : {0, 1}) {
      const Tensor two = ((codes >> (8 * odd)) & 0x00FF00FF).bitcast(DType::kInt32);
      sum = sum + elementwise(kOp, Op::kDotPairs, {two, pairs[{kEllipsis, word, odd}]});
    }
  }
  const std::optional<Tensor> offset = groups.offset();
  const Tensor scaled = sum.cast(DType::kFloat32) * scale;
  const Tensor terms = offset ? scaled + *offset * totals.cast(DType::kFloat32) : scaled;
  return (terms * (peak.squeeze(-1) * (1 / kSteps))).sum({-2, -1}).unsqueeze(0);
}

/// Gives (runs, ..., inputs), for `places` within a run.
Tensor rows_of_each_run(const std::vector<Tensor>& parts, std::optional<Quantization> type, int64_t runs,
                        const Tensor& places) {
  const int64_t width = parts[0].size(-1).value();
  std::vector<Tensor> found = by_rows(parts);
  for (Tensor& part : found)
    part = part.unflatten(0, {runs, part.size(0) / runs})[{Slice{}, places.floor_div(width), places % width}];
  return type ? Groups(found, *type).values().flatten(-4) : found[0].cast(DType::kFloat32);
}

}  // namespace

PackedMatrix::PackedMatrix(const Tensor& weights, const MatrixSplit& split) : output_runs_(output_runs(split)) {
  if (weights.ndim() != 2)
    fail<ValueError>("{}: the shape {} is not (outputs, inputs)", kOp, to_string(weights.shape()));
  if (!weights.is_floating_point()) fail<TypeError>("{}: weights are floats, not {}", kOp, name(weights.dtype()));
  outputs_ = weights.size(0).value();
  inputs_ = weights.size(1).value();
  parts_ = in_panels({dealt(weights, split)}, output_runs_);
}

PackedMatrix::PackedMatrix(const Tensor& blocks, Quantization type, const MatrixSplit& split)
    : output_runs_(output_runs(split)), type_(type) {
  if (blocks.ndim() != 3)
    fail<ValueError>("{}: the shape {} is not (outputs, blocks, bytes)", kOp, to_string(blocks.shape()));
  outputs_ = blocks.size(0).value();
  inputs_ = blocks.size(1).value() * block_size(type).elements;
  parts_ = in_panels(split_blocks(dealt(block_halves(kOp, blocks, type), split), type), output_runs_);
}

Tensor PackedMatrix::operator()(const Tensor& x) const {
  if (x.ndim() == 0 || x.size(-1) != inputs_)
    fail<ValueError>("{}: cannot multiply {} by a matrix with {} inputs", kOp, to_string(x.shape()), inputs_);
  const Dim count = count_over(x.shape(), axis_range(0, x.ndim() - 1));
  const Tensor flat = x.cast(DType::kFloat32).reshape({count, inputs_});
  const std::vector<Tensor> rows = by_rows(parts_);
  Tensor product = multiply_many(type_ ? Groups(rows, *type_).values() : rows[0].cast(DType::kFloat32), flat);
  if (type_ && count == 1 && settings().int_dot)
    product = primitive::with_gradient_of(multiply_one(Groups(rows, *type_), flat), product);
  const Tensor padded = product.unflatten(1, {output_runs_, product.size(1) / output_runs_}).flatten(2);
  const Tensor runs = narrow(padded, 2, 0, internal::ceil_divide(outputs_, output_runs_));
  return narrow(runs.flatten(1), 1, 0, outputs_).reshape(with_size(x.shape(), x.ndim() - 1, outputs_));
}

Tensor PackedMatrix::rows(const Tensor& indices) const {
  check_integers(kOp, "indices", indices);
  const Tensor wanted = primitive::checked_indices(indices, outputs_);
  if (output_runs_ == 1) return rows_of_each_run(parts_, type_, 1, wanted)[0];
  // Every run gives a row, and all but one are masked, so that no device reads another's weights.
  const int64_t run = internal::ceil_divide(outputs_, output_runs_);
  const Tensor found = rows_of_each_run(parts_, type_, output_runs_, wanted % run);
  return (positions(output_runs_, 0, found.ndim()) == wanted.floor_div(run).unsqueeze(-1)).where(found, 0).sum(0);
}

}  // namespace gradine
