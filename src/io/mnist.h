// A data set laid out as MNIST is: IDX files of grey images and of their labels, for training and for testing.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace gradine::internal {

inline constexpr int kMnistClasses = 10;
inline constexpr int64_t kMinImageSide = 8;
inline constexpr int64_t kMaxImageSide = 256;

struct LabeledImages {
  int64_t count() const { return static_cast<int64_t>(labels.size()); }

  int64_t height = 0;
  int64_t width = 0;
  std::vector<uint8_t> pixels;
  std::vector<uint8_t> labels;
};

struct Mnist {
  LabeledImages train;
  LabeledImages test;
};

/// Files are named as in `train-images-idx3-ubyte` or `train-images.idx3-ubyte`, with or without `.gz`. Neither set is
/// empty, their images have one size, and every label is a class. An error names the file at fault.
Mnist read_mnist(const std::string& directory);

}  // namespace gradine::internal
