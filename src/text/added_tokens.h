// Tokens that are found in text by their spelling, before it is split into words.
#pragma once

#include <bitset>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace gradine::internal {

struct AddedToken {
  int32_t id = 0;
  bool single_word = false;  // it does not count inside a word
  bool takes_space_before = false;
  bool takes_space_after = false;
};

class AddedTokens {
 public:
  void add(std::string_view spelling, const AddedToken& token);

  /// Appends to `ids` the tokens in `text`, the longest where several begin at one place, and calls `between` for each
  /// stretch of text around them, in order.
  void split(std::string_view text, std::vector<int32_t>& ids,
             const std::function<void(std::string_view)>& between) const;

 private:
  /// The token that `text` begins with and its length, or null and 0.
  std::pair<const AddedToken*, size_t> longest_prefix(std::string_view text) const;

  // A trie, whose root is node 0.
  std::vector<std::optional<AddedToken>> nodes_{1};
  std::unordered_map<uint64_t, size_t> edges_;
  std::bitset<256> first_bytes_;
};

}  // namespace gradine::internal
