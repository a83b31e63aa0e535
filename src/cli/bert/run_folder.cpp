#include "cli/bert/run_folder.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <set>

#include "cli/ranks.h"
#include "io/atomic_file.h"
#include "io/display.h"
#include "io/folders.h"
#include "io/source.h"
#include "models/bert_files.h"
#include "support/fail_file.h"
#include "support/words.h"

namespace gradine::internal::bert {
namespace {

using Flags = std::map<std::string, std::string>;

template <class Integer>
Integer number_in(const Metadata& metadata, const std::string& key, const std::string& path) {
  const std::string text = metadata.contains(key) ? metadata.at(key) : "";
  const std::optional<Integer> number = whole_number<Integer>(text);
  if (!number) fail<ValueError>("{}: its '{}' must be a count, and is {}", path, key, internal::quoted(text));
  return *number;
}

void check_same_flags(const Flags& saved, const Flags& given, const std::string& folder) {
  const auto describe = [](const Flags& flags, const std::string& name) {
    return flags.contains(name) ? name + " " + flags.at(name) : "no " + name;
  };
  std::set<std::string> differences;
  for (const Flags* flags : {&saved, &given}) {
    for (const auto& flag : *flags) {
      const std::string before = describe(saved, flag.first);
      const std::string now = describe(given, flag.first);
      if (before != now) differences.insert(fmt::format("{} (now {})", before, now));
    }
  }
  if (differences.empty()) return;
  fail<ValueError>(
      "{0}: the run that is saved there was started with {1}. Repeat its flags to resume it, or start a new run from "
      "its weights with --init {0} and another --checkpoint",
      folder, fmt::join(differences, ", "));
}

Metadata metadata_of(const Run& run) {
  Metadata metadata = bert_checkpoint_metadata(run.config);
  metadata.insert(run.flags.begin(), run.flags.end());
  run.vocabulary.add_to(metadata);
  metadata["data"] = std::to_string(run.data_fingerprint);
  metadata["step"] = std::to_string(run.step);
  metadata["position"] = std::to_string(run.position);
  return metadata;
}

Run run_in(const Metadata& metadata, const std::string& origin) {
  Flags flags = metadata;
  std::erase_if(flags, [](const auto& entry) { return !entry.first.starts_with("--"); });
  return {flags,
          bert_checkpoint_config(metadata, origin),
          Vocabulary::in_checkpoint(metadata, origin),
          number_in<uint64_t>(metadata, "data", origin),
          number_in<int64_t>(metadata, "step", origin),
          number_in<int64_t>(metadata, "position", origin)};
}

}  // namespace

void send_to_ranks(const Run& run) { from_first_rank(metadata_of(run)); }

Run receive_run() { return run_in(from_first_rank({}), "rank 0's run"); }

RunFolder::RunFolder(std::string path) : path_(std::move(path)) {
  make_folders(path_);
  for (const char* file :
       {"config.json", "model.safetensors", "vocab.txt", "tokenizer.json", "tokenizer_config.json"}) {
    if (has(file) && !has(kBertCheckpointName))
      fail<ValueError>("{}: it has a {} and no checkpoint; give --checkpoint a folder of its own", path_, file);
  }
  lock_ = open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (lock_ < 0) fail_file(path_, "use it as the checkpoint's folder");
  // Where the file system has no locks, the run goes on without one.
  if (flock(lock_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    close(lock_);
    fail("{}: another run is using it", path_);
  }
}

RunFolder::~RunFolder() { close(lock_); }

std::string RunFolder::checkpoint_path() const { return path_ + "/" + kBertCheckpointName; }

std::optional<Run> RunFolder::saved_run(const Flags& flags) const {
  if (!has(kBertCheckpointName)) return std::nullopt;
  const std::string path = checkpoint_path();
  Run run = run_in(read_bert_checkpoint_metadata(path), path);
  check_same_flags(run.flags, flags, path_);
  return run;
}

void RunFolder::save(const Run& run, const Trainer& trainer) const {
  safe_save(trainer.snapshot(), checkpoint_path(), metadata_of(run));
}

void RunFolder::restore(Trainer& trainer) const {
  const nn::State tensors = load_tensors(checkpoint_path());
  naming(checkpoint_path(), [&] { trainer.restore(tensors); });
}

void RunFolder::export_model(const models::Bert& model) const {
  safe_save(model.state(), path_ + "/model.safetensors", {{"format", "pt"}});
  // Last, because a folder without it stands for its checkpoint.
  AtomicFile config(path_ + "/config.json");
  config.write(bert_config_text(model.config()) + "\n");
  config.commit();
}

bool RunFolder::has(const std::string& file) const { return access((path_ + "/" + file).c_str(), F_OK) == 0; }

}  // namespace gradine::internal::bert
