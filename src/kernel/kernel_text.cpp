#include "kernel/kernel_text.h"

#include <algorithm>
#include <charconv>

#include "ir/text.h"
#include "support/fail.h"

namespace gradine::internal {
namespace {

using Words = std::vector<std::string_view>;

class PipelineParser {
 public:
  explicit PipelineParser(std::string_view text) : rest_(text) {}

  /// Whether anything but empty lines and comments is left.
  bool has_more() {
    while (rest_.starts_with('\n') || rest_.starts_with('#')) next_line();
    return !rest_.empty();
  }

  void expect_end() {
    if (has_more()) refuse("the end", next_line());
  }

  std::string name() {
    const Words words = line_of("kernel");
    if (words.size() != 1) fail<ValueError>("line {}: a kernel has one name", line_);
    return std::string(words[0]);
  }

  Pipeline pipeline() {
    const Words words = line_of("stages");
    if (words.size() != 3 || words[1] != "shared") fail<ValueError>("line {}: expected 'stages N shared N'", line_);
    const int stages = number<int>(words[0], 1);
    Pipeline read({}, number<int>(words[2], 0));
    for (int i = 0; i < stages; ++i) {
      const Kernel& stage = read.stages.emplace_back(kernel());
      if (std::ssize(stage.axes) < read.shared ||
          !std::ranges::equal(std::span(stage.axes).first(read.shared),
                              std::span(read.stages[0].axes).first(read.shared), {}, &Axis::size, &Axis::size)) {
        fail<ValueError>("line {}: every stage must start with the same {} shared axes", line_ - 1, read.shared);
      }
    }
    return read;
  }

 private:
  [[noreturn]] void refuse(std::string_view wanted, std::string_view found) const {
    fail<ValueError>("line {}: expected {}, found '{}'", line_, wanted, found);
  }

  std::string_view next_line() {
    ++line_;
    const std::string_view line = rest_.substr(0, rest_.find('\n'));
    rest_.remove_prefix(std::min(line.size() + 1, rest_.size()));
    return line;
  }

  /// The words after `keyword`.
  Words line_of(std::string_view keyword) {
    const std::string_view line = next_line();
    Words words;
    for (size_t start = 0; start < line.size();) {
      const size_t end = std::min(line.find(' ', start), line.size());
      if (end > start) words.push_back(line.substr(start, end - start));
      start = end + 1;
    }
    if (words.empty() || words[0] != keyword) refuse(fmt::format("'{}'", keyword), line);
    return {words.begin() + 1, words.end()};
  }

  template <class T>
  T number(std::string_view word, T least) const {
    T value = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
    if (error != std::errc() || end != word.data() + word.size() || value < least)
      refuse(fmt::format("a number of {} or more", least), word);
    return value;
  }

  Nodes graph() {
    const std::string_view start = rest_;
    const int first_line = line_ + 1;
    while (next_line().starts_with('%')) continue;
    return parse_text(start.substr(0, start.size() - rest_.size()), first_line);
  }

  void add_axis(Kernel& kernel, std::string_view word, const Node& size) const {
    const size_t role = std::string_view("pro").find(word[0]);
    if (role == std::string_view::npos) refuse("an axis such as p8, r8 or o8", word);
    if (size.dtype() != DType::kInt64 || size.bounds().max != number<int64_t>(word.substr(1), 1))
      fail<ValueError>("line {}: the axis {} does not match its size among the roots", line_, word);
    kernel.add_axis(size, static_cast<Role>(role));
  }

  Kernel kernel() {
    Nodes roots = graph();
    const Words axes = line_of("axes");
    const auto take = [&](size_t count) {
      if (roots.size() <= count) fail<ValueError>("line {}: there are too few roots", line_);
      Nodes taken(roots.end() - static_cast<ptrdiff_t>(count), roots.end());
      roots.resize(roots.size() - count);
      return taken;
    };
    Kernel read;
    const Nodes sizes = take(axes.size());
    for (size_t i = 0; i < axes.size(); ++i) add_axis(read, axes[i], sizes[i]);
    read.gate = take(1)[0];
    const Words combiners = line_of("reductions");
    for (const Node& term : take(combiners.size())) {
      const std::string_view word = combiners[read.reductions.size()];
      const std::optional<Op> combine = parse_op(word);
      if (!combine || !info(*combine).commutative || info(*combine).compares) refuse("an op that combines", word);
      read.reductions.push_back({*combine, term});
    }
    read.stores = std::move(roots);
    try {
      ensure(read.gate.dtype() == DType::kBool, "a gate is a condition");
      verify(read);
    } catch (const Error& error) {
      // The verifier blames the compiler, but here the text is at fault.
      const std::string_view what = error.what();
      const size_t blame = what.starts_with("internal error") ? what.find(": ") + 2 : 0;
      fail<ValueError>("line {}: the stage that ends here is not valid: {}", line_, what.substr(blame));
    }
    return read;
  }

  std::string_view rest_;
  int line_ = 0;  // the last one read
};

}  // namespace

Pipeline parse_pipeline(std::string_view text) {
  PipelineParser parser(text);
  Pipeline pipeline = parser.pipeline();
  parser.expect_end();
  return pipeline;
}

std::vector<NamedPipeline> parse_pipelines(std::string_view text) {
  PipelineParser parser(text);
  std::vector<NamedPipeline> all;
  while (parser.has_more()) all.push_back({parser.name(), parser.pipeline()});
  return all;
}

}  // namespace gradine::internal
