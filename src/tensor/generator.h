// The state behind random numbers: for each device a key, and a counter of the numbers drawn so far.
//
// It lives on the host, so a draw runs no kernel, and no two draws get the same range of the counter, whichever threads
// or jitted functions make them.
#pragma once

#include <map>
#include <optional>

#include "gradine/tensor.h"
#include "runtime/buffer.h"
#include "runtime/device.h"

namespace gradine::internal {

struct GeneratorState {
  uint64_t key = 0;
  uint64_t counter = 0;
};

/// One use of the generators. A capture notes these, and each replay takes them again.
struct GeneratorStep {
  Device* device = nullptr;  // null for all of them, which start again from `seed`
  Dim count = 0;
  uint64_t seed = 0;
};

class Generators {
 public:
  explicit Generators(uint64_t seed) : seed_(seed) {}
  GeneratorState& of(const Device* device);
  /// Gives the key and the counter as they were before the step.
  std::shared_ptr<Buffer> take(const GeneratorStep& step);

 private:
  uint64_t seed_;
  std::map<const Device*, GeneratorState> states_;
};

/// A copy of the process's generators.
Generators current_generators();
/// Takes a step on the process's generators.
std::shared_ptr<Buffer> take_step(const GeneratorStep& step);

/// Two uint64: the device's key, and the first of `count` values of its counter that nobody else will get.
Tensor reserve_draws(const std::string& device, const Dim& count);
void seed_generators(uint64_t seed);
void set_generator(const std::string& device, GeneratorState state);

}  // namespace gradine::internal
