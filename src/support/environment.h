// Reading the process's environment.
#pragma once

#include <string>

#include "gradine/context.h"

namespace gradine::internal {

/// Empty if the variable is not set.
std::string environment_variable(const std::string& name);
/// Whether the variable is 1, on, yes or true, in any letter case.
bool is_switched_on(const std::string& variable);

std::vector<std::string_view> setting_names();

/// What the environment asks for now. settings() reads it once for the whole process.
Settings settings_from_environment();

}  // namespace gradine::internal
