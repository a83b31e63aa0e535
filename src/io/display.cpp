#include "io/display.h"

#include <fmt/format.h>
#include <utf8proc.h>

#include <iterator>

namespace gradine::internal {
namespace {

bool is_printable(utf8proc_int32_t letter) {
  const utf8proc_category_t category = utf8proc_category(letter);
  return category != UTF8PROC_CATEGORY_CC && category != UTF8PROC_CATEGORY_CF && category != UTF8PROC_CATEGORY_ZL &&
         category != UTF8PROC_CATEGORY_ZP;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
    utf8proc_int32_t letter = 0;
    const utf8proc_ssize_t length = utf8proc_iterate(bytes, std::ssize(text), &letter);
    const bool is_kept = length > 0 && is_printable(letter);
    result += is_kept ? std::string(text.substr(0, length)) : fmt::format("\\x{:02x}", bytes[0]);
    text.remove_prefix(is_kept ? length : 1);
  }
  return result;
}

std::string quoted(std::string_view text) {
  constexpr size_t kLongest = 120;
  return "'" + printable(text.substr(0, kLongest)) + (text.size() > kLongest ? "...'" : "'");
}

std::string bytes_text(int64_t bytes) {
  constexpr const char* kUnits[] = {"kB", "MB", "GB", "TB"};
  if (bytes < 1000) return fmt::format("{} B", bytes);
  double size = static_cast<double>(bytes) / 1000;
  size_t unit = 0;
  for (; size >= 999.95 && unit + 1 < std::size(kUnits); ++unit) size /= 1000;
  return fmt::format("{:.1f} {}", size, kUnits[unit]);
}

}  // namespace gradine::internal
