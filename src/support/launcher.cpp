#include "support/launcher.h"

#include <string>

#include "support/environment.h"
#include "support/words.h"

namespace gradine::internal {
namespace {

/// One kind of launcher, and the names of its variables.
struct Convention {
  std::string_view name;
  Launcher::Family family;
  const char* rank;
  const char* size;
  const char* local_rank;
};

using enum Launcher::Family;

/// An mpirun may itself run under Slurm, so the first that fits counts.
constexpr Convention kConventions[] = {
    {"Open MPI's mpirun", kOpenMpi, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"},
    {"MPICH's mpiexec", kMpich, "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"},
    {"torchrun", kNone, "RANK", "WORLD_SIZE", "LOCAL_RANK"},
    {"Slurm's srun", kEither, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"},
    {"a PMI launcher", kMpich, "PMI_RANK", "PMI_SIZE", nullptr},
    {"a PMIx launcher", kEither, "PMIX_RANK", nullptr, nullptr},
};

std::optional<int> number_in(const char* variable) {
  return variable != nullptr ? whole_number<int>(environment_variable(variable)) : std::nullopt;
}

}  // namespace

std::optional<Launcher> find_launcher() {
  const auto is_missing = [](const char* variable) { return variable != nullptr && !number_in(variable); };
  for (const auto& [name, family, rank, size, local_rank] : kConventions) {
    if (is_missing(rank) || is_missing(size) || is_missing(local_rank)) continue;
    if (number_in(size) == 1) return std::nullopt;
    return Launcher{name, family, *number_in(rank), number_in(size), number_in(local_rank).value_or(0)};
  }
  return std::nullopt;
}

}  // namespace gradine::internal
