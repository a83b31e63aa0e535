// Drawing the next token.
#pragma once

#include <random>
#include <span>

#include "gradine/models/language_model.h"

namespace gradine::internal {

class TokenSampler {
 public:
  /// Throws a ValueError if an option is out of range.
  explicit TokenSampler(const models::GenerateOptions& options);

  int32_t draw(std::span<const float> logits);

 private:
  models::GenerateOptions options_;
  std::mt19937_64 engine_;
};

}  // namespace gradine::internal
