#include "text/jinja/value.h"

#include <algorithm>

#include "io/display.h"
#include "support/fail.h"
#include "text/unicode.h"

namespace gradine::internal::jinja {
namespace {

std::vector<std::string_view> characters_of(std::string_view text) {
  std::vector<std::string_view> characters;
  for_each_character(text, [&](char32_t, std::string_view bytes) { characters.push_back(bytes); });
  return characters;
}

const Value* find(const Mapping& entries, std::string_view key) {
  const auto found = std::ranges::find(entries, key, &Mapping::value_type::first);
  return found == entries.end() ? nullptr : &found->second;
}

std::vector<int64_t> slice_places(int64_t size, const Value& start, const Value& stop, const Value& step) {
  const int64_t stride = step.is_none() ? 1 : std::clamp(step.as_integer(), -size - 1, size + 1);
  if (stride == 0) fail<ValueError>("a slice's step is 0");
  const int64_t low = stride > 0 ? 0 : -1, high = low + size;
  const auto place = [&](const Value& given, int64_t otherwise) {
    if (given.is_none()) return otherwise;
    return std::clamp(given.as_integer() + (given.as_integer() < 0 ? size : 0), low, high);
  };
  const int64_t end = place(stop, stride > 0 ? high : low);
  std::vector<int64_t> places;
  for (int64_t at = place(start, stride > 0 ? low : high); stride > 0 ? at < end : at > end; at += stride)
    places.push_back(at);
  return places;
}

int64_t arithmetic(std::string_view symbol, int64_t left, int64_t right) {
  int64_t result = 0;
  bool overflows = false;
  if (symbol == "+") {
    overflows = __builtin_add_overflow(left, right, &result);
  } else if (symbol == "-") {
    overflows = __builtin_sub_overflow(left, right, &result);
  } else if (symbol == "*") {
    overflows = __builtin_mul_overflow(left, right, &result);
  } else if (right == 0) {
    fail<ValueError>("it divides by zero");
  } else if (left == INT64_MIN && right == -1) {
    overflows = true;
  } else {
    const bool was_rounded_up = left % right != 0 && (left < 0) != (right < 0);
    result = symbol == "//" ? left / right - (was_rounded_up ? 1 : 0) : left % right + (was_rounded_up ? right : 0);
  }
  if (overflows) fail<ValueError>("integers of over 64 bits are not supported");
  return result;
}

bool contains(const Value& whole, const Value& part) {
  if (const std::string* text = whole.string()) return find_text(*text, part.as_string()) != std::string::npos;
  return std::ranges::count(whole.items(), part) > 0;
}

bool is_less(const Value& left, const Value& right) {
  return left.string() != nullptr ? *left.string() < right.as_string() : left.as_integer() < right.as_integer();
}

}  // namespace

Value::Value(std::string text) : held_(std::make_shared<const std::string>(std::move(text))) {
  weight_ += string()->size();
}

Value::Value(List items) : held_(std::make_shared<const List>(std::move(items))) {
  for (const Value& item : *list()) count_member(item);
}

Value::Value(Mapping entries) : held_(std::make_shared<const Mapping>(std::move(entries))) {
  for (const auto& [key, value] : *mapping()) {
    weight_ += key.size();
    count_member(value);
  }
}

void Value::count_member(const Value& member) {
  constexpr int kDeepest = 32;
  constexpr size_t kHeaviest = size_t{1} << 40;
  if (member.attributes() != nullptr) member.refuse("put in another value");
  weight_ += member.weight_;
  depth_ = std::max(depth_, member.depth_ + 1);
  if (depth_ > kDeepest || weight_ > kHeaviest) fail<ValueError>("a value is too large or too deeply nested");
}

std::optional<int64_t> Value::integer() const {
  if (is_bool()) return std::get<bool>(held_) ? 1 : 0;
  const int64_t* number = std::get_if<int64_t>(&held_);
  return number != nullptr ? std::optional(*number) : std::nullopt;
}

int64_t Value::as_integer() const {
  if (!integer()) refuse("used as an integer");
  return *integer();
}

const std::string& Value::as_string() const {
  if (string() == nullptr) refuse("used as a string");
  return *string();
}

std::string Value::kind() const {
  constexpr const char* kKinds[] = {"none",     "true or false", "an integer", "a function", "the undefined ",
                                    "a string", "a list",        "a mapping",  "a namespace"};
  return kKinds[held_.index()] + (is_undefined() ? quoted(held<const Undefined>()->name) : "");
}

void Value::refuse(std::string_view action) const { fail<ValueError>("{} cannot be {}", kind(), action); }

bool Value::truth() const {
  if (integer()) return *integer() != 0;
  if (string() != nullptr) return !string()->empty();
  if (list() != nullptr || mapping() != nullptr) return length() > 0;
  return !is_none() && !is_undefined();
}

std::string Value::text() const {
  if (string() != nullptr) return *string();
  if (is_undefined()) return {};
  if (is_none()) return "None";
  if (is_bool()) return truth() ? "True" : "False";
  if (!integer()) fail<ValueError>("printing {} without `tojson` is not supported", kind());
  return std::to_string(*integer());
}

List Value::items() const {
  if (list() != nullptr) return *list();
  List result;
  if (string() != nullptr) {
    for (const std::string_view character : characters_of(*string())) result.emplace_back(std::string(character));
  } else if (mapping() != nullptr) {
    for (const auto& entry : *mapping()) result.emplace_back(entry.first);
  } else if (!is_undefined()) {
    refuse("used as a sequence");
  }
  return result;
}

int64_t Value::length() const {
  if (string() != nullptr) return static_cast<int64_t>(count_characters(*string()));
  if (mapping() != nullptr) return std::ssize(*mapping());
  return list() != nullptr ? std::ssize(*list()) : std::ssize(items());
}

bool Value::operator==(const Value& other) const {
  if (integer() || other.integer()) return integer() == other.integer();
  if (held_.index() != other.held_.index() || weight_ != other.weight_) return false;
  if (string() != nullptr) return *string() == *other.string();
  if (list() != nullptr) return *list() == *other.list();
  if (mapping() == nullptr) return attributes() == other.attributes();
  return std::ranges::all_of(*mapping(), [&](const auto& entry) {
    const Value* theirs = find(*other.mapping(), entry.first);
    return theirs != nullptr && *theirs == entry.second;
  });
}

void Budget::spend(size_t amount, size_t times) {
  if (times != 0 && amount > left_ / times) fail<ValueError>("it takes too long or too much memory");
  left_ -= amount * times;
}

Value subscript(const Value& subject, const Value& key, Budget& budget) {
  budget.spend(key.weight());
  if (subject.is_undefined()) subject.refuse("indexed");
  if (const std::string* name = key.string()) {
    if (const Variables* attributes = subject.attributes(); attributes != nullptr && attributes->contains(*name))
      return attributes->at(*name);
    const Value* found = subject.mapping() != nullptr ? find(*subject.mapping(), *name) : nullptr;
    return found != nullptr ? *found : Undefined{*name};
  }
  if (key.integer() && (subject.list() != nullptr || subject.string() != nullptr)) {
    if (subject.string() != nullptr) budget.spend(subject.weight());
    const int64_t size = subject.length(), at = *key.integer() + (*key.integer() < 0 ? size : 0);
    if (at >= 0 && at < size)
      return subject.list() != nullptr ? (*subject.list())[at] : std::string(characters_of(*subject.string())[at]);
  }
  return Undefined{"item"};
}

Value slice(const Value& subject, const Value& start, const Value& stop, const Value& step, Budget& budget) {
  if (const List* items = subject.list()) {
    budget.spend(Value().weight(), items->size());
    List result;
    for (const int64_t at : slice_places(std::ssize(*items), start, stop, step)) result.push_back((*items)[at]);
    return result;
  }
  if (subject.string() == nullptr) subject.refuse("sliced");
  budget.spend(subject.weight());
  const std::vector<std::string_view> characters = characters_of(*subject.string());
  std::string result;
  for (const int64_t at : slice_places(std::ssize(characters), start, stop, step)) result += characters[at];
  return result;
}

Value operate(std::string_view symbol, const Value& left, const Value& right, Budget& budget) {
  if (symbol == "==" || symbol == "!=") {
    budget.spend(std::min(left.weight(), right.weight()));
    return (left == right) == (symbol == "==");
  }
  if (symbol == "+" && left.list() != nullptr && right.list() != nullptr) {
    budget.spend(Value().weight(), left.length() + right.length());  // the items themselves are shared
    List both = *left.list();
    both.insert(both.end(), right.list()->begin(), right.list()->end());
    return both;
  }
  budget.spend(left.weight() + right.weight());
  if (symbol == "<" || symbol == ">=") return is_less(left, right) == (symbol == "<");
  if (symbol == ">" || symbol == "<=") return is_less(right, left) == (symbol == ">");
  if (symbol == "in" || symbol == "not in") return contains(right, left) == (symbol == "in");
  if (symbol == "~") return left.text() + right.text();
  if (symbol == "+" && left.string() != nullptr) return *left.string() + right.as_string();
  if (symbol == "*" && left.string() != nullptr) {
    const size_t count = std::max<int64_t>(right.as_integer(), 0);
    budget.spend(left.weight(), count);
    std::string repeated;
    for (size_t done = 0; done < count; ++done) repeated += *left.string();
    return repeated;
  }
  return arithmetic(symbol, left.as_integer(), right.as_integer());
}

}  // namespace gradine::internal::jinja
