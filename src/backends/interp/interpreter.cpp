#include "backends/interp/interpreter.h"

#include <fmt/format.h>

#include <algorithm>

#include "backends/interp/machine.h"
#include "kernel/matrix_unit.h"
#include "support/fail.h"
#include "support/words.h"

namespace gradine::internal {
namespace {

/// A GPU's kernels are interpreted in the form that its renderers get. Any other are left as they are, since they are
/// what the rest is checked against.
Listing listing_of(const LoopNest& nest, const Target& target) {
  return target.groups ? portable_listing(nest, target) : list_instructions(nest, target);
}

class InterpretedProgram : public Program {
 public:
  explicit InterpretedProgram(Listing listing) : listing_(std::move(listing)) {}

  void launch(const Address* buffers, const uint64_t* arguments) const override {
    const std::vector<uint32_t> words = gather_words(listing_.words, arguments);
    const std::vector<uint64_t> widened(words.begin(), words.end());
    interpret(listing_, buffers, words.empty() ? arguments : widened.data());
  }

 private:
  Listing listing_;
};

class Interpreter : public Device {
 public:
  Interpreter(std::string name, Target target) : Device(std::move(name)), target_(std::move(target)) {}

  Target target() const override { return target_; }
  std::string hardware() const override { return "an interpreter"; }
  std::string render(const LoopNest& nest, const Target& target) const override {
    return to_text(listing_of(nest, target));
  }
  std::unique_ptr<Program> compile(const LoopNest& nest, const Target& target, Caching /*caching*/) const override {
    return std::make_unique<InterpretedProgram>(listing_of(nest, target));
  }

 private:
  Target target_;
};

/// It lacks all that a GPU may, and its limits are so low that small tests meet them.
Target minimal_gpu() {
  Target target =
      gpu_target({.workers = 64, .shared_bytes = 8 << 10, .groups = 63, .busy_workers = 512, .steps = 65535});
  target.has_float64 = target.has_int64 = target.has_narrow_memory = false;
  target.bindings = {.alignment = 256, .count = 8, .bytes = 1 << 20, .may_alias = false, .mixes_widths = false};
  return target;
}

Target interpreted_gpu(std::string architecture) {
  if (architecture == "MINIMAL") return minimal_gpu();
  Target target = gpu_target({.shared_bytes = 32 << 10, .subgroup = 32, .busy_workers = 2048});
  target.converts_float16 = true;
  target.bindings.image_side = 4096;
  architecture = lower_case(architecture);
  target.matrix_units = matrix_units(architecture);
  if (!architecture.empty() && target.matrix_units.empty())
    fail<ValueError>("INTERP:GPU has no architecture '{}': there are minimal, {}", architecture,
                     fmt::join(matrix_families(), ", "));
  return target;
}

}  // namespace

std::unique_ptr<Device> open_interpreter(std::span<const std::string> options) {
  if (options.empty())
    return std::make_unique<Interpreter>("INTERP", Target{.has_narrow_floats = true, .decomposed = {}});
  if (options[0] != "GPU") fail<ValueError>("INTERP has no renderer '{}': there is GPU", options[0]);
  return std::make_unique<Interpreter>(fmt::format("INTERP:{}", fmt::join(options, ":")),
                                       interpreted_gpu(options.size() > 1 ? options[1] : ""));
}

}  // namespace gradine::internal
