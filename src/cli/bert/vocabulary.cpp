#include "cli/bert/vocabulary.h"

#include <tuple>

#include "gradine/hub.h"
#include "io/atomic_file.h"
#include "io/source.h"
#include "models/bert_files.h"
#include "support/fail_file.h"
#include "support/process.h"

namespace gradine::internal::bert {
namespace {

constexpr const char* kList = "vocab.txt";
constexpr const char* kDescription = "tokenizer.json";
constexpr const char* kSettings = "tokenizer_config.json";
constexpr const char* kFileNames[] = {kList, kDescription, kSettings};

std::string contents_of(const std::string& path) { return std::string(Source::open(path).view()); }

}  // namespace

Vocabulary Vocabulary::listing(const std::string& tokens) {
  Vocabulary vocabulary;
  vocabulary.files_ = {{kList, tokens}};
  vocabulary.origin_ = "the vocabulary that was learnt from the text";
  return vocabulary;
}

Vocabulary Vocabulary::read(const std::string& source) {
  Vocabulary vocabulary;
  vocabulary.origin_ = source;
  const bool is_file = source.ends_with(".txt") || source.ends_with(".json");
  if (is_file) {
    vocabulary.files_[source.ends_with(".txt") ? kList : kDescription] = contents_of(source);
  } else if (const std::optional<std::string> checkpoint = find_bert_checkpoint(source)) {
    return in_checkpoint(read_bert_checkpoint_metadata(*checkpoint), *checkpoint);
  } else {
    for (const char* name : {kList, kDescription}) {
      if (const std::optional<std::string> path = model_file(source, name))
        vocabulary.files_[name] = contents_of(*path);
    }
  }
  if (vocabulary.empty()) return vocabulary;
  if (const std::optional<std::string> path = model_file(is_file ? folder_of(source) + "." : source, kSettings))
    vocabulary.files_[kSettings] = contents_of(*path);
  // Here a complaint names the user's file, and later it would name a copy.
  std::ignore = Tokenizer(source);
  return vocabulary;
}

Vocabulary Vocabulary::in_checkpoint(const Metadata& metadata, const std::string& path) {
  Vocabulary vocabulary;
  vocabulary.origin_ = path;
  for (const char* name : kFileNames) {
    if (const auto found = metadata.find(name); found != metadata.end()) vocabulary.files_.insert(*found);
  }
  return vocabulary;
}

Tokenizer Vocabulary::tokenizer() const {
  const TemporaryFolder folder;  // a Tokenizer reads nothing but files
  write(folder.path());
  Tokenizer tokenizer(folder.path());
  const auto marks = {"[PAD]", "[CLS]", "[SEP]", "[MASK]"};
  for (const char* mark : marks) {
    if (!tokenizer.id(mark)) fail<ValueError>("{}: it has no {}, which BERT needs", origin_, mark);
  }
  if (tokenizer.size() <= std::ssize(marks)) fail<ValueError>("{}: it has no words", origin_);
  return tokenizer;
}

void Vocabulary::add_to(Metadata& metadata) const { metadata.insert(files_.begin(), files_.end()); }

void Vocabulary::write(const std::string& folder) const {
  for (const auto& [name, contents] : files_) {
    AtomicFile file(fmt::format("{}/{}", folder, name));
    file.write(contents);
    file.commit();
  }
}

}  // namespace gradine::internal::bert
