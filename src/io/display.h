// What files hold, as messages and listings show it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace gradine::internal {

/// Text from a file, made fit for a terminal. Control characters, marks that reorder text and broken UTF-8 become
/// escapes such as `\x1b`.
std::string printable(std::string_view text);
/// Text from a file, made fit for a message: in quotes, cut short, and with no control characters or broken UTF-8.
std::string quoted(std::string_view text);

/// Such as "512 B" or "1.5 MB".
std::string bytes_text(int64_t bytes);

}  // namespace gradine::internal
