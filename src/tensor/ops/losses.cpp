// Losses.
#include "tensor/ops/common.h"

namespace gradine {
using namespace internal::ops;
namespace {

/// The label that PyTorch ignores unless it is told another.
constexpr int64_t kIgnoredLabel = -100;

Tensor combine(const Tensor& losses, Reduction reduction) {
  return reduction == Reduction::kMean ? losses.mean() : reduction == Reduction::kSum ? losses.sum() : losses;
}

/// Class indices for the scores of a batch. Each tensor has the scores' rank, with size 1 along the class axis.
class Labels {
 public:
  Labels(std::string_view op, const Tensor& scores, int axis, const Tensor& target, int64_t ignored)
      : axis_(axis),
        labels_(checked(op, scores, axis, target).cast(DType::kInt64).unsqueeze(axis)),
        counted_(labels_ != ignored) {
    labels_ = primitive::checked_labels(counted_.where(labels_, 0), scores.size(axis));
  }

  Tensor pick(const Tensor& scores) const { return scores.gather(axis_, labels_); }
  /// For scores whose gradient is dense anyway. That of the pick then joins it, with no scatter into zeros.
  Tensor pick_densely(const Tensor& scores) const {
    const Tensor chosen = positions(scores.size(axis_), axis_, scores.ndim()) == labels_;
    return primitive::with_gradient_of(pick(scores), chosen.where(scores, 0).sum(axis_, kKeepDim));
  }
  Tensor pick_weights(const Tensor& weights) const { return take(weights, 0, labels_); }

  /// Leaves the ignored labels out, of a mean's denominator too.
  Tensor combine(const Tensor& losses, Reduction reduction, const std::optional<Tensor>& weights = {}) const {
    const Tensor kept = counted_.where(losses, 0);
    if (reduction == Reduction::kNone) return kept.squeeze(axis_);
    if (reduction == Reduction::kSum) return kept.sum();
    return kept.sum() / (weights ? counted_.where(*weights, 0) : counted_).sum();
  }

 private:
  static const Tensor& checked(std::string_view op, const Tensor& scores, int axis, const Tensor& target) {
    check_integers(op, "class indices", target);
    const Shape needed = without_axes(scores.shape(), {axis});
    if (target.shape() != needed) {
      fail<ValueError>("{}: scores of shape {} need class indices of shape {}, not {}", op, to_string(scores.shape()),
                       to_string(needed), to_string(target.shape()));
    }
    return target;
  }

  int axis_;
  Tensor labels_;
  Tensor counted_;
};

int class_axis(std::string_view op, const Tensor& scores) {
  check_rank(op, scores, 1);
  return scores.ndim() == 1 ? 0 : 1;
}

void check_smoothing(std::string_view op, double smoothing) {
  if (!(smoothing >= 0 && smoothing <= 1))
    fail<ValueError>("{}: label_smoothing must lie in [0, 1], but is {}", op, smoothing);
}

Tensor indexed_cross_entropy(std::string_view op, const Tensor& logits, int axis, const Tensor& target,
                             const LossOptions& options, int64_t default_ignored) {
  check_smoothing(op, options.label_smoothing);
  const Labels labels(op, logits, axis, target, options.ignore_index.value_or(default_ignored));
  return in_float(logits, [&](const Tensor& x) {
    // Picking from the logits spares storing every log probability.
    const Tensor shift = peak(x, {axis});
    const Tensor shifted = x - shift;
    Tensor wanted = labels.pick_densely(x) - shift;
    if (const double smoothing = options.label_smoothing; smoothing > 0) {
      wanted = wanted * (1 - smoothing) + shifted.mean(axis, kKeepDim) * smoothing;
    }
    return labels.combine(shifted.exp().sum(axis, kKeepDim).log() - wanted, options.reduction);
  });
}

}  // namespace

Tensor Tensor::cross_entropy(const Tensor& target, const LossOptions& options) const {
  const int axis = class_axis("cross_entropy", *this);
  if (target.shape() != shape())
    return indexed_cross_entropy("cross_entropy", *this, axis, target, options, kIgnoredLabel);
  check_smoothing("cross_entropy", options.label_smoothing);
  if (options.ignore_index) fail<ValueError>("cross_entropy: ignore_index needs class indices, not probabilities");
  return in_float(cast(promote(dtype(), target.dtype())), [&](const Tensor& x) {
    Tensor wanted = target.cast(x.dtype());
    if (const double smoothing = options.label_smoothing; smoothing > 0) {
      wanted = wanted * (1 - smoothing) + smoothing / as_tensor(size(axis), x.dtype());
    }
    return combine(-(x.log_softmax(axis) * wanted).sum(axis), options.reduction);
  });
}

Tensor Tensor::sparse_categorical_crossentropy(const Tensor& target, const LossOptions& options) const {
  constexpr std::string_view kOp = "sparse_categorical_crossentropy";
  check_rank(kOp, *this, 1);
  const Shape batch = without_axes(shape(), {ndim() - 1});
  const Tensor labels = target.numel() == gradine::numel(batch) ? reshaped(target, batch) : target;
  return indexed_cross_entropy(kOp, *this, ndim() - 1, labels.is_floating_point() ? labels.cast(DType::kInt64) : labels,
                               options, -1);
}

Tensor Tensor::nll_loss(const Tensor& target, const std::optional<Tensor>& weight, const LossOptions& options) const {
  const int axis = class_axis("nll_loss", *this);
  if (options.label_smoothing != 0) fail<ValueError>("nll_loss: has no label smoothing; use cross_entropy");
  if (weight && weight->shape() != Shape{size(axis)}) {
    fail<ValueError>("nll_loss: the weight {} needs one element for each class of {}", to_string(weight->shape()),
                     to_string(shape()));
  }
  const Labels labels("nll_loss", *this, axis, target, options.ignore_index.value_or(kIgnoredLabel));
  return in_float(labels.pick(*this), [&](const Tensor& picked) {
    if (!weight) return labels.combine(-picked, options.reduction);
    const Tensor weights = labels.pick_weights(*weight).cast(picked.dtype());
    return labels.combine(-picked * weights, options.reduction, weights);
  });
}

Tensor Tensor::binary_crossentropy(const Tensor& target, Reduction reduction) const {
  broadcast_shapes("binary_crossentropy", shape(), target.shape());
  return in_float(cast(promote(dtype(), target.dtype())), [&](const Tensor& given) {
    // As in PyTorch, a logarithm is at least -100, and the slope is (p - target) / max(p * (1 - p), 1e-12).
    constexpr double kLeastSpread = 1e-12;
    const Tensor wanted = target.cast(given.dtype());
    const Tensor certain = given * (1 - given) < kLeastSpread;
    const Tensor p = certain.where(given.detach(), given);
    const Tensor losses = (wanted - 1) * (-p).log1p().maximum(-100) - wanted * p.log().maximum(-100);
    const Tensor bowl = certain.where(given - wanted.detach(), 0).square() * (0.5 / kLeastSpread);
    return combine(primitive::with_gradient_of(losses, losses + bowl), reduction);
  });
}

Tensor Tensor::binary_crossentropy_logits(const Tensor& target, Reduction reduction,
                                          const std::optional<Tensor>& pos_weight) const {
  broadcast_shapes("binary_crossentropy_logits", shape(), target.shape());
  return in_float(cast(promote(dtype(), target.dtype())), [&](const Tensor& x) {
    const Tensor wanted = target.cast(x.dtype());
    const Tensor positives = pos_weight ? wanted * *pos_weight : wanted;
    return combine((1 - wanted) * x.softplus() + positives * (-x).softplus(), reduction);
  });
}

}  // namespace gradine
