// A template as a stream of tokens. Comments are gone, and white space is trimmed as for chat templates, which is with
// Jinja's trim_blocks and lstrip_blocks.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace gradine::internal::jinja {

struct Token {
  /// A word is a name, a keyword, an operator or a delimiter such as "{%".
  enum class Kind : uint8_t { kText, kWord, kString, kInteger, kEnd };

  Kind kind;
  std::string text;
  int line;

  bool is(std::string_view word) const { return kind == Kind::kWord && text == word; }
  bool is_name() const;
};

class Tokens {
 public:
  explicit Tokens(std::string_view source);

  const Token& peek(size_t ahead = 0) const;
  const Token& take();
  /// Takes the next token if it is this word.
  bool accept(std::string_view word);
  void expect(std::string_view word);
  std::string take_name();
  [[noreturn]] void refuse(std::string_view fault) const;
  [[noreturn]] void refuse_instead_of(std::string_view expected) const;

 private:
  std::vector<Token> tokens_;
  size_t next_ = 0;
};

}  // namespace gradine::internal::jinja
