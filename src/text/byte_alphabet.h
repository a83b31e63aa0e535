// How vocabularies spell bytes: GPT-2's with a printable character for each, and SentencePiece's as "<0x0A>".
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace gradine::internal {

std::string to_printable(std::string_view bytes);
/// Nothing if the token has a character that stands for no byte.
std::optional<std::string> from_printable(std::string_view token);

std::string to_byte_token(char byte);
std::optional<char> from_byte_token(std::string_view token);

}  // namespace gradine::internal
