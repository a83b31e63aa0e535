// Tokens by id and ids by token, in three flat arrays, which are quick to fill and to search.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gradine::internal {

class Vocabulary {
 public:
  static constexpr int32_t kMostTokens = 1 << 22;

  /// A later token or id replaces an earlier one.
  void add(std::string_view token, int64_t id);

  std::optional<int32_t> id(std::string_view token) const {
    const int32_t found = table_[slot_of(token)].id;
    return found < 0 ? std::nullopt : std::optional(found);
  }
  /// `role` says what the token is needed as, such as "the unknown token".
  int32_t required_id(std::string_view token, std::string_view role) const;
  /// Empty if no token has this id.
  std::string_view token(int32_t id) const { return id >= 0 && id < size() ? text_of(by_id_[id]) : ""; }

  /// One more than the largest id.
  int32_t size() const { return static_cast<int32_t>(by_id_.size()); }
  /// In bytes.
  size_t longest() const { return longest_; }

 private:
  struct Entry {
    uint32_t offset = 0, size = 0;
    int32_t id = -1;
  };

  std::string_view text_of(const Entry& entry) const { return {text_.data() + entry.offset, entry.size}; }
  /// Where the token is, or else the free slot where it belongs.
  size_t slot_of(std::string_view token) const;

  std::string text_;
  std::vector<Entry> by_id_;
  std::vector<Entry> table_ = std::vector<Entry>(16);  // a power of two, and at most half full
  size_t count_ = 0;
  size_t longest_ = 0;
};

}  // namespace gradine::internal
