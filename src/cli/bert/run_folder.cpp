#include "cli/bert/run_folder.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <charconv>
#include <set>

#include "io/atomic_file.h"
#include "io/source.h"
#include "models/bert_files.h"
#include "support/fail_file.h"

namespace gradine::internal::bert {
namespace {

using Flags = std::map<std::string, std::string>;

void make_folders(const std::string& path) {
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    if (mkdir(path.substr(0, end).c_str(), 0777) != 0 && errno != EEXIST) fail_file(path, "make the folder");
  }
}

template <class Integer>
Integer number_in(const Metadata& metadata, const std::string& key, const std::string& path) {
  const std::string text = metadata.contains(key) ? metadata.at(key) : "";
  Integer number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || text.starts_with('-'))
    fail<ValueError>("{}: its '{}' must be a count, and is {}", path, key, quoted(text));
  return number;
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

}  // namespace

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
  const Metadata metadata = read_bert_checkpoint_metadata(path);
  Flags saved = metadata;
  std::erase_if(saved, [](const auto& entry) { return !entry.first.starts_with("--"); });
  check_same_flags(saved, flags, path_);
  return Run{flags,
             bert_checkpoint_config(metadata, path),
             Vocabulary::in_checkpoint(metadata, path),
             number_in<uint64_t>(metadata, "data", path),
             number_in<int64_t>(metadata, "step", path),
             number_in<int64_t>(metadata, "position", path)};
}

void RunFolder::save(const Run& run, const Trainer& trainer) const {
  Metadata metadata = bert_checkpoint_metadata(run.config);
  metadata.insert(run.flags.begin(), run.flags.end());
  run.vocabulary.add_to(metadata);
  metadata["data"] = std::to_string(run.data_fingerprint);
  metadata["step"] = std::to_string(run.step);
  metadata["position"] = std::to_string(run.position);
  safe_save(trainer.snapshot(), checkpoint_path(), metadata);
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
