// The table of operators. Each file in operators/ gives the rows of one family.
#pragma once

#include <span>
#include <string_view>

#include "onnx/call.h"

namespace gradine::internal::onnx {

/// The last version of ONNX's own domain whose changes the table follows.
inline constexpr int64_t kNewestOpset = 27;

struct Operator {
  /// Outside ONNX's own domain, "domain.Type".
  std::string_view type;
  /// The row holds from this version until another of its type does. A small change is a test of `Call::opset()`.
  int64_t since;
  /// Gives at least the outputs that are wanted.
  Values (*build)(const Call& call);
  /// All that it follows, or that cannot change its result, with spaces between. A model with another is refused.
  std::string_view attributes = {};
  /// This input and those after it say how to compute, as scales and running statistics do, and are not weights.
  size_t first_setting = SIZE_MAX;
};

/// As the table spells it.
std::string full_type(const Operation& operation);
/// 0 for a domain that is not imported.
int64_t opset_of(const Operation& operation, const Opsets& opsets);
/// Whether its results may differ for the same inputs.
bool is_random(const Operation& operation);
/// Null if no row holds.
const Operator* find_operator(const Operation& operation, int64_t opset);

using Operators = std::span<const Operator>;

Operators attention_operators();
Operators cast_operators();
Operators constant_operators();
Operators contributed_operators();
Operators control_operators();
Operators convolution_operators();
Operators elementwise_operators();
Operators indexing_operators();
Operators layout_operators();
Operators loss_operators();
Operators matrix_operators();
Operators movement_operators();
Operators normalization_operators();
Operators pooling_operators();
Operators quantized_operators();
Operators random_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators resampling_operators();
Operators search_operators();
Operators sequence_operators();
Operators signal_operators();
Operators suppression_operators();
Operators vision_operators();

}  // namespace gradine::internal::onnx
