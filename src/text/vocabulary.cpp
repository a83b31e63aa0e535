#include "text/vocabulary.h"

#include <algorithm>
#include <utility>

#include "io/display.h"
#include "support/fail.h"

namespace gradine::internal {

void Vocabulary::add(std::string_view token, int64_t id) {
  if (id < 0 || id >= kMostTokens)
    fail<ValueError>("the token {} has the id {}, and ids go from 0 to {}", quoted(token), id, kMostTokens - 1);
  if (text_.size() + token.size() > UINT32_MAX) fail<ValueError>("the vocabulary holds over 4 GB of text");
  if (2 * ++count_ > table_.size()) {
    const std::vector<Entry> old = std::exchange(table_, std::vector<Entry>(2 * table_.size()));
    for (const Entry& entry : old) {
      if (entry.id >= 0) table_[slot_of(text_of(entry))] = entry;
    }
  }
  const Entry entry{static_cast<uint32_t>(text_.size()), static_cast<uint32_t>(token.size()), static_cast<int32_t>(id)};
  text_ += token;
  table_[slot_of(token)] = entry;
  if (id >= size()) by_id_.resize(id + 1);
  by_id_[id] = entry;
  longest_ = std::max(longest_, token.size());
}

int32_t Vocabulary::required_id(std::string_view token, std::string_view role) const {
  const std::optional<int32_t> found = id(token);
  if (!found) fail<ValueError>("{}, {}, is not in the vocabulary", role, quoted(token));
  return *found;
}

size_t Vocabulary::slot_of(std::string_view token) const {
  const size_t mask = table_.size() - 1;
  size_t slot = std::hash<std::string_view>()(token) & mask;
  while (table_[slot].id >= 0 && text_of(table_[slot]) != token) slot = (slot + 1) & mask;
  return slot;
}

}  // namespace gradine::internal
