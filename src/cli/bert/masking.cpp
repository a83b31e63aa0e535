#include "cli/bert/masking.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <utility>

#include "support/fail.h"

namespace gradine::internal::bert {
namespace {

constexpr int64_t kMarks = 3;  // [CLS] and two [SEP]
constexpr double kPredictedShare = 0.15;

using Tokens = std::span<const int32_t>;

enum class Purpose : uint8_t { kOrder, kExample, kLanguage };

/// Draws that are the same with every standard library, whose distributions are not.
class Random {
 public:
  Random(uint64_t seed, Purpose purpose, int64_t index) {
    const auto position = static_cast<uint64_t>(index);
    std::seed_seq words{seed, seed >> 32, static_cast<uint64_t>(purpose), position, position >> 32};
    engine_.seed(words);
  }

  int64_t below(int64_t count) { return static_cast<int64_t>(engine_() % static_cast<uint64_t>(count)); }
  double fraction() { return std::ldexp(static_cast<double>(engine_() >> 11), -53); }
  template <class Item>
  void shuffle(std::vector<Item>& items) {
    for (int64_t left = std::ssize(items); left > 1; --left) std::swap(items[left - 1], items[below(left)]);
  }

 private:
  std::mt19937_64 engine_;
};

/// The parts that tokens play.
struct Roles {
  int32_t pad;
  int32_t cls;
  int32_t sep;
  int32_t mask;
  int32_t count;
  std::vector<int32_t> sentence_ends;

  int32_t draw_ordinary(Random& random) const {
    while (true) {
      const auto token = static_cast<int32_t>(random.below(count));
      if (token != pad && token != cls && token != sep && token != mask) return token;
    }
  }
};

Roles roles_in(const Tokenizer& tokenizer) {
  Roles roles{*tokenizer.id("[PAD]"), *tokenizer.id("[CLS]"), *tokenizer.id("[SEP]"), *tokenizer.id("[MASK]"),
              tokenizer.size()};
  for (const char* mark : {".", "?", "!", "。", "？", "！"}) {
    if (const std::optional<int32_t> token = tokenizer.id(mark)) roles.sentence_ends.push_back(*token);
  }
  return roles;
}

/// Passages of at least two tokens, back to back.
struct Passages {
  std::vector<int32_t> tokens;
  std::vector<int64_t> bounds{0};

  int64_t count() const { return std::ssize(bounds) - 1; }
  Tokens operator[](int64_t index) const {
    return Tokens(tokens).subspan(bounds[index], bounds[index + 1] - bounds[index]);
  }
  void add(Tokens passage) {
    tokens.insert(tokens.end(), passage.begin(), passage.end());
    bounds.push_back(std::ssize(tokens));
  }
  void cut_and_add(Tokens document, int64_t length) {
    while (document.size() >= 2) {
      const auto size = static_cast<size_t>(std::min(length - kMarks, std::ssize(document)));
      add(document.first(size));
      document = document.subspan(size);
    }
  }
};

class Masker {
 public:
  Masker(Passages passages, Roles roles, int64_t length, uint64_t seed)
      : passages_(std::move(passages)), roles_(std::move(roles)), length_(length), seed_(seed) {}

  Example operator()(int64_t position) {
    constexpr double kShortShare = 0.1;  // so that the model meets padding, and texts of every length
    const int64_t index = order(position / passages_.count())[position % passages_.count()];
    Random random(seed_, Purpose::kExample, position);
    Tokens passage = passages_[index];
    if (random.fraction() < kShortShare) passage = passage.first(2 + random.below(std::ssize(passage) - 1));

    const int64_t split = draw_split(passage, random);
    const bool follows = random.fraction() < 0.5;
    const Tokens second = follows ? passage.subspan(split) : draw_other(index, std::ssize(passage) - split, random);
    Example example = join(passage.first(split), second);
    example.next_label = follows ? 0 : 1;
    hide_tokens(example, split, std::ssize(passage), random);
    return example;
  }

 private:
  static int64_t predictions_among(int64_t tokens) {
    return std::max<int64_t>(1, std::llround(kPredictedShare * static_cast<double>(tokens)));
  }

  const std::vector<int64_t>& order(int64_t epoch) {
    if (epoch != ordered_epoch_) {
      order_.resize(passages_.count());
      std::iota(order_.begin(), order_.end(), 0);
      Random(seed_, Purpose::kOrder, epoch).shuffle(order_);
      ordered_epoch_ = epoch;
    }
    return order_;
  }

  /// Where a sentence begins, or anywhere if none does.
  int64_t draw_split(Tokens passage, Random& random) const {
    std::vector<int64_t> starts;
    for (int64_t place = 1; place < std::ssize(passage); ++place) {
      if (std::ranges::count(roles_.sentence_ends, passage[place - 1]) != 0) starts.push_back(place);
    }
    return starts.empty() ? 1 + random.below(std::ssize(passage) - 1) : starts[random.below(std::ssize(starts))];
  }

  /// It begins as a true second segment would and is as long, so that only its words give it away.
  Tokens draw_other(int64_t avoided, int64_t size, Random& random) const {
    const int64_t index = (avoided + 1 + random.below(passages_.count() - 1)) % passages_.count();
    const int64_t start = passages_.bounds[index] + draw_split(passages_[index], random);
    return Tokens(passages_.tokens).subspan(std::min(start, std::ssize(passages_.tokens) - size), size);
  }

  Example join(Tokens first, Tokens second) const {
    Example example{.ids = {roles_.cls}};
    for (const int32_t segment : {0, 1}) {
      const Tokens tokens = segment == 0 ? first : second;
      example.ids.insert(example.ids.end(), tokens.begin(), tokens.end());
      example.ids.push_back(roles_.sep);
      example.segments.resize(example.ids.size(), segment);
    }
    example.mask.assign(example.ids.size(), 1);
    example.ids.resize(length_, roles_.pad);
    example.mask.resize(length_, 0);
    example.segments.resize(length_, 0);
    return example;
  }

  /// Of the tokens to predict, eight in ten become [MASK], one becomes a random token, and one stays.
  void hide_tokens(Example& example, int64_t split, int64_t count, Random& random) const {
    for (int32_t place = 0; place < count; ++place) example.positions.push_back(place + (place < split ? 1 : 2));
    random.shuffle(example.positions);
    example.positions.resize(predictions_among(count));
    for (const int32_t position : example.positions) {
      int32_t& token = example.ids[position];
      example.labels.push_back(token);
      const int64_t lot = random.below(10);
      if (lot < 9) token = lot < 8 ? roles_.mask : roles_.draw_ordinary(random);
    }
    example.positions.resize(predictions_among(length_ - kMarks), 0);
    example.labels.resize(example.positions.size(), kIgnored);
  }

  Passages passages_;
  Roles roles_;
  int64_t length_;
  uint64_t seed_;
  int64_t ordered_epoch_ = -1;
  std::vector<int64_t> order_;
};

double entropy(Tokens tokens, int32_t vocabulary_size) {
  std::vector<int64_t> counts(vocabulary_size);
  for (const int32_t token : tokens) ++counts[token];
  double sum = 0;
  for (const int64_t count : counts) {
    const double share = static_cast<double>(count) / static_cast<double>(tokens.size());
    if (count > 0) sum -= share * std::log(share);
  }
  return sum;
}

/// Takes evenly spaced passages out of `training`.
Passages hold_out(Passages& training) {
  const Passages all = std::exchange(training, {});
  const int64_t wanted = held_out_count(all.count());
  Passages held_out;
  for (int64_t index = 0; index < all.count(); ++index)
    (index * wanted / all.count() != (index + 1) * wanted / all.count() ? held_out : training).add(all[index]);
  return held_out;
}

Data masked_data(Passages training, Passages held_out, const Roles& roles, int64_t length, uint64_t seed) {
  if (held_out.count() == 0) held_out = hold_out(training);
  Data data{.unigram_entropy = entropy(training.tokens, roles.count)};
  for (const Passages* passages : {&training, &held_out}) {
    for (int64_t index = 0; index < passages->count(); ++index)
      data.fingerprint = fingerprint_of((*passages)[index], data.fingerprint);
  }
  data.training = {training.count(), Masker(std::move(training), roles, length, seed)};
  // Whatever the seed, runs on one text are scored on the same examples.
  data.held_out = {held_out.count(), Masker(std::move(held_out), roles, length, 0)};
  return data;
}

Passages read_passages(const TextFiles& text, const Tokenizer& tokenizer, int64_t length, int64_t least) {
  Passages passages;
  for (const std::string& path : text.paths()) {
    std::vector<int32_t> document;
    read_text(path, [&](std::string_view part) {
      const std::vector<int32_t> tokens = tokenizer.encode(part, /*add_special=*/false);
      document.insert(document.end(), tokens.begin(), tokens.end());
    });
    passages.cut_and_add(document, length);
  }
  if (passages.count() < least) {
    fail<ValueError>("{}: the text is too short: it has {} tokens, and sequences of --length {} need {}", text.name(),
                     passages.tokens.size(), length, least * (length - kMarks));
  }
  return passages;
}

}  // namespace

Data text_data(const TextFiles& text, const TextFiles& held_out, const Tokenizer& tokenizer, int64_t length,
               uint64_t seed) {
  // A false second segment comes from another passage, so each set needs two.
  const bool given = !held_out.paths().empty();
  Passages training = read_passages(text, tokenizer, length, given ? 2 : 4);
  return masked_data(std::move(training), read_passages(held_out, tokenizer, length, given ? 2 : 0),
                     roles_in(tokenizer), length, seed);
}

Data synthetic_data(int64_t vocabulary_size, int64_t length, uint64_t seed) {
  constexpr int32_t kFirstOrdinary = 4;
  constexpr int64_t kPassages = 4096;
  constexpr int64_t kTopics = 4;
  if (vocabulary_size <= kFirstOrdinary) fail<ValueError>("a vocabulary of {} tokens is too small", vocabulary_size);
  Random random(seed, Purpose::kLanguage, 0);
  const int64_t words = vocabulary_size - kFirstOrdinary;
  Passages passages;
  std::vector<int32_t> passage(length - kMarks);
  while (passages.count() < kPassages) {
    const int64_t favourite = random.below(kTopics) * words / kTopics;
    for (int32_t& token : passage) {
      const auto rank = static_cast<int64_t>(std::pow(static_cast<double>(words + 1), random.fraction())) - 1;
      token = kFirstOrdinary + static_cast<int32_t>((favourite + rank) % words);
    }
    passages.add(passage);
  }
  const Roles roles{.pad = 0, .cls = 1, .sep = 2, .mask = 3, .count = static_cast<int32_t>(vocabulary_size)};
  return masked_data(std::move(passages), {}, roles, length, seed);
}

}  // namespace gradine::internal::bert
