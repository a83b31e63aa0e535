#include "text/jinja/lexer.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "io/display.h"
#include "support/fail.h"
#include "text/jinja/library.h"
#include "text/unicode.h"

namespace gradine::internal::jinja {
namespace {

using Kind = Token::Kind;

/// A rendering's budget takes the use of a name as one step.
constexpr size_t kLongestName = 128;

bool is_digit(char32_t code) { return code >= '0' && code <= '9'; }
bool is_in_name(char32_t code) { return code < 0x80 && is_word(code); }

class Lexer {
 public:
  explicit Lexer(std::string_view source) : rest_(source) {}

  std::vector<Token> run() {
    while (!rest_.empty()) {
      read_text();
      if (!rest_.empty()) read_tag();
    }
    add(Kind::kEnd, "the end");
    return std::move(tokens_);
  }

 private:
  [[noreturn]] void refuse(std::string_view fault) const { fail<ValueError>("line {}: {}", line_, fault); }
  void add(Kind kind, std::string_view text) { tokens_.push_back({kind, std::string(text), line_}); }

  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    if (!taken.empty()) at_line_start_ = taken.back() == '\n';
    return taken;
  }
  bool accept(std::string_view text) { return rest_.starts_with(text) && !take(text.size()).empty(); }
  std::string_view take_while(bool (*fits)(char32_t)) {
    return take(rest_.size() - without_leading(rest_, fits).size());
  }
  void skip_space() { take(rest_.size() - trim_start(rest_).size()); }

  void read_text() {
    size_t tag = rest_.find('{');
    while (tag != std::string::npos && rest_.substr(tag + 1, 1).find_first_of("{%#") != 0)
      tag = rest_.find('{', tag + 1);
    const bool began_line = at_line_start_;
    std::string_view text = take(tag);
    const std::string_view sign = rest_.size() > 2 ? rest_.substr(2, 1) : "";
    if (sign == "-") {
      text = trim_end(text);
    } else if (!rest_.empty() && sign != "+" && !rest_.starts_with("{{")) {
      const size_t last_line = text.rfind('\n') + 1;
      if ((last_line > 0 || began_line) && trim_start(text.substr(last_line)).empty()) text = text.substr(0, last_line);
    }
    if (!text.empty()) add(Kind::kText, text);
  }

  void read_tag() {
    const std::string_view opening = take(2);
    const std::string closing = opening == "{{" ? "}}" : std::string{opening[1], '}'};
    if (!accept("-")) accept("+");
    if (opening == "{#") {
      const size_t end = rest_.find(closing);
      if (end == std::string::npos) refuse("a comment is not closed");
      take(end > 0 && (rest_[end - 1] == '-' || rest_[end - 1] == '+') ? end - 1 : end);
      accept_closing(closing);
      return;
    }
    add(Kind::kWord, opening);
    int open_braces = 0;  // inside which "}}" does not close the tag
    for (skip_space(); open_braces > 0 || !accept_closing(closing); skip_space()) {
      if (rest_.empty()) refuse(fmt::format("a tag lacks its '{}'", closing));
      read_token();
      open_braces += static_cast<int>(tokens_.back().is("{")) - static_cast<int>(tokens_.back().is("}"));
    }
    add(Kind::kWord, closing);
  }

  bool accept_closing(const std::string& closing) {
    if (accept("-" + closing)) {
      skip_space();
      return true;
    }
    if (closing != "}}" && accept("+" + closing)) return true;
    if (!accept(closing)) return false;
    if (closing != "}}") accept("\n");
    return true;
  }

  void read_token() {
    if (rest_.front() == '"' || rest_.front() == '\'') return read_string();
    if (is_digit(rest_.front())) {
      add(Kind::kInteger, take_while(is_in_name));
      if (rest_.size() > 1 && rest_[0] == '.' && is_digit(rest_[1])) refuse("decimal fractions are not supported");
      return;
    }
    const std::string_view name = take_while(is_in_name);
    if (name.size() > kLongestName) refuse(fmt::format("a name has over {} letters", kLongestName));
    if (!name.empty()) return add(Kind::kWord, name);
    for (const char* symbol : {"==", "!=", "<=", ">=", "//", "**"}) {
      if (accept(symbol)) return add(Kind::kWord, symbol);
    }
    add(Kind::kWord, take(character_at(rest_, 0).size));
  }

  void read_string() {
    const std::string_view quote = take(1);
    std::string text;
    while (!accept(quote)) {
      if (rest_.empty()) refuse("a string is not closed");
      if (accept("\\")) {
        read_escape(text);
      } else {
        text += take(1);
      }
    }
    add(Kind::kString, text);
  }

  void read_escape(std::string& text) {
    constexpr std::string_view kLetters = "abfnrtv\\'\"", kMeanings = "\a\b\f\n\r\t\v\\'\"";
    const std::string_view letter = take(1);
    if (letter.empty() || letter == "\n") return;
    if (const size_t at = kLetters.find(letter); at != std::string::npos) return text.push_back(kMeanings[at]);
    if (is_digit(letter.front()) || letter == "N") refuse(fmt::format("the escape \\{} is not supported", letter));
    const size_t count = letter == "x" ? 2 : letter == "u" ? 4 : letter == "U" ? 8 : 0;
    if (count == 0) {
      text.append("\\").append(letter);
      return;
    }
    const std::string_view digits = take(count);
    uint32_t code = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, 16).ptr;
    if (std::cmp_not_equal(end - digits.data(), count) || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF))
      refuse(fmt::format("{} is not the number of a character", quoted(digits)));
    append(text, code);
  }

  std::string_view rest_;
  int line_ = 1;
  bool at_line_start_ = true;
  std::vector<Token> tokens_;
};

}  // namespace

bool Token::is_name() const { return kind == Kind::kWord && is_in_name(text.front()); }

Tokens::Tokens(std::string_view source) {
  std::string text = replaced(replaced(source, "\r\n", "\n"), "\r", "\n");
  if (text.ends_with('\n')) text.pop_back();
  tokens_ = Lexer(text).run();
}

const Token& Tokens::peek(size_t ahead) const { return tokens_[std::min(next_ + ahead, tokens_.size() - 1)]; }

const Token& Tokens::take() {
  const Token& token = peek();
  ++next_;
  return token;
}

bool Tokens::accept(std::string_view word) {
  if (!peek().is(word)) return false;
  take();
  return true;
}

void Tokens::expect(std::string_view word) {
  if (!accept(word)) refuse_instead_of(quoted(word));
}

std::string Tokens::take_name() {
  if (!peek().is_name()) refuse_instead_of("a name");
  return take().text;
}

void Tokens::refuse(std::string_view fault) const { fail<ValueError>("line {}: {}", peek().line, fault); }

void Tokens::refuse_instead_of(std::string_view expected) const {
  refuse(fmt::format("expected {}, and found {}", expected,
                     peek().kind == Kind::kEnd ? peek().text : quoted(peek().text)));
}

}  // namespace gradine::internal::jinja
