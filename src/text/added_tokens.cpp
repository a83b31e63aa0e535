#include "text/added_tokens.h"

#include <algorithm>

#include "io/display.h"
#include "support/fail.h"
#include "text/unicode.h"

namespace gradine::internal {
namespace {

/// A search may go this far from each byte of a text.
constexpr size_t kLongestSpelling = 1024;

uint64_t edge(size_t node, char byte) { return node << 8 | static_cast<uint8_t>(byte); }

bool touches_word(std::string_view text, size_t begin, size_t end) {
  return (begin > 0 && is_word(character_before(text, begin).code)) ||
         (end < text.size() && is_word(character_at(text, end).code));
}

}  // namespace

void AddedTokens::add(std::string_view spelling, const AddedToken& token) {
  if (spelling.empty()) return;
  if (!is_utf8(spelling)) fail<ValueError>("the added token {} is not UTF-8", quoted(spelling));
  if (spelling.size() > kLongestSpelling)
    fail<ValueError>("the added token {} is over {} bytes long", quoted(spelling), kLongestSpelling);
  size_t node = 0;
  for (const char byte : spelling) {
    node = edges_.try_emplace(edge(node, byte), nodes_.size()).first->second;
    if (node == nodes_.size()) nodes_.emplace_back();
  }
  nodes_[node] = token;
  first_bytes_.set(static_cast<uint8_t>(spelling.front()));
}

std::pair<const AddedToken*, size_t> AddedTokens::longest_prefix(std::string_view text) const {
  std::pair<const AddedToken*, size_t> longest;
  for (size_t node = 0, size = 0; size < text.size();) {
    const auto next = edges_.find(edge(node, text[size++]));
    if (next == edges_.end()) break;
    node = next->second;
    if (nodes_[node]) longest = {&*nodes_[node], size};
  }
  return longest;
}

void AddedTokens::split(std::string_view text, std::vector<int32_t>& ids,
                        const std::function<void(std::string_view)>& between) const {
  size_t done = 0;
  for (size_t at = 0; at < text.size();) {
    if (!first_bytes_[static_cast<uint8_t>(text[at])]) {
      ++at;
      continue;
    }
    const auto [token, size] = longest_prefix(text.substr(at));
    if (token == nullptr || (token->single_word && touches_word(text, at, at + size))) {
      at += std::max<size_t>(size, 1);
      continue;
    }
    std::string_view before = text.substr(done, at - done);
    if (token->takes_space_before) before = without_trailing(before, is_space);
    if (!before.empty()) between(before);
    ids.push_back(token->id);
    at += size;
    if (token->takes_space_after) at = text.size() - without_leading(text.substr(at), is_space).size();
    done = at;
  }
  if (done < text.size()) between(text.substr(done));
}

}  // namespace gradine::internal
