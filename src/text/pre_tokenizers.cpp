#include <utility>

#include "support/fail.h"
#include "text/byte_alphabet.h"
#include "text/pattern.h"
#include "text/stages.h"
#include "text/unicode.h"

namespace gradine::internal {
namespace {

/// What becomes of the delimiters.
enum class Behavior : uint8_t { kRemoved, kIsolated, kMergedWithPrevious, kMergedWithNext, kContiguous };

Behavior read_behavior(const std::string& name) {
  if (name == "Removed") return Behavior::kRemoved;
  if (name == "Isolated") return Behavior::kIsolated;
  if (name == "MergedWithPrevious") return Behavior::kMergedWithPrevious;
  if (name == "MergedWithNext") return Behavior::kMergedWithNext;
  if (name == "Contiguous") return Behavior::kContiguous;
  refuse_step("behavior", name);
}

/// Whether two neighbouring stretches stay together, given which of them are delimiters.
bool joins(Behavior behavior, bool left, bool right) {
  switch (behavior) {
    case Behavior::kMergedWithPrevious: return !left && right;
    case Behavior::kMergedWithNext: return left && !right;
    case Behavior::kContiguous: return left == right;
    default: return false;
  }
}

/// The delimiters are the matches, or with `invert` what lies between them.
PreTokenizer split(TextPattern pattern, Behavior behavior, bool invert = false) {
  return [pattern = std::move(pattern), behavior, invert](Piece piece, const TakePiece& take) {
    size_t begin = 0, end = 0;  // of the word so far
    bool ends_in_delimiter = false;
    const auto flush = [&] {
      if (begin < end && !(behavior == Behavior::kRemoved && ends_in_delimiter))
        take({piece.text.substr(begin, end - begin), piece.is_first && begin == 0});
      begin = end;
    };
    const auto extend = [&](size_t to, bool is_delimiter) {
      if (!joins(behavior, ends_in_delimiter, is_delimiter)) flush();
      end = to;
      ends_in_delimiter = is_delimiter;
    };
    for (const Match& match : pattern(piece.text)) {
      if (match.begin > end) extend(match.begin, invert);
      extend(match.end, !invert);
    }
    if (piece.text.size() > end) extend(piece.text.size(), invert);
    flush();
  };
}

PreTokenizer then(PreTokenizer first, PreTokenizer second) {
  return [first = std::move(first), second = std::move(second)](Piece piece, const TakePiece& take) {
    first(piece, [&](Piece part) { second(part, take); });
  };
}

void keep_whole(Piece piece, const TakePiece& take) { take(piece); }

void add_prefix_space(Piece piece, const TakePiece& take) {
  if (piece.text.starts_with(' ')) return take(piece);
  take({" " + std::string(piece.text), piece.is_first});
}

PreTokenizer byte_level(const Json& step) {
  PreTokenizer result = [](Piece piece, const TakePiece& take) { take({to_printable(piece.text), piece.is_first}); };
  if (step.get<bool>("use_regex", true)) result = then(split(regex_pattern(kGpt2Words), Behavior::kIsolated), result);
  return step.get<bool>("add_prefix_space", true) ? then(add_prefix_space, result) : result;
}

PreTokenizer metaspace(const Json& step) {
  const std::string mark = insertion(step, "replacement");
  if (count_characters(mark) != 1) fail<ValueError>("Metaspace's replacement must be one character");
  const PreTokenizer mark_spaces = [mark, scheme = prepend_scheme(step)](Piece piece, const TakePiece& take) {
    std::string text = replaced(piece.text, " ", mark);
    if ((scheme == "always" || (scheme == "first" && piece.is_first)) && !text.starts_with(mark)) text.insert(0, mark);
    take({text, piece.is_first});
  };
  if (!step.get<bool>("split", true)) return mark_spaces;
  return then(mark_spaces, split(literal_pattern(mark), Behavior::kMergedWithNext));
}

PreTokenizer read_step(const Json& step) {
  const std::string& type = step.get<std::string>("type");
  const PreTokenizer at_spaces = split(character_pattern(is_space), Behavior::kRemoved);
  if (type == "ByteLevel") return byte_level(step);
  if (type == "Metaspace") return metaspace(step);
  if (type == "WhitespaceSplit") return at_spaces;
  if (type == "Whitespace") return then(at_spaces, split(character_pattern(is_word), Behavior::kContiguous));
  if (type == "BertPreTokenizer") return then(at_spaces, split(character_pattern(is_punctuation), Behavior::kIsolated));
  if (type == "Punctuation")
    return split(character_pattern(is_punctuation), read_behavior(step.get<std::string>("behavior", "Isolated")));
  if (type == "Digits") {
    return split(character_pattern(is_number),
                 step.get<bool>("individual_digits", false) ? Behavior::kIsolated : Behavior::kContiguous);
  }
  if (type == "Split") {
    return split(read_pattern(step.at("pattern")), read_behavior(step.get<std::string>("behavior")),
                 step.get<bool>("invert", false));
  }
  refuse_step("pre-tokeniser", type);
}

}  // namespace

PreTokenizer read_pre_tokenizer(const Json& description) {
  PreTokenizer result;
  bool has_bytes = false;
  for (const Json* step : steps_of(description, "pretokenizers")) {
    // Each such step could double the text.
    if (step->get<std::string>("type") == "ByteLevel" && std::exchange(has_bytes, true))
      fail<ValueError>("a second ByteLevel pre-tokeniser is not supported");
    result = result ? then(result, read_step(*step)) : read_step(*step);
  }
  return result ? result : PreTokenizer(keep_whole);
}

}  // namespace gradine::internal
