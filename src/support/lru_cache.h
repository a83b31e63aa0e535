// A map with a bound on its total weight, which forgets what was used longest ago. It is not thread-safe.
#pragma once

#include <cstdint>
#include <list>
#include <string>
#include <string_view>
#include <unordered_map>

namespace gradine::internal {

template <class Value>
class LruCache {
 public:
  explicit LruCache(int64_t capacity) : capacity_(capacity) {}

  Value* find(std::string_view key) {
    const auto found = places_.find(key);
    if (found == places_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return &found->second->value;
  }

  /// The newest entry stays, whatever it weighs.
  void put(std::string key, Value value, int64_t weight = 1) {
    if (const auto found = places_.find(key); found != places_.end()) erase(found->second);
    while (!entries_.empty() && weight_ + weight > capacity_) erase(std::prev(entries_.end()));
    entries_.push_front({std::move(key), std::move(value), weight});
    weight_ += weight;
    places_.emplace(entries_.front().key, entries_.begin());
  }

 private:
  struct Entry {
    std::string key;
    Value value;
    int64_t weight;
  };
  using Place = typename std::list<Entry>::iterator;

  void erase(Place place) {
    weight_ -= place->weight;
    places_.erase(place->key);
    entries_.erase(place);
  }

  int64_t capacity_;
  int64_t weight_ = 0;
  std::list<Entry> entries_;
  std::unordered_map<std::string_view, Place> places_;
};

}  // namespace gradine::internal
