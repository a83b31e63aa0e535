#include "backends/amd/isa/assembler/tokens.h"

#include <algorithm>
#include <charconv>
#include <system_error>

#include "support/words.h"

namespace gradine::internal::rdna3 {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr std::string_view kLineEnds = "\r\n";

bool is_in_word(char c) { return is_ascii_digit(c) || is_ascii_letter(c) || c == '_' || c == '.' || c == '$'; }

bool is_hexadecimal(std::string_view text) { return text.starts_with("0x") || text.starts_with("0X"); }

size_t word_length(std::string_view text) { return std::ranges::find_if_not(text, is_in_word) - text.begin(); }

size_t number_length(std::string_view text) {
  const size_t length = word_length(text);
  const bool ends_in_exponent = !is_hexadecimal(text) && (text[length - 1] == 'e' || text[length - 1] == 'E');
  const bool has_sign = length < text.size() && (text[length] == '-' || text[length] == '+');
  return ends_in_exponent && has_sign ? length + 1 + word_length(text.substr(length + 1)) : length;
}

Token first_token(std::string_view text) {
  using enum Token::Kind;
  if (text.empty() || kLineEnds.find(text[0]) != std::string_view::npos) return {kLineEnd};
  if (is_ascii_digit(text[0]) || (text[0] == '.' && text.size() > 1 && is_ascii_digit(text[1])))
    return {kNumber, text.substr(0, number_length(text))};
  if (is_in_word(text[0])) return {kWord, text.substr(0, word_length(text))};
  if (text[0] == '"') {
    const size_t end = text.find_first_of("\"\r\n", 1);
    if (end != std::string_view::npos && text[end] == '"') return {kString, text.substr(0, end + 1)};
  }
  return {kSymbol, text.substr(0, text.starts_with("::") || text.starts_with("/*") ? 2 : 1)};
}

}  // namespace

std::string Token::quoted() const {
  constexpr size_t kLongest = 40;
  if (kind == Kind::kLineEnd) return "the end of the line";
  if (text == "/*") return "a comment that is never closed";
  if (std::ranges::any_of(text, [](unsigned char c) { return c < ' ' || c > '~'; }))
    return "a character that is not printable ASCII";
  return fmt::format("'{}{}'", text.substr(0, kLongest), text.size() > kLongest ? "..." : "");
}

bool Token::is_float() const {
  return kind == Kind::kNumber && !is_hexadecimal(text) && text.find_first_of(".eE") != std::string_view::npos;
}

int64_t Token::integer() const {
  if (kind != Kind::kNumber || is_float()) refuse("expected an integer, not {}", quoted());
  const int base = is_hexadecimal(text) ? 16 : text.starts_with("0b") ? 2 : text[0] == '0' ? 8 : 10;
  const std::string_view digits = text.substr(base == 16 || base == 2 ? 2 : 0);
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
  if (error == std::errc::result_out_of_range) refuse("{} does not fit in 64 bits", quoted());
  if (error != std::errc() || end != digits.data() + digits.size())
    refuse("{} is not {} number", quoted(), base == 8 ? "an octal" : "a");
  return static_cast<int64_t>(value);
}

double Token::real() const {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size())
    refuse("{} is not a number that a double holds", quoted());
  return value;
}

Tokens::Tokens(std::string_view source)
    : source_(source), position_(source.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0) {
  advance();
}

void Tokens::skip_blanks_and_comments() {
  while (true) {
    position_ = std::min(source_.find_first_not_of(" \t", position_), source_.size());
    const std::string_view rest = source_.substr(position_);
    if (rest.starts_with(';') || rest.starts_with("//") || (rest.starts_with('#') && at_line_end()))
      position_ += std::min(rest.find_first_of(kLineEnds), rest.size());
    const size_t end = rest.starts_with("/*") ? rest.find("*/", 2) : std::string_view::npos;
    if (end == std::string_view::npos) return;
    position_ += end + 2;
  }
}

Tokens& Tokens::advance() {
  skip_blanks_and_comments();
  token_ = first_token(source_.substr(position_));
  token_.offset = position_;
  position_ = token_.text == "/*" ? source_.size() : position_ + token_.text.size();
  return *this;
}

Token Tokens::take() {
  const Token taken = token_;
  if (!at_line_end()) advance();
  return taken;
}

bool Tokens::accept(std::string_view text) {
  if (!at(text)) return false;
  advance();
  return true;
}

void Tokens::expect(std::string_view text) {
  if (!accept(text)) token_.refuse("expected '{}', not {}", text, token_.quoted());
}

int64_t Tokens::take_integer(int64_t least, int64_t most, std::string_view what) {
  const Token first = token_;
  const bool is_negative = accept("-");
  const auto magnitude = static_cast<uint64_t>(take().integer());
  const auto value = static_cast<int64_t>(is_negative ? -magnitude : magnitude);
  if (value < least || value > most) first.refuse("{} must be from {} to {}", what, least, most);
  return value;
}

bool Tokens::next_line() {
  while (!at_line_end()) advance();
  if (position_ == source_.size()) return false;
  ++position_;
  advance();
  return true;
}

}  // namespace gradine::internal::rdna3
