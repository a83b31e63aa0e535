#include "onnx/operators.h"

#include <algorithm>
#include <unordered_map>

namespace gradine::internal::onnx {
namespace {

// clang-format off
constexpr Operators (*kFamilies[])() = {
    attention_operators,
    cast_operators,
    constant_operators,
    contributed_operators,
    control_operators,
    convolution_operators,
    elementwise_operators,
    indexing_operators,
    layout_operators,
    loss_operators,
    matrix_operators,
    movement_operators,
    normalization_operators,
    pooling_operators,
    quantized_operators,
    random_operators,
    recurrent_operators,
    reduction_operators,
    resampling_operators,
    search_operators,
    sequence_operators,
    signal_operators,
    suppression_operators,
    vision_operators,
};
// clang-format on

const std::unordered_multimap<std::string_view, const Operator*>& rows_by_type() {
  static const auto rows = [] {
    std::unordered_multimap<std::string_view, const Operator*> all;
    for (const auto family : kFamilies) {
      for (const Operator& row : family()) all.emplace(row.type, &row);
    }
    return all;
  }();
  return rows;
}

}  // namespace

std::string full_type(const Operation& operation) {
  return operation.domain.empty() ? operation.type : operation.domain + '.' + operation.type;
}

int64_t opset_of(const Operation& operation, const Opsets& opsets) {
  const auto found = opsets.find(operation.domain);
  return found == opsets.end() ? 0 : found->second;
}

const Operator* find_operator(const Operation& operation, int64_t opset) {
  const Operator* newest = nullptr;
  const auto [first, last] = rows_by_type().equal_range(full_type(operation));
  for (auto each = first; each != last; ++each) {
    const Operator* row = each->second;
    if (row->since <= opset && (newest == nullptr || row->since > newest->since)) newest = row;
  }
  return newest;
}

bool is_random(const Operation& operation) {
  const std::string& type = operation.type;
  const bool may_train = type == "Dropout" && operation.inputs.size() > 2;
  return type.starts_with("Random") || type == "Bernoulli" || type == "Multinomial" || may_train;
}

}  // namespace gradine::internal::onnx
