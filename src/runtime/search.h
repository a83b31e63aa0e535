// BEAM: a search over a kernel's schedules, timed on the device.
//
// It starts from the default, and gives that back unless something else computes the same values and is clearly faster.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "kernel/strategy.h"
#include "runtime/device.h"

namespace gradine::internal {

/// The settings that a search's result depends on. Empty when BEAM is 0.
std::string search_settings();

struct SearchLimits {
  int width = 1;
  double seconds = 0;  // 0 for no limit
};

struct SearchState {
  Strategy best;
  int tried = 0;
  int wrong = 0;               // of those, how many were fast but gave other values
  double default_seconds = 0;  // 0 if the kernel could not be timed
  double best_seconds = 0;
};

/// `original` is a LocalKernel's, and the result is for its decomposed form. `watch` is called after each candidate.
SearchState search(const Pipeline& original, const Device& device, const Target& target, const SearchLimits& limits,
                   const std::function<void(const SearchState&)>& watch = {});

/// Where the disk cache has the result for the current settings.
std::string search_key(const Pipeline& original, const Device& device, const Target& target);

/// From the disk cache, or else by a search under the current settings that reports on stderr. `place` is such as
/// "3/20".
Strategy searched_strategy(const Pipeline& original, const Device& device, const Target& target,
                           std::string_view place);

}  // namespace gradine::internal
