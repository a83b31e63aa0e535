// Generates the code of a corpus of kernels for fixed machines, and names those that differ from an earlier run.
// Nothing is compiled or run, so the results are the same on any host.

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "backends/cpu/cpu_device.h"
#include "codegen/llvm_ir.h"
#include "kernel/kernel_text.h"
#include "runtime/compile.h"
#include "support/fail.h"

namespace gradine::internal {
namespace {

using Path = std::filesystem::path;

struct Machine {
  const char* architecture;
  int threads;
  int64_t l1_bytes;
  int64_t l2_bytes;
};

constexpr Machine kMachines[] = {
    {"avx2", 8, 32 << 10, 512 << 10},
    {"avx512", 2, 48 << 10, 2 << 20},
    {"neon", 4, 64 << 10, 1 << 20},
};

Target target_of(const Machine& machine) {
  HostCpu cpu = cpu_for(machine.architecture);
  cpu.l1_bytes = machine.l1_bytes;
  cpu.l2_bytes = machine.l2_bytes;
  return cpu_target(cpu, machine.threads);
}

std::optional<std::string> read_file(const Path& path) {
  const std::ifstream file(path);
  if (!file) return std::nullopt;
  std::ostringstream text;
  text << file.rdbuf();
  return text.str();
}

void write_file(const Path& path, const std::string& text) {
  std::filesystem::create_directories(path.parent_path());
  if (!(std::ofstream(path) << text << std::flush)) fail("cannot write {}", path.string());
}

/// The schedule is on the first line.
std::string generate(const Pipeline& original, const Target& target) {
  const Pipeline pipeline = decompose(original, target);
  const Strategy strategy = default_strategy(pipeline, target);
  const LoweredKernel lowered = lower_launches(pipeline, strategy, target);
  std::string text = fmt::format("; {}\n", to_text(strategy));
  for (size_t i = 0; i < lowered.nests.size(); ++i)
    text += fmt::format("\n; {}\n{}", lowered.kernel.launches[i].name, render_llvm(lowered.nests[i]).text);
  return text;
}

std::string_view schedule_in(std::string_view code) {
  code.remove_prefix(std::min(code.find_first_not_of("; "), code.size()));
  return code.substr(0, code.find('\n'));
}

/// Empty if nothing has changed.
std::string describe_change(const std::optional<std::string>& before, const std::string& after) {
  if (!before) return "new";
  if (*before == after) return {};
  if (schedule_in(*before) != schedule_in(after))
    return fmt::format("schedule\n    - {}\n    + {}", schedule_in(*before), schedule_in(after));
  return fmt::format("code, {} -> {} lines", std::ranges::count(*before, '\n'), std::ranges::count(after, '\n'));
}

void replay(const Path& corpus, const Path& folder, const std::optional<Path>& earlier) {
  const std::optional<std::string> text = read_file(corpus);
  if (!text) fail("cannot read {}", corpus.string());
  if (earlier && !std::filesystem::is_directory(*earlier))
    fail("there is no earlier run in {}: `make replay-base` makes one", earlier->string());
  const std::vector<NamedPipeline> kernels = parse_pipelines(*text);
  int changed = 0;
  for (const Machine& machine : kMachines) {
    std::vector<std::string> codes(kernels.size());
    compile_in_parallel(kernels.size(), [&](size_t i) {
      try {
        codes[i] = generate(kernels[i].pipeline, target_of(machine));
      } catch (const Error& error) {
        fail("{}/{}: {}", machine.architecture, kernels[i].name, error.what());
      }
    });
    for (size_t i = 0; i < kernels.size(); ++i) {
      constexpr size_t kLongestName = 80;
      std::string name = fmt::format("{:03}-{}.ll", i, kernels[i].name.substr(0, kLongestName));
      std::ranges::replace(name, '/', '_');
      const Path file = Path(machine.architecture) / name;
      const std::string change = earlier ? describe_change(read_file(*earlier / file), codes[i]) : "";
      write_file(folder / file, codes[i]);
      if (change.empty()) continue;
      fmt::print("{}: {}\n", file.string(), change);
      ++changed;
    }
  }
  fmt::print("{} kernels for {} machines are in {}\n", kernels.size(), std::size(kMachines), folder.string());
  if (earlier) fmt::print("{} of those files differ from {}\n", changed, earlier->string());
}

}  // namespace
}  // namespace gradine::internal

int main(int count, char** words) try {
  if (count < 3 || count > 4) gradine::internal::fail("usage: replay_corpus CORPUS FOLDER [EARLIER_FOLDER]");
  gradine::internal::replay(words[1], words[2],
                            count == 4 ? std::optional<std::filesystem::path>(words[3]) : std::nullopt);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "replay_corpus: %s\n", error.what());
  return 1;
}
