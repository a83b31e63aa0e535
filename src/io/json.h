// A JSON value: a header, a model's configuration, or GGUF's metadata. Only json.cpp pays for compiling the library.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace gradine::internal {

/// Asking for what a value is not, or does not have, is a ValueError. It names the key, and the caller the file.
class Json {
 public:
  using Array = std::vector<Json>;
  /// In the order of the text. A key may come twice, and looking one up takes linear time.
  using Object = std::vector<std::pair<std::string, Json>>;
  using Value = std::variant<std::nullptr_t, bool, int64_t, double, std::string, Array, Object>;

  static constexpr size_t kDeepest = 64;

  Json() = default;
  template <class T>
    requires(!std::same_as<T, Json> && std::constructible_from<Value, T>)
  Json(T value) : value_(std::move(value)) {}  // NOLINT(google-explicit-constructor): it is one

  /// `text` may begin with a byte order mark. An error begins with `name`.
  static Json parse(std::string_view text, std::string_view name);
  static Json read(const std::string& path);
  /// Compact text. A string that is not UTF-8 is an error.
  std::string dump() const;

  const Value& value() const { return value_; }
  template <class T>
  bool is() const {
    return std::holds_alternative<T>(value_);
  }
  /// For bool, int64_t, double, std::string, Array or Object. An integer will do as a double.
  template <class T>
  std::conditional_t<std::is_arithmetic_v<T>, T, const T&> as(std::string_view what = "a value") const;

  /// Null if this is not an object, or the key is absent or null.
  const Json* find(std::string_view key) const;
  const Json& at(std::string_view key) const;
  template <class T>
  decltype(auto) get(std::string_view key) const {
    return at(key).as<T>(key);
  }
  template <class T>
  T get(std::string_view key, T otherwise) const {
    const Json* found = find(key);
    return found != nullptr ? T(found->as<T>(key)) : otherwise;
  }

 private:
  Value value_;
};

}  // namespace gradine::internal
