// Finds a two-dimensional convolution of stride one in a kernel's indices. Its gradient for the image is one too, and
// its gradient for the filter is one in which the filter and the result have changed places.
#pragma once

#include <array>
#include <vector>

#include "kernel/kernel.h"

namespace gradine::internal {

/// result[batch, place, output] = the sum over channel and tap of image[batch, place + tap, channel] * filter[...]
struct Convolution {
  Kernel kernel;
  Node image;
  Node other;  // the filter, or the result's gradient
  std::vector<Axis> batch;
  std::array<Axis, 2> places;  // the one whose neighbours are closer in memory is last
  std::array<Axis, 2> taps;
  std::array<bool, 2> flipped;  // the image is read at place - tap
  Axis channel;
  Axis output;

  /// `place` runs up to the sum of the extents of the places and the taps, less one.
  Node image_at(const Nodes& batch_at, const std::array<Node, 2>& place, const Node& channel_at) const;
  Node filter_at(const std::array<int, 2>& tap, const Node& channel_at, const Node& output_at) const;
  Node gradient_at(const Nodes& batch_at, const std::array<Node, 2>& place, const Node& output_at) const;

  bool gives_filter() const { return channel.role == Role::kParallel; }
};

/// The ways in which `kernel` can be read as one.
std::vector<Convolution> find_convolutions(const Kernel& kernel);

}  // namespace gradine::internal
