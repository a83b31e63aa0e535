#include "cli/bert/examples.h"

#include <xxhash.h>

#include <algorithm>
#include <map>
#include <memory>

#include "gradine/files.h"
#include "support/fail.h"

namespace gradine::internal::bert {
namespace {

/// A file's arrays, with a row for each example.
class Arrays {
 public:
  explicit Arrays(const std::string& path) : path_(path) {
    for (auto& named : load_tensors(path)) tensors_.insert(std::move(named));
  }

  /// That of a matrix which is not empty.
  Shape shape(const std::string& name) const {
    const Shape& shape = find(name).shape();
    if (shape.size() != 2 || numel(shape) == 0)
      fail<ValueError>("{}: '{}' needs a row for each example, and has the shape {}", path_, name, to_string(shape));
    return shape;
  }

  /// The elements, which must be whole numbers from 0 to `limit` - 1.
  std::vector<int32_t> read(const std::string& name, const Shape& shape, int64_t limit) const {
    const Tensor& tensor = find(name);
    if (tensor.shape() != shape && !(shape[1] == 1 && tensor.shape() == Shape{shape[0]})) {
      fail<ValueError>("{}: '{}' has the shape {}, and needs {}", path_, name, to_string(tensor.shape()),
                       to_string(shape));
    }
    std::vector<int32_t> numbers;
    for (const double value : tensor.to_vector<double>()) {
      if (!(value >= 0 && value < static_cast<double>(limit)) || value != static_cast<int32_t>(value)) {
        fail<ValueError>("{}: row {} of '{}' holds {}, and must hold whole numbers from 0 to {}", path_,
                         std::ssize(numbers) / shape[1].value(), name, value, limit - 1);
      }
      numbers.push_back(static_cast<int32_t>(value));
    }
    return numbers;
  }

 private:
  const Tensor& find(const std::string& name) const {
    const auto found = tensors_.find(name);
    if (found == tensors_.end()) fail<ValueError>("{}: it has no array '{}'", path_, name);
    return found->second;
  }

  std::string path_;
  std::map<std::string, Tensor> tensors_;
};

void append_examples(const std::string& path, int64_t vocabulary_size, std::vector<Example>& examples) {
  const Arrays arrays(path);
  const Shape tokens = arrays.shape("input_ids");
  const Shape predictions{tokens[0], arrays.shape("masked_lm_positions")[1]};
  if (!examples.empty() && (tokens[1] != examples[0].ids.size() || predictions[1] != examples[0].labels.size())) {
    fail<ValueError>("{}: its examples have {} tokens and {} predictions, and those before it {} and {}", path,
                     tokens[1].value(), predictions[1].value(), examples[0].ids.size(), examples[0].labels.size());
  }
  const auto ids = arrays.read("input_ids", tokens, vocabulary_size);
  const auto mask = arrays.read("input_mask", tokens, 2);
  const auto segments = arrays.read("segment_ids", tokens, 2);
  const auto positions = arrays.read("masked_lm_positions", predictions, tokens[1].value());
  const auto weights = arrays.read("masked_lm_weights", predictions, 2);
  const auto next_labels = arrays.read("next_sentence_labels", {tokens[0], 1}, 2);
  auto labels = arrays.read("masked_lm_ids", predictions, vocabulary_size);
  for (size_t i = 0; i < labels.size(); ++i) labels[i] = weights[i] != 0 ? labels[i] : kIgnored;

  const size_t count = next_labels.size();
  for (size_t index = 0; index < count; ++index) {
    const auto row = [&](const std::vector<int32_t>& table) {
      const size_t width = table.size() / count;
      return std::vector(table.data() + index * width, table.data() + (index + 1) * width);
    };
    examples.push_back({row(ids), row(mask), row(segments), row(positions), row(labels), next_labels[index]});
  }
}

Examples in_order(std::span<const Example> listed) {
  const auto kept = std::make_shared<const std::vector<Example>>(listed.begin(), listed.end());
  return {std::ssize(listed), [kept](int64_t position) { return (*kept)[position % std::ssize(*kept)]; }};
}

}  // namespace

int64_t held_out_count(int64_t count) { return std::clamp<int64_t>(count / 20, 2, 1024); }

uint64_t fingerprint_of(std::span<const int32_t> numbers, uint64_t before) {
  return XXH64(numbers.data(), numbers.size_bytes(), before);
}

bool is_prepared(const std::string& path) { return path.ends_with(".npz") || path.ends_with(".safetensors"); }

Data prepared_data(const std::vector<std::string>& paths, const std::vector<std::string>& held_out_paths,
                   int64_t vocabulary_size) {
  std::vector<Example> examples;
  for (const std::string& path : paths) append_examples(path, vocabulary_size, examples);
  const int64_t given = std::ssize(examples);
  const int64_t training = held_out_paths.empty() ? given - held_out_count(given) : given;
  if (training < 1) fail<ValueError>("{}: {} examples are too few to hold some out", paths[0], given);
  for (const std::string& path : held_out_paths) append_examples(path, vocabulary_size, examples);

  auto fingerprint = static_cast<uint64_t>(training);
  for (const Example& example : examples) {
    for (const auto* part : {&example.ids, &example.mask, &example.segments, &example.positions, &example.labels})
      fingerprint = fingerprint_of(*part, fingerprint);
    fingerprint = fingerprint_of({&example.next_label, 1}, fingerprint);
  }
  return {in_order(std::span(examples).first(training)), in_order(std::span(examples).subspan(training)), fingerprint};
}

}  // namespace gradine::internal::bert
