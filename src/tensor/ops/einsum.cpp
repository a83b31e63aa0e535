// Einstein summation. Operands are contracted from left to right, each label as soon as nothing later needs it.
#include <algorithm>
#include <cctype>

#include "tensor/ops/common.h"

namespace gradine {
using namespace internal::ops;
namespace {

/// A letter's code, or for the axes that an ellipsis stands for, -1, -2, ... from the right.
using Labels = std::vector<int>;

struct Term {
  Tensor tensor;
  Labels labels;
};

bool contains(const Labels& labels, int label) { return std::count(labels.begin(), labels.end(), label) > 0; }
int position_of(const Labels& labels, int label) {
  return static_cast<int>(std::find(labels.begin(), labels.end(), label) - labels.begin());
}

Labels parse_labels(std::string_view text, int ellipsis_rank) {
  const size_t ellipsis = text.find("...");
  Labels labels;
  for (size_t i = 0; i < text.size(); ++i) {
    if (i == ellipsis) {
      for (int label = -ellipsis_rank; label < 0; ++label) labels.push_back(label);
      i += 2;
    } else if (std::isalpha(static_cast<unsigned char>(text[i]))) {
      labels.push_back(text[i]);
    } else {
      fail<ValueError>("einsum: '{}' may hold only letters and one ellipsis", text);
    }
  }
  return labels;
}

/// Labels the axes of `x`, taking the diagonal where a label repeats.
Term make_term(std::string_view text, Tensor x) {
  Labels labels = parse_labels(text, std::max(x.ndim() - (static_cast<int>(text.size()) - 3), 0));
  if (std::ssize(labels) != x.ndim())
    fail<ValueError>("einsum: '{}' does not label the axes of {}", text, to_string(x.shape()));
  for (int axis = 0; axis < std::ssize(labels); ++axis) {
    const int first = position_of(labels, labels[axis]);
    if (first == axis) continue;
    if (x.size(first) != x.size(axis))
      fail<ValueError>("einsum: '{}' repeats a label over different sizes of {}", text, to_string(x.shape()));
    x = move_axis(x.diagonal(0, first, axis), x.ndim() - 2, first);
    labels.erase(labels.begin() + axis--);
  }
  return {x, labels};
}

std::vector<Term> make_terms(std::string_view text, const std::vector<Tensor>& operands, DType wide) {
  const size_t count = std::count(text.begin(), text.end(), ',') + 1;
  if (count != operands.size())
    fail<ValueError>("einsum: '{}' names {} operands, but got {}", text, count, operands.size());
  std::vector<Term> terms;
  for (const Tensor& operand : operands) {
    const size_t end = std::min(text.find(','), text.size());
    terms.push_back(make_term(text.substr(0, end), operand.cast(wide)));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return terms;
}

/// Without an arrow, the result has the ellipsis and then the letters that occur once, in alphabetical order.
Labels output_labels(std::string_view inputs, std::optional<std::string_view> given, const std::vector<Term>& terms) {
  Labels all;
  for (const Term& term : terms) all.insert(all.end(), term.labels.begin(), term.labels.end());
  std::sort(all.begin(), all.end());
  all.erase(std::unique(all.begin(), all.end()), all.end());
  if (!given) {
    std::erase_if(all, [&](int label) { return label > 0 && std::count(inputs.begin(), inputs.end(), label) > 1; });
    return all;
  }
  Labels output = parse_labels(*given, all.empty() ? 0 : std::max(-all[0], 0));
  for (const int label : output) {
    if (!contains(all, label) || std::count(output.begin(), output.end(), label) > 1) {
      fail<ValueError>("einsum: the output label '{}' must occur in an operand, and only once in the output",
                       static_cast<char>(label));
    }
  }
  return output;
}

/// The term's axes in the order of `labels`, with size 1 for those that it lacks.
Tensor arranged(const Term& term, const Labels& labels) {
  std::vector<int> order;
  Shape shape;
  for (const int label : labels) {
    const bool present = contains(term.labels, label);
    if (present) order.push_back(position_of(term.labels, label));
    shape.push_back(present ? term.tensor.size(order.back()) : 1);
  }
  return reshaped(permuted(term.tensor, order), shape);
}

Term sum_others(const Term& term, const Labels& needed) {
  std::vector<int> axes;
  Labels kept;
  for (int axis = 0; axis < term.tensor.ndim(); ++axis) {
    if (contains(needed, term.labels[axis])) {
      kept.push_back(term.labels[axis]);
    } else {
      axes.push_back(axis);
    }
  }
  return axes.empty() ? term : Term{reduced(Op::kAdd, term.tensor, axes, false), kept};
}

Labels united(Labels labels, const Labels& more) {
  for (const int label : more) {
    if (!contains(labels, label)) labels.push_back(label);
  }
  return labels;
}

Term contract_pair(const Term& first, const Term& second, const Labels& needed) {
  const Term a = sum_others(first, united(needed, second.labels));
  const Term b = sum_others(second, united(needed, first.labels));
  const Labels present = united(a.labels, b.labels);
  Labels kept = needed;
  std::erase_if(kept, [&](int label) { return !contains(present, label); });
  const Labels order = united(kept, present);
  return {contract("einsum", arranged(a, order), arranged(b, order), static_cast<int>(order.size() - kept.size())),
          kept};
}

}  // namespace

Tensor Tensor::einsum(std::string_view formula, const std::vector<Tensor>& operands, OptionalDType dtype) {
  if (operands.empty()) fail<ValueError>("einsum: needs at least one operand");
  DType common = operands[0].dtype();
  for (const Tensor& operand : operands) common = promote(common, operand.dtype());
  std::string text(formula);
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  const std::string inputs = text.substr(0, arrow);
  const std::vector<Term> terms = make_terms(inputs, operands, dtype.value_or(accumulator_dtype(common)));
  const Labels output = output_labels(
      inputs, arrow == std::string::npos ? std::nullopt : std::optional(std::string_view(text).substr(arrow + 2)),
      terms);

  Term result = terms[0];
  for (size_t next = 1; next < terms.size(); ++next) {
    Labels needed = output;
    for (size_t later = next + 1; later < terms.size(); ++later) needed = united(needed, terms[later].labels);
    result = contract_pair(result, terms[next], needed);
  }
  const Tensor wide = arranged(sum_others(result, output), output);
  return !dtype && is_float(common) ? wide.cast(common) : wide;
}

}  // namespace gradine
