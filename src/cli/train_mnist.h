// `gradine train mnist`: a convolutional net, written on the public API.
#pragma once

#include <cstdint>
#include <optional>

#include "io/mnist.h"

namespace gradine::internal {

struct TrainOptions {
  int64_t epochs = 2;
  int64_t batch = 128;
  uint64_t seed = 0;
  std::optional<int64_t> steps;  ///< a limit on the steps of all epochs together
};

/// Trains a new net, showing its progress, and returns the share of all test images that it labels rightly.
double train_mnist(const Mnist& data, const TrainOptions& options);

}  // namespace gradine::internal
