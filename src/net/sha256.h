// SHA-256, as FIPS 180-4 defines it.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace gradine::internal {

class Sha256 {
 public:
  Sha256();

  void add(std::string_view bytes);
  /// The hash of all that has been added, in lower-case hexadecimal.
  std::string digest() const;

 private:
  void compress(const char* block);

  std::array<uint32_t, 8> state_;
  uint64_t size_ = 0;
  /// Less than a block.
  std::string pending_;
};

/// Whether `text` is `digits` lower-case hexadecimal digits.
inline bool is_hash(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace gradine::internal
