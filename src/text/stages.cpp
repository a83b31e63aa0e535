#include "text/stages.h"

#include "io/display.h"
#include "support/fail.h"

namespace gradine::internal {

std::vector<const Json*> steps_of(const Json& description, std::string_view key) {
  constexpr size_t kMostSteps = 32;
  if (description.is<std::nullptr_t>()) return {};
  if (description.get<std::string>("type") != "Sequence") return {&description};
  std::vector<const Json*> steps;
  for (const Json& member : description.get<Json::Array>(key)) {
    for (const Json* step : steps_of(member, key)) steps.push_back(step);
    if (steps.size() > kMostSteps) fail<ValueError>("there are over {} {}", kMostSteps, key);
  }
  return steps;
}

std::string insertion(const Json& step, std::string_view key) {
  constexpr size_t kLongest = 64;
  const std::string& text = step.get<std::string>(key);
  if (text.size() > kLongest) fail<ValueError>("the {} {} is over {} bytes long", key, quoted(text), kLongest);
  return text;
}

void check_growth(size_t original, size_t grown) {
  constexpr size_t kMostGrowth = 128;
  if (grown > kMostGrowth * (original + 1))
    fail<ValueError>("the tokeniser's replacements make the text over {} times as long", kMostGrowth);
}

std::string prepend_scheme(const Json& step) {
  const auto scheme = step.get<std::string>("prepend_scheme", "always");
  if (scheme != "always" && scheme != "first" && scheme != "never") refuse_step("prepend_scheme", scheme);
  return step.get<bool>("add_prefix_space", true) ? scheme : "never";
}

void refuse_step(std::string_view stage, std::string_view type) {
  fail<ValueError>("the {} {} is not supported", stage, quoted(type));
}

}  // namespace gradine::internal
