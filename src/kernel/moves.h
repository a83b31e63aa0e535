// The steps that a search takes from one way of running a kernel to another.
//
// Every result is legal. Moves lead from a kernel's plain loops to any default schedule, so a search can find whatever
// the defaults can.
#pragma once

#include "kernel/strategy.h"

namespace gradine::internal {

/// The schedules one move away. The kinds of move take turns, so that any prefix has some of each.
std::vector<Schedule> moves(const Kernel& kernel, const Schedule& schedule, const Target& target);
std::vector<Tiling> moves(const Pipeline& pipeline, const Tiling& tiling, const Target& target);
/// Other tilings come first, with their default schedules, and then a move in one stage.
std::vector<Strategy> moves(const Pipeline& pipeline, const Strategy& strategy, const Target& target);

/// The defaults for machines somewhat unlike `target`. Each is many moves that suit each other.
std::vector<Strategy> other_defaults(const Pipeline& pipeline, const Target& target);

/// Equal for strategies that differ only in loops of one step.
std::string essence(const Strategy& strategy);

}  // namespace gradine::internal
