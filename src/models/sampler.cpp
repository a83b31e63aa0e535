#include "models/sampler.h"

#include <algorithm>
#include <cmath>

#include "support/fail.h"

namespace gradine::internal {
namespace {

struct Candidate {
  double weight;
  int32_t id;
};

bool is_likelier(const Candidate& a, const Candidate& b) {
  return a.weight != b.weight ? a.weight > b.weight : a.id < b.id;
}

double total_of(std::span<const Candidate> candidates) {
  double total = 0;
  for (const Candidate& each : candidates) total += each.weight;
  return total;
}

/// The first at which the running total passes `threshold`.
size_t first_past(std::span<const Candidate> candidates, double threshold) {
  size_t position = 0;
  while (position + 1 < candidates.size() && (threshold -= candidates[position].weight) >= 0) ++position;
  return position;
}

void keep_share(std::vector<Candidate>& candidates, double share) {
  const double total = total_of(candidates);
  // Those under this are together less than what is left out, so they need not be sorted.
  const double negligible = (1 - share) * total / static_cast<double>(candidates.size()) / 2;
  std::erase_if(candidates, [&](const Candidate& each) { return each.weight < negligible; });
  std::ranges::sort(candidates, is_likelier);
  candidates.resize(first_past(candidates, share * total) + 1);
}

}  // namespace

TokenSampler::TokenSampler(const models::GenerateOptions& options)
    : options_(options), engine_(options.seed ? *options.seed : std::random_device()()) {
  if (options.tokens < 0) fail<ValueError>("generate: tokens must not be negative, but is {}", options.tokens);
  if (!(options.temperature >= 0) || std::isinf(options.temperature))
    fail<ValueError>("generate: the temperature must be 0 or more, but is {}", options.temperature);
  if (options.top_k < 0) fail<ValueError>("generate: top_k must not be negative, but is {}", options.top_k);
  if (!(options.top_p >= 0 && options.top_p <= 1))
    fail<ValueError>("generate: top_p must be from 0 to 1, but is {}", options.top_p);
}

int32_t TokenSampler::draw(std::span<const float> logits) {
  const auto best = std::ranges::max_element(logits);
  if (!std::isfinite(*best) || std::ranges::any_of(logits, [](float logit) { return std::isnan(logit); }))
    fail("generate: the model's scores are not finite, so its weights are probably damaged");
  if (options_.temperature == 0) return static_cast<int32_t>(best - logits.begin());

  std::vector<Candidate> candidates;
  candidates.reserve(logits.size());
  for (const float logit : logits) candidates.push_back({logit, static_cast<int32_t>(candidates.size())});
  if (options_.top_k > 0 && options_.top_k < std::ssize(candidates)) {
    std::ranges::partial_sort(candidates, candidates.begin() + options_.top_k, is_likelier);
    candidates.resize(options_.top_k);
  }
  for (Candidate& each : candidates)
    each.weight = std::exp(static_cast<float>((each.weight - *best) / options_.temperature));
  if (options_.top_p < 1) keep_share(candidates, options_.top_p);
  // The standard fixes the engine's output, but not that of its distributions.
  const double chance = static_cast<double>(engine_() >> 11U) * 0x1p-53;
  return candidates[first_past(candidates, chance * total_of(candidates))].id;
}

}  // namespace gradine::internal
