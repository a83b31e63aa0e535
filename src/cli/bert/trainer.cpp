#include "cli/bert/trainer.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "gradine/context.h"
#include "gradine/jit.h"
#include "support/fail.h"

namespace gradine::internal::bert {
namespace {

constexpr LossOptions kSummed{.reduction = Reduction::kSum, .ignore_index = kIgnored};

std::vector<Tensor> weights_of_rank(const models::Bert& model, int rank) {
  std::vector<Tensor> weights = nn::parameters(model);
  std::erase_if(weights, [&](const Tensor& weight) { return weight.ndim() != rank; });
  return weights;
}

int64_t count_labels(const std::vector<Example>& examples) {
  int64_t count = 0;
  for (const Example& example : examples)
    count += std::ssize(example.labels) - std::ranges::count(example.labels, kIgnored);
  return count;
}

}  // namespace

Trainer::Trainer(const models::Bert& model, const Recipe& recipe)
    : model_(model),
      recipe_(recipe),
      matrices_(std::make_shared<optim::LAMB>(
          weights_of_rank(model, 2), optim::LAMBOptions{.lr = recipe.lr, .weight_decay = recipe.weight_decay})),
      // Biases and norms have neither weight decay nor a rate of their own.
      vectors_(
          std::make_shared<optim::LAMB>(weights_of_rank(model, 1), optim::LAMBOptions{.lr = recipe.lr, .adam = true})),
      optimizer_({matrices_, vectors_}),
      schedule_(optimizer_, optim::warmup(recipe.warmup, optim::linear_ramp(recipe.steps - recipe.warmup))),
      jitted_accumulate_(jit([this](const Batch& batch, const Tensor& counts) { return accumulate(batch, counts); },
                             FirstCall::kCaptured)),
      jitted_update_(jit([this] { return update(); }, FirstCall::kCaptured)),
      jitted_score_(jit([this](const Batch& batch) { return score(batch); }, FirstCall::kCaptured)) {
  if (model.dtype != DType::kFloat32) scaler_.emplace();
  for (const Tensor& parameter : optimizer_.params) gradient_sums_.push_back(parameter.zeros_like());
  // Together, these cost one compilation. A capture would compute each by itself.
  std::vector<Tensor> tensors = gradient_sums_;
  for (const auto& named : state()) tensors.push_back(named.second);
  realize(tensors);
}

double Trainer::step(const Examples& examples, int64_t position) {
  const Context training("TRAINING", 1);
  std::vector<std::vector<Example>> batches(recipe_.accumulate);
  int64_t labels = 0;
  for (std::vector<Example>& batch : batches) {
    while (std::ssize(batch) < recipe_.batch) batch.push_back(examples.at(position++));
    labels += count_labels(batch);
  }
  // The means are over the whole step, so that it does not matter how it is split into batches.
  const auto counts = Tensor::from<float>(
      {static_cast<float>(std::max<int64_t>(labels, 1)), static_cast<float>(recipe_.batch * recipe_.accumulate)});
  double loss = 0;
  for (const std::vector<Example>& batch : batches) loss += jitted_accumulate_(stack(batch), counts).item<double>();
  const auto norm = jitted_update_().item<double>();
  if (!std::isfinite(loss) || !(scaler_ || std::isfinite(norm)))
    fail("training has diverged: the loss is {} and the gradient's norm {}. Try a lower --lr", loss, norm);
  return loss;
}

std::array<Score, 2> Trainer::evaluate(const Examples& examples) const {
  const Context inference("TRAINING", 0);
  std::array<double, 4> sums{};
  int64_t labels = 0;
  for (int64_t first = 0; first < examples.count; first += recipe_.batch) {
    std::vector<Example> batch;
    for (int64_t position = first; position < first + recipe_.batch; ++position) {
      Example& example = batch.emplace_back(examples.at(position));
      if (position < examples.count) continue;
      std::ranges::fill(example.labels, kIgnored);
      example.next_label = kIgnored;
    }
    labels += count_labels(batch);
    std::ranges::transform(sums, jitted_score_(stack(batch)).to_vector<float>(), sums.begin(), std::plus());
  }
  const auto tokens = static_cast<double>(std::max<int64_t>(labels, 1));
  const auto pairs = static_cast<double>(examples.count);
  return {Score{sums[0] / tokens, sums[1] / tokens}, Score{sums[2] / pairs, sums[3] / pairs}};
}

std::optional<double> Trainer::loss_scale() const {
  return scaler_ ? std::optional(scaler_->factor.item<double>()) : std::nullopt;
}

nn::State Trainer::snapshot() const {
  nn::State all = state();
  all.emplace_back("generator", Tensor::random_state());
  return all;
}

void Trainer::restore(const nn::State& snapshot) {
  const nn::State own = this->snapshot();
  nn::load_state(own, snapshot);
  std::vector<Tensor> tensors;
  for (const auto& named : own) tensors.push_back(named.second);
  realize(tensors);
  Tensor::set_random_state(tensors.back());
}

Trainer::Batch Trainer::stack(const std::vector<Example>& examples) {
  const auto rows = [&](std::vector<int32_t> Example::* field) {
    std::vector<int32_t> table;
    for (const Example& example : examples) table.insert(table.end(), (example.*field).begin(), (example.*field).end());
    return Tensor::from(table, {examples.size(), table.size() / examples.size()});
  };
  std::vector<int32_t> next_labels;
  for (const Example& example : examples) next_labels.push_back(example.next_label);
  return {rows(&Example::ids),       rows(&Example::mask),   rows(&Example::segments),
          rows(&Example::positions), rows(&Example::labels), Tensor::from(next_labels)};
}

std::array<std::pair<Tensor, Tensor>, 2> Trainer::predict(const Batch& batch) const {
  const auto& [ids, mask, segments, positions, labels, next_labels] = batch;
  const Tensor hidden = model_(ids, mask, segments);
  return {std::pair(model_.token_logits(hidden, positions).flatten(0, 1), labels.flatten()),
          std::pair(model_.next_sentence_logits(hidden), next_labels)};
}

Tensor Trainer::accumulate(const Batch& batch, const Tensor& label_counts) {
  const auto [tokens, next] = predict(batch);
  const Tensor loss = tokens.first.cross_entropy(tokens.second, kSummed) / label_counts[0] +
                      next.first.cross_entropy(next.second, kSummed) / label_counts[1];
  optimizer_.zero_grad();
  (scaler_ ? scaler_->scale(loss) : loss).backward();
  std::vector<Tensor> results{loss.detach()};
  for (size_t i = 0; i < gradient_sums_.size(); ++i)
    results.push_back(gradient_sums_[i].assign(gradient_sums_[i] + optimizer_.params[i].grad()->detach()));
  optimizer_.zero_grad();
  realize(results);
  return results[0];
}

Tensor Trainer::update() {
  for (size_t i = 0; i < gradient_sums_.size(); ++i) optimizer_.params[i].set_grad(gradient_sums_[i].clone());
  if (scaler_) scaler_->unscale(optimizer_);
  const double limit = recipe_.clip > 0 ? recipe_.clip : std::numeric_limits<double>::infinity();
  Tensor norm = optim::clip_grad_norm(optimizer_.params, limit).realize();
  if (scaler_) {
    scaler_->step(optimizer_);
  } else {
    optimizer_.step();
  }
  optimizer_.zero_grad();
  schedule_.step();
  for (const Tensor& sum : gradient_sums_) sum.assign(sum.zeros_like());
  realize(gradient_sums_);
  return norm;
}

/// For each task, the sum of the losses and the number of right guesses.
Tensor Trainer::score(const Batch& batch) const {
  std::vector<Tensor> sums;
  for (const auto& [logits, labels] : predict(batch)) {
    sums.push_back(logits.cross_entropy(labels, kSummed));
    sums.push_back((logits.argmax(1) == labels).sum().cast(DType::kFloat32));
  }
  return Tensor::stack(sums);
}

nn::State Trainer::state() const {
  nn::State all = nn::collect({{"", model_}, {"schedule", schedule_}, {"scaler", scaler_}});
  const nn::State weights = model_.state();
  for (const auto& [group, lamb] : {std::pair("matrices", matrices_), std::pair("vectors", vectors_)}) {
    for (const auto& [name, tensor] : nn::State{{"lr", lamb->lr}, {"b1_t", lamb->b1_t}, {"b2_t", lamb->b2_t}})
      all.emplace_back(fmt::format("optimizer.{}.{}", group, name), tensor);
    for (size_t i = 0; i < lamb->params.size(); ++i) {
      const Tensor& weight = lamb->params[i];
      const auto named = std::ranges::find_if(weights, [&](auto& item) { return item.second.is(weight); });
      all.emplace_back("optimizer.m." + named->first, lamb->m[i]);
      all.emplace_back("optimizer.v." + named->first, lamb->v[i]);
    }
  }
  return all;
}

}  // namespace gradine::internal::bert
