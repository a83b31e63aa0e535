#include "text/byte_alphabet.h"

#include <fmt/core.h>

#include <array>
#include <charconv>

#include "text/unicode.h"

namespace gradine::internal {
namespace {

/// A byte that is visible in Latin-1 stands for itself, and the others take U+0100 and what follows.
constexpr auto kCharacters = [] {
  std::array<char32_t, 256> characters{};
  char32_t spare = 0x100;
  for (char32_t byte = 0; byte < 0x100; ++byte) {
    const bool is_visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    characters[byte] = is_visible ? byte : spare++;
  }
  return characters;
}();

constexpr auto kBytes = [] {
  std::array<int, kCharacters[0xAD] + 1> bytes{};
  bytes.fill(-1);
  for (int byte = 0; byte < 0x100; ++byte) bytes[kCharacters[byte]] = byte;
  return bytes;
}();

}  // namespace

std::string to_printable(std::string_view bytes) {
  std::string text;
  for (const unsigned char byte : bytes) append(text, kCharacters[byte]);
  return text;
}

std::optional<std::string> from_printable(std::string_view token) {
  std::string bytes;
  for (size_t at = 0; at < token.size();) {
    const Character character = character_at(token, at);
    if (character.code >= kBytes.size() || kBytes[character.code] < 0) return std::nullopt;
    bytes += static_cast<char>(kBytes[character.code]);
    at += character.size;
  }
  return bytes;
}

std::string to_byte_token(char byte) { return fmt::format("<0x{:02X}>", static_cast<uint8_t>(byte)); }

std::optional<char> from_byte_token(std::string_view token) {
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>')) return std::nullopt;
  uint8_t byte = 0;
  if (std::from_chars(&token[3], &token[5], byte, 16).ptr != &token[5]) return std::nullopt;
  return static_cast<char>(byte);
}

}  // namespace gradine::internal
