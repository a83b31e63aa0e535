// What BERT is trained on: pairs of segments with some tokens hidden.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace gradine::internal::bert {

/// The label of a prediction that only fills its row.
inline constexpr int32_t kIgnored = -100;

struct Example {
  // For each token.
  std::vector<int32_t> ids;
  std::vector<int32_t> mask;
  std::vector<int32_t> segments;
  // For each prediction.
  std::vector<int32_t> positions;
  std::vector<int32_t> labels;
  /// 0 if the second segment follows the first.
  int32_t next_label = 0;
};

/// Examples of one shape. `at` goes on past `count`, into later epochs, and depends on nothing but its argument: the
/// number of examples that a run has seen is all that it needs to resume.
struct Examples {
  int64_t count = 0;
  std::function<Example(int64_t)> at;
};

struct Data {
  Examples training;
  Examples held_out;
  /// Of all that the examples are made from.
  uint64_t fingerprint = 0;
  /// Of the training text's tokens: the loss of a model that knows only how frequent each is.
  std::optional<double> unigram_entropy;
};

/// How many of `count` examples are held out where the user has given none for that.
int64_t held_out_count(int64_t count);

/// Continues a fingerprint.
uint64_t fingerprint_of(std::span<const int32_t> numbers, uint64_t before);

/// Whether `path` names a file of examples that are masked already, as opposed to text.
bool is_prepared(const std::string& path);
/// Such files' examples, in their order. Without `held_out_paths`, the last ones are held out.
Data prepared_data(const std::vector<std::string>& paths, const std::vector<std::string>& held_out_paths,
                   int64_t vocabulary_size);

}  // namespace gradine::internal::bert
