#include "support/environment.h"

#include <cstdlib>

#include "support/words.h"

namespace gradine::internal {

std::string environment_variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? value : "";
}

bool is_switched_on(const std::string& variable) {
  const std::string value = lower_case(environment_variable(variable));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

}  // namespace gradine::internal
