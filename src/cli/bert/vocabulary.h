// A run's tokeniser, as the contents of its files, so that a checkpoint can hold it.
#pragma once

#include <map>
#include <string>

#include "gradine/files.h"
#include "gradine/tokenizer.h"

namespace gradine::internal::bert {

class Vocabulary {
 public:
  /// An empty one, as a run on synthetic or prepared examples may have.
  Vocabulary() = default;
  /// From a vocab.txt's contents.
  static Vocabulary listing(const std::string& tokens);
  /// From a vocab.txt or a tokenizer.json, a model's name or folder, or a checkpoint. It is empty if that has none.
  static Vocabulary read(const std::string& source);
  static Vocabulary in_checkpoint(const Metadata& metadata, const std::string& path);

  bool empty() const { return files_.empty(); }
  /// It has [PAD], [CLS], [SEP] and [MASK], and other tokens besides.
  Tokenizer tokenizer() const;
  void add_to(Metadata& metadata) const;
  void write(const std::string& folder) const;

 private:
  std::map<std::string, std::string> files_;
  std::string origin_;
};

}  // namespace gradine::internal::bert
