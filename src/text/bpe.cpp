#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <span>

#include "io/display.h"
#include "support/fail.h"
#include "text/byte_alphabet.h"
#include "text/unicode.h"
#include "text/word_models.h"

namespace gradine::internal {
namespace {

constexpr int32_t kNone = -1;

/// What two neighbours become. The lowest rank goes first.
struct Merged {
  float rank = 0;
  int32_t id = kNone;
};

/// A token in a linked list, which covers the places from its own up to `next`.
struct Symbol {
  int32_t id;
  int32_t previous;
  int32_t next;  // kNone once it has been merged into its left neighbour
};

/// Merges until nothing more can be. `find(left, right)` says what the symbols at two places would become.
template <class Find>
void merge_all(std::vector<Symbol>& symbols, const Find& find) {
  struct Candidate {
    Merged merged;
    int32_t left, end;
  };
  const auto is_later = [](const Candidate& a, const Candidate& b) {
    return a.merged.rank != b.merged.rank ? a.merged.rank > b.merged.rank : a.left > b.left;
  };
  const auto count = static_cast<int32_t>(symbols.size());
  std::vector<Candidate> heap;
  heap.reserve(symbols.size());
  const auto consider = [&](int32_t left) {
    if (left == kNone || symbols[left].next == count) return;
    const int32_t right = symbols[left].next;
    const Merged merged = find(left, right);
    if (merged.id == kNone) return;
    heap.push_back({merged, left, symbols[right].next});
    std::ranges::push_heap(heap, is_later);
  };

  for (int32_t left = 0; left < count; ++left) consider(left);
  while (!heap.empty()) {
    std::ranges::pop_heap(heap, is_later);
    const auto [merged, left, end] = heap.back();
    heap.pop_back();
    const int32_t right = symbols[left].next;
    if (right == kNone || right == count || symbols[right].next != end) continue;  // one of the two has changed
    symbols[left].id = merged.id;
    symbols[left].next = end;
    symbols[right].next = kNone;
    if (end < count) symbols[end].previous = left;
    consider(symbols[left].previous);
    consider(left);
  }
}

std::vector<Symbol> linked(std::span<const int32_t> ids) {
  if (ids.size() >= INT32_MAX) fail<ValueError>("encode: a word has over {} characters", INT32_MAX - 1);
  std::vector<Symbol> symbols(ids.size());
  for (int32_t place = 0; place < std::ssize(ids); ++place) symbols[place] = {ids[place], place - 1, place + 1};
  return symbols;
}

/// What the two kinds of BPE share: the vocabulary, and what to do about a character that is not in it.
class Alphabet {
 public:
  Alphabet(SharedVocabulary vocabulary, BpeOptions options)
      : vocabulary_(std::move(vocabulary)), options_(std::move(options)) {
    for (int byte = 0; byte < 256; ++byte) {
      const std::optional<int32_t> id = vocabulary_->id(to_byte_token(static_cast<char>(byte)));
      byte_ids_[byte] = options_.byte_fallback ? id.value_or(kNone) : kNone;
    }
  }

 protected:
  /// `start` is where the word's tokens begin in `ids`.
  void add_missing(std::string_view character, std::vector<int32_t>& ids, size_t start) const {
    if (std::ranges::all_of(character, [&](uint8_t byte) { return byte_ids_[byte] != kNone; })) {
      for (const uint8_t byte : character) ids.push_back(byte_ids_[byte]);
    } else if (options_.unknown && !(options_.fuse_unknown && ids.size() > start && ids.back() == options_.unknown)) {
      ids.push_back(*options_.unknown);
    }
  }

  SharedVocabulary vocabulary_;
  BpeOptions options_;
  std::array<int32_t, 256> byte_ids_;
};

class RankedBpe : Alphabet {
 public:
  RankedBpe(SharedVocabulary vocabulary, const std::vector<Merge>& merges, BpeOptions options)
      : Alphabet(std::move(vocabulary), std::move(options)), table_(std::bit_ceil(2 * merges.size() + 1)) {
    constexpr size_t kMostMerges = 1 << 24;  // as far as a float counts
    if (merges.size() > kMostMerges) fail<ValueError>("there are over {} merges", kMostMerges);
    float rank = 0;
    std::string both;
    for (const auto& [left, right] : merges) {
      const uint64_t pair = pair_of(vocabulary_->required_id(left, "the left side of a merge"),
                                    vocabulary_->required_id(right, "the right side of a merge"));
      both.assign(left).append(right.substr(std::min(options_.continuation.size(), right.size())));
      table_[slot_of(pair)] = {pair, {rank++, vocabulary_->required_id(both, "the result of a merge")}};
    }
  }

  void operator()(std::string_view word, std::vector<int32_t>& ids) const {
    if (options_.whole_words_first) {
      if (const std::optional<int32_t> id = vocabulary_->id(word)) return ids.push_back(*id);
    }
    const size_t start = ids.size();
    add_characters(word, ids);
    if (ids.size() < start + 2) return;
    std::vector<Symbol> symbols = linked(std::span(ids).subspan(start));
    merge_all(symbols, [&](int32_t left, int32_t right) {
      return table_[slot_of(pair_of(symbols[left].id, symbols[right].id))].merged;
    });
    ids.resize(start);
    for (size_t place = 0; place < symbols.size(); place = symbols[place].next) ids.push_back(symbols[place].id);
  }

 private:
  struct Entry {
    uint64_t pair = 0;
    Merged merged;
  };

  static uint64_t pair_of(uint64_t left, uint64_t right) { return left << 32 | right; }

  size_t slot_of(uint64_t pair) const {
    const size_t mask = table_.size() - 1;
    size_t slot = (pair * 0x9E3779B97F4A7C15) >> 36 & mask;
    while (table_[slot].merged.id != kNone && table_[slot].pair != pair) slot = (slot + 1) & mask;
    return slot;
  }

  void add_characters(std::string_view word, std::vector<int32_t>& ids) const {
    const size_t start = ids.size();
    const bool has_affixes = !options_.continuation.empty() || !options_.word_end.empty();
    std::string affixed;
    for_each_character(word, [&](char32_t, std::string_view token) {
      if (has_affixes) {
        affixed = token.begin() == word.begin() ? "" : options_.continuation;
        token = affixed.append(token).append(token.end() == word.end() ? options_.word_end : "");
      }
      if (const std::optional<int32_t> id = vocabulary_->id(token)) return ids.push_back(*id);
      add_missing(token, ids, start);
    });
  }

  std::vector<Entry> table_;  // open addressing, and under half full
};

class ScoredBpe : Alphabet {
 public:
  ScoredBpe(SharedVocabulary vocabulary, std::vector<float> scores, BpeOptions options)
      : Alphabet(std::move(vocabulary), std::move(options)), scores_(std::move(scores)) {
    if (std::ssize(scores_) != vocabulary_->size())
      fail<ValueError>("there are {} scores for {} tokens", scores_.size(), vocabulary_->size());
    if (std::ranges::any_of(scores_, [](float score) { return std::isnan(score); }))
      fail<ValueError>("a token's score is not a number");
  }

  void operator()(std::string_view word, std::vector<int32_t>& ids) const {
    std::vector<int32_t> characters;
    std::vector<const char*> starts;
    for_each_character(word, [&](char32_t, std::string_view character) {
      characters.push_back(vocabulary_->id(character).value_or(kNone));
      starts.push_back(character.data());
    });
    starts.push_back(word.data() + word.size());
    std::vector<Symbol> symbols = linked(characters);
    const auto text = [&](size_t first, size_t last) {
      return std::string_view(starts[first], starts[symbols[last].next]);
    };
    merge_all(symbols, [&](int32_t left, int32_t right) {
      const std::optional<int32_t> id = vocabulary_->id(text(left, right));
      return id ? Merged{-scores_[*id], *id} : Merged{};
    });
    const size_t start = ids.size();
    for (size_t place = 0; place < symbols.size(); place = symbols[place].next) {
      if (symbols[place].id == kNone) {
        add_missing(text(place, place), ids, start);
      } else {
        ids.push_back(symbols[place].id);
      }
    }
  }

 private:
  std::vector<float> scores_;
};

}  // namespace

Merge parse_merge(std::string_view line) {
  const size_t space = line.find(' ', 1);
  if (space == std::string::npos) fail<ValueError>("the merge {} is not two tokens", quoted(line));
  return {line.substr(0, space), line.substr(space + 1)};
}

WordModel ranked_bpe(SharedVocabulary vocabulary, const std::vector<Merge>& merges, BpeOptions options) {
  return RankedBpe(std::move(vocabulary), merges, std::move(options));
}

WordModel scored_bpe(SharedVocabulary vocabulary, std::vector<float> scores, BpeOptions options) {
  return ScoredBpe(std::move(vocabulary), std::move(scores), std::move(options));
}

}  // namespace gradine::internal
