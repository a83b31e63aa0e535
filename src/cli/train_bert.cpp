// `gradine train bert`: starting or resuming a run, and its loop. The parts are in bert/.
#include <cstdio>
#include <numeric>
#include <utility>

#include "cli/bert/options.h"
#include "cli/bert/run_folder.h"
#include "cli/bert/trainer.h"
#include "cli/command.h"
#include "cli/progress.h"
#include "cli/ranks.h"
#include "cli/stop_signals.h"
#include "gradine/device.h"
#include "gradine/distributed.h"
#include "support/fail.h"

namespace gradine::internal::bert {
namespace {

using models::Bert;

void note(const std::string& text) {
  if (is_first_rank()) std::fprintf(stderr, "%s\n", text.c_str());
}

void print_result(const std::string& line) {
  if (is_first_rank()) print_now(line + "\n");
}

/// The signal that any rank has had, or 0. A launcher does not reach them all during the same step.
int agreed_stop_signal() {
  return static_cast<int>(over_ranks({static_cast<double>(stop_signal())}, Combine::kMax)[0]);
}

/// A run before its next step. A resumed one's weights are yet to be restored.
struct Start {
  Run run;
  Data data;
  Bert model;
};

Start begin(Options& options) {
  std::optional<Bert> initial;
  if (!options.init.empty()) initial.emplace(options.init);
  Run run{.flags = options.decisive_flags(), .vocabulary = choose_vocabulary(options)};
  run.config = choose_config(options, initial ? std::optional(initial->config()) : std::nullopt, run.vocabulary);
  Data data = read_data(options, run.vocabulary, run.config);
  run.data_fingerprint = data.fingerprint;

  Tensor::manual_seed(options.seed);
  // The first of two tensors with one name counts, so the random ones stand in only for missing heads.
  const nn::State random = Bert(run.config).state();
  nn::State weights = initial ? initial->state() : nn::State();
  if (initial && weights.size() < random.size()) note(options.init + " lacks a head, which starts with random weights");
  weights.insert(weights.end(), random.begin(), random.end());
  Bert model(run.config, weights);
  return {std::move(run), std::move(data), std::move(model)};
}

Start resume(const Options& options, Run run) {
  Data data = read_data(options, run.vocabulary, run.config);
  if (data.fingerprint != run.data_fingerprint) {
    fail<ValueError>(
        "{}: the run that is saved there was started with other --data or --eval-data, or they have changed",
        options.checkpoint);
  }
  Bert model(run.config);
  return {std::move(run), std::move(data), std::move(model)};
}

/// The start of any rank but the first, which alone downloads, learns the vocabulary and has the run's folder.
Start follow(Options& options) {
  Run run = receive_run();
  if (run.flags != options.decisive_flags())
    fail<ValueError>("rank {} has other flags than rank 0", distributed::rank());
  Data data = read_data(options, run.vocabulary, run.config);
  if (data.fingerprint != run.data_fingerprint)
    fail<ValueError>("rank {} finds other --data or --eval-data than rank 0", distributed::rank());
  Bert model(run.config);
  return {std::move(run), std::move(data), std::move(model)};
}

void introduce(const Options& options, const Start& start) {
  int64_t parameters = 0;
  for (const Tensor& weight : nn::parameters(start.model)) parameters += weight.numel().value();
  const auto& [run, data, model] = start;
  note(fmt::format("BERT of depth {} and width {}, with {} tokens and {} parameters, in {}",
                   run.config.num_hidden_layers, run.config.hidden_size, run.config.vocab_size, parameters,
                   options.dtype));
  note(fmt::format("{} {}sequences to train on, and {} held out", data.training.count,
                   options.data.empty() ? "synthetic " : "", data.held_out.count));
  if (options.devices > 1) note(fmt::format("each batch is split among {} devices", options.devices));
  if (distributed::size() > 1) note(fmt::format("each batch is split among {} ranks", distributed::size()));
  if (!device_holds_data()) {
    note("this device only compiles and counts the kernels: it holds no data, so a loss reads as 0");
  } else if (options.checkpoint.empty()) {
    note("nothing will be saved without --checkpoint");
  }
  if (run.step > 0) note(fmt::format("resuming after step {} of {}", run.step, options.steps));
  if (data.unigram_entropy) print_result(fmt::format("unigram entropy {:.4f}", *data.unigram_entropy));
}

/// `losses` are those of the steps since the last report.
void report(const Trainer& trainer, const Examples& held_out, int64_t step, const std::vector<double>& losses) {
  std::string line = fmt::format("step {}", step);
  const auto [tokens, next] = trainer.evaluate(held_out);
  if (!device_holds_data()) return print_result(line);
  if (!losses.empty())
    line +=
        fmt::format("  loss {:.4f}", std::reduce(losses.begin(), losses.end()) / static_cast<double>(losses.size()));
  line += fmt::format("  held-out masked-LM {:.4f} ({:.1f}%)  next-sentence {:.4f} ({:.1f}%)", tokens.loss,
                      100 * tokens.accuracy, next.loss, 100 * next.accuracy);
  if (const std::optional<double> scale = trainer.loss_scale()) line += fmt::format("  scale {}", *scale);
  print_result(line);
}

/// `bytes` are those that this process sent in one step.
void report_traffic(const Options& options, int64_t bytes) {
  if (options.devices > 1 || distributed::size() > 1)
    print_result(fmt::format("{:.0f} bytes exchanged a step", over_ranks({static_cast<double>(bytes)})[0]));
}

/// Until the last step, or a signal, which it gives.
int run_steps(const Options& options, Trainer& trainer, const Data& data, Run& run, const RunFolder* folder) {
  const int64_t sequences = options.batch * options.accumulate;
  Progress progress("training", options.steps, "sequences", run.step);
  std::vector<double> losses;
  while (run.step < options.steps) {
    const int64_t exchanged_before = counters().exchanged;
    losses.push_back(trainer.step(data.training, run.position));
    const int64_t exchanged = counters().exchanged - exchanged_before;
    run.position += sequences;
    ++run.step;
    progress.step(sequences, losses.back());
    const int signal = agreed_stop_signal();
    const bool is_last = run.step == options.steps;
    if (folder != nullptr && (signal != 0 || is_last || run.step % options.save_every == 0)) folder->save(run, trainer);
    if (signal != 0) return signal;
    if (is_last || run.step % options.eval_every == 0) {
      progress.erase();
      report(trainer, data.held_out, run.step, std::exchange(losses, {}));
    }
    if (is_last) report_traffic(options, exchanged);
  }
  return 0;
}

void train(Options options) {
  const bool leads = is_first_rank();  // before all else, since joining the ranks divides the cores among them
  options.complete();
  const bool saves = !options.checkpoint.empty();
  std::optional<RunFolder> folder;
  if (saves && leads) folder.emplace(options.checkpoint);
  const std::optional<Run> saved = folder ? folder->saved_run(options.decisive_flags()) : std::nullopt;
  if (!options.data.empty()) note("reading the data");
  Start start = !leads ? follow(options) : saved ? resume(options, *saved) : begin(options);
  if (leads) send_to_ranks(start.run);
  start.model.dtype = *parse_dtype(options.dtype);
  Trainer trainer(start.model,
                  {options.steps, *options.warmup, options.batch, options.accumulate, options.lr, options.weight_decay,
                   options.clip},
                  options.device_names());
  if (saved) {
    folder->restore(trainer);
  } else if (folder) {
    folder->save(start.run, trainer);
  }
  // Only now, so that no kill leaves a vocabulary without a checkpoint, which would look like another model's.
  if (folder) start.run.vocabulary.write(options.checkpoint);
  trainer.join_ranks();
  if (saves) defer_stop_signals();  // so that the step ends and is saved

  introduce(options, start);
  report(trainer, start.data.held_out, start.run.step, {});
  const int signal = run_steps(options, trainer, start.data, start.run, folder ? &*folder : nullptr);
  if (start.run.step < options.steps) {
    note(fmt::format("saved step {} in {}; the same command resumes", start.run.step, options.checkpoint));
    // A launcher ends all ranks when one dies, so none may die before the first has saved.
    distributed::barrier();
    die_of(signal);
  } else if (folder) {
    folder->export_model(start.model);
    note("the model is in " + options.checkpoint);
  }
}

}  // namespace
}  // namespace gradine::internal::bert

namespace gradine::internal {

void add_train_bert(Command train) {
  const auto options = std::make_shared<bert::Options>();
  train.add("bert", "Pre-train BERT on plain text, by MLPerf's recipe",
            "gradine train bert --data notes.txt --steps 2000 --checkpoint run", options->flags(),
            [options] { bert::train(*options); });
}

}  // namespace gradine::internal
