#include "backends/amd/architecture.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "kernel/matrix_unit.h"
#include "support/fail.h"
#include "support/words.h"

namespace gradine::internal {
namespace {

const AmdArchitecture* find_architecture(std::string_view name) {
  for (const AmdArchitecture& architecture : amd_architectures()) {
    if (equal_but_for_case(name, architecture.name)) return &architecture;
  }
  return nullptr;
}

}  // namespace

std::span<const AmdArchitecture> amd_architectures() {
  static constexpr AmdArchitecture kArchitectures[] = {
      {"gfx1100", AmdFamily::kRdna3},   {"gfx1101", AmdFamily::kRdna3}, {"gfx1102", AmdFamily::kRdna3},
      {"gfx1200", AmdFamily::kRdna4},   {"gfx1201", AmdFamily::kRdna4}, {"gfx942", AmdFamily::kCdna},
      {"gfx950", AmdFamily::kCdna, 22},
  };
  return kArchitectures;
}

const AmdArchitecture& amd_architecture(std::string_view name) {
  const AmdArchitecture* const found = name.empty() ? amd_architectures().data() : find_architecture(name);
  if (found == nullptr)
    fail<ValueError>("AMD has no architecture '{}': the architectures are {}", name, amd_architecture_names());
  return *found;
}

bool is_amd_architecture(std::string_view name) { return find_architecture(name) != nullptr; }

std::string amd_architecture_names() {
  std::vector<std::string_view> names;
  for (const AmdArchitecture& architecture : amd_architectures()) names.push_back(architecture.name);
  return fmt::format("{}", fmt::join(names, ", "));
}

Target amd_target(const AmdArchitecture& architecture) {
  constexpr std::string_view kMatrixFamilies[] = {"gfx1100", "gfx1200", "gfx942"};  // by AmdFamily
  // A side of the grid is counted in workers, in 32 bits, and RDNA4 tells a wave its group's row in 16.
  const int64_t groups = architecture.family == AmdFamily::kRdna4 ? UINT16_MAX : (1 << 22) - 1;
  Target target = gpu_target({.workers = 1024,
                              .shared_bytes = 64 << 10,
                              .subgroup = architecture.wave(),
                              .groups = groups,
                              .worker_registers = 256,
                              .registers = 1 << 17});
  target.converts_float16 = true;
  target.matrix_units = matrix_units(kMatrixFamilies[static_cast<int>(architecture.family)]);
  return target;
}

}  // namespace gradine::internal
