// The values of a template, and the operators on them, which behave as Python's do. A fault is a ValueError.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace gradine::internal::jinja {

class Value;
using List = std::vector<Value>;
using Mapping = std::vector<std::pair<std::string, Value>>;
using Variables = std::map<std::string, Value, std::less<>>;

/// What a name or a key that is not there gives. It is false and prints as nothing.
struct Undefined {
  std::string name;
};
struct Function {};

/// Copies are cheap. Only a namespace can change, and nothing can hold one, so values never form a cycle.
class Value {
 public:
  // NOLINTBEGIN(google-explicit-constructor): it is each of these
  Value() = default;  // none
  Value(bool truth) : held_(truth) {}
  Value(int64_t integer) : held_(integer) {}
  Value(std::string text);
  Value(List items);
  Value(Mapping entries);
  Value(Undefined missing) : held_(std::make_shared<const Undefined>(std::move(missing))) {}
  Value(Function function) : held_(function) {}
  Value(std::shared_ptr<Variables> attributes) : held_(std::move(attributes)) {}
  // NOLINTEND(google-explicit-constructor)
  Value(const char*) = delete;  // which would become a bool

  bool is_none() const { return held_.index() == 0; }
  bool is_bool() const { return std::holds_alternative<bool>(held_); }
  bool is_undefined() const { return held<const Undefined>() != nullptr; }
  /// As in Python, true and false are also integers.
  std::optional<int64_t> integer() const;
  // Null if it is something else.
  const std::string* string() const { return held<const std::string>(); }
  const List* list() const { return held<const List>(); }
  const Mapping* mapping() const { return held<const Mapping>(); }
  Variables* attributes() const { return held<Variables>(); }

  int64_t as_integer() const;
  const std::string& as_string() const;
  /// Such as "a list".
  std::string kind() const;
  [[noreturn]] void refuse(std::string_view action) const;

  bool truth() const;
  std::string text() const;
  /// What a loop goes over: items, keys or characters.
  List items() const;
  int64_t length() const;
  /// Roughly the bytes that it would fill if nothing in it were shared.
  size_t weight() const { return weight_; }

  bool operator==(const Value& other) const;

 private:
  static constexpr size_t kOwnWeight = 16;

  template <class T>
  T* held() const {
    const auto* pointer = std::get_if<std::shared_ptr<T>>(&held_);
    return pointer != nullptr ? pointer->get() : nullptr;
  }
  void count_member(const Value& member);

  std::variant<std::monostate, bool, int64_t, Function, std::shared_ptr<const Undefined>,
               std::shared_ptr<const std::string>, std::shared_ptr<const List>, std::shared_ptr<const Mapping>,
               std::shared_ptr<Variables>>
      held_;
  size_t weight_ = kOwnWeight;
  int depth_ = 0;
};

/// Bounds the time and the memory of a rendering, in the units of `Value::weight`.
class Budget {
 public:
  explicit Budget(size_t amount) : left_(amount) {}
  void spend(size_t amount, size_t times = 1);

 private:
  size_t left_;
};

/// `subject[key]`, which is also `subject.key`.
Value subscript(const Value& subject, const Value& key, Budget& budget);
/// `subject[start:stop:step]`, with none for what is left out.
Value slice(const Value& subject, const Value& start, const Value& stop, const Value& step, Budget& budget);
/// For arithmetic, comparisons, "~" and "in".
Value operate(std::string_view symbol, const Value& left, const Value& right, Budget& budget);

}  // namespace gradine::internal::jinja
