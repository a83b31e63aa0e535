#include "cli/bert/word_pieces.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "text/stages.h"
#include "text/unicode.h"

namespace gradine::internal::bert {
namespace {

constexpr std::string_view kContinues = "##";
constexpr size_t kLongestWord = 100;  // in characters; the tokeniser makes [UNK] of a longer one

/// In the order of the alphabet, which decides between pairs that are equally frequent.
using WordCounts = std::map<std::string, int64_t>;

WordCounts count_words(const TextFiles& text) {
  // The stages of a tokeniser that has only a vocab.txt.
  const Normalizer normalize = read_normalizer(Json::parse(
      R"({"type": "BertNormalizer", "lowercase": true, "strip_accents": true, "handle_chinese_chars": true})", ""));
  const PreTokenizer split = read_pre_tokenizer(Json::parse(R"({"type": "BertPreTokenizer"})", ""));
  std::unordered_map<std::string, int64_t> counts;
  for (const std::string& path : text.paths()) {
    read_text(path, [&](std::string_view part) {
      const std::string normal = normalize(part);
      if (!normal.empty()) split({normal, false}, [&](Piece word) { ++counts[std::string(word.text)]; });
    });
  }
  return {counts.begin(), counts.end()};
}

/// A piece for each character.
std::vector<std::string> spell(const std::string& word) {
  std::vector<std::string> pieces;
  for (const char byte : word) {
    if (!is_continuation(byte)) pieces.emplace_back(pieces.empty() ? "" : kContinues);
    pieces.back() += byte;
  }
  return pieces;
}

class Learner {
 public:
  Learner(const WordCounts& counts, int64_t size) : size_(size) {
    for (const char* mark : {"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"}) id_of(mark);
    add_characters(counts);
    for (const auto& [text, count] : counts) {
      const std::vector<std::string> spelling = spell(text);
      const auto is_known = [&](const std::string& piece) { return ids_.contains(piece); };
      if (spelling.size() > kLongestWord || !std::ranges::all_of(spelling, is_known)) continue;
      Word& word = words_.emplace_back(Word{.count = count});
      for (const std::string& piece : spelling) word.pieces.push_back(id_of(piece));
      tally(words_.size() - 1, 1);
    }
    while (std::ssize(pieces_) < size_ && !ranking_.empty() && -ranking_.begin()->first >= 2)
      join(ranking_.begin()->second);
  }

  const std::vector<std::string>& pieces() const { return pieces_; }

 private:
  using Pair = std::pair<int32_t, int32_t>;

  struct Word {
    std::vector<int32_t> pieces;
    int64_t count;
  };
  struct Occurrences {
    int64_t count = 0;
    std::set<size_t> words;  ///< those that have or once had the pair
  };

  int32_t id_of(const std::string& piece) {
    const auto [entry, is_new] = ids_.try_emplace(piece, static_cast<int32_t>(pieces_.size()));
    if (is_new) pieces_.push_back(piece);
    return entry->second;
  }

  /// The most frequent first, as far as there is room.
  void add_characters(const WordCounts& counts) {
    std::map<std::string, int64_t> characters;
    for (const auto& [text, count] : counts) {
      for (const std::string& piece : spell(text)) characters[piece] += count;
    }
    std::set<std::pair<int64_t, std::string>> ranked;
    for (const auto& [piece, count] : characters) ranked.emplace(-count, piece);
    for (const auto& entry : ranked) {
      if (std::ssize(pieces_) < size_) id_of(entry.second);
    }
  }

  /// Adds a word's pairs to the counts, or with a `sign` of -1 takes them out.
  void tally(size_t index, int sign) {
    const Word& word = words_[index];
    for (size_t place = 1; place < word.pieces.size(); ++place) {
      const Pair pair{word.pieces[place - 1], word.pieces[place]};
      Occurrences& found = pairs_[pair];
      ranking_.erase({-found.count, pair});
      found.count += sign * word.count;
      if (found.count > 0) ranking_.emplace(-found.count, pair);
      if (sign > 0) found.words.insert(index);
    }
  }

  void join(Pair pair) {
    const int32_t joined = id_of(pieces_[pair.first] + pieces_[pair.second].substr(kContinues.size()));
    for (const size_t index : std::exchange(pairs_[pair].words, {})) {
      tally(index, -1);
      std::vector<int32_t> shorter;
      for (const int32_t piece : words_[index].pieces) {
        if (!shorter.empty() && Pair(shorter.back(), piece) == pair) {
          shorter.back() = joined;
        } else {
          shorter.push_back(piece);
        }
      }
      words_[index].pieces = std::move(shorter);
      tally(index, 1);
    }
  }

  int64_t size_;
  std::vector<std::string> pieces_;
  std::unordered_map<std::string, int32_t> ids_;
  std::vector<Word> words_;
  std::map<Pair, Occurrences> pairs_;
  std::set<std::pair<int64_t, Pair>> ranking_;  ///< by the negated count
};

}  // namespace

std::string learn_word_pieces(const TextFiles& text, int64_t size) {
  return fmt::format("{}\n", fmt::join(Learner(count_words(text), size).pieces(), "\n"));
}

}  // namespace gradine::internal::bert
