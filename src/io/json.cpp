#include "io/json.h"

#include <nlohmann/json.hpp>

#include "io/display.h"
#include "io/source.h"

namespace gradine::internal {
namespace {

constexpr const char* kKinds[] = {"null", "true or false", "an integer", "a number", "a string", "a list", "an object"};

class Builder : public nlohmann::json_sax<nlohmann::json> {
 public:
  explicit Builder(std::string_view name) : name_(name) {}

  Json result() { return std::move(result_); }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override {
    return value > INT64_MAX ? add(static_cast<double>(value)) : add(static_cast<int64_t>(value));
  }
  bool number_float(double value, const std::string&) override { return add(value); }
  bool string(std::string& value) override { return add(std::move(value)); }
  bool binary(binary_t&) override { return false; }
  bool start_object(size_t) override { return open(Json::Object()); }
  bool start_array(size_t) override { return open(Json::Array()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }
  bool key(std::string& key) override {
    std::get<Json::Object>(open_.back()).emplace_back(std::move(key), nullptr);
    return true;
  }
  bool parse_error(size_t position, const std::string& token, const nlohmann::json::exception&) override {
    fail<ValueError>("{}: it is not JSON: see {} at byte {}", name_, internal::quoted(token), position);
  }

 private:
  bool add(Json value) {
    if (open_.empty()) {
      result_ = std::move(value);
    } else if (auto* array = std::get_if<Json::Array>(&open_.back())) {
      array->push_back(std::move(value));
    } else {
      std::get<Json::Object>(open_.back()).back().second = std::move(value);
    }
    return true;
  }

  bool open(Json::Value container) {
    if (open_.size() == Json::kDeepest) fail<ValueError>("{}: its JSON is nested over {} deep", name_, Json::kDeepest);
    open_.push_back(std::move(container));
    return true;
  }

  bool close() {
    Json::Value container = std::move(open_.back());
    open_.pop_back();
    return add(std::move(container));
  }

  std::string_view name_;
  std::vector<Json::Value> open_;
  Json result_;
};

template <class Scalar>
void write(const Scalar& scalar, std::string& text) {
  try {
    text += nlohmann::json(scalar).dump();
  } catch (const nlohmann::json::type_error&) {
    fail<ValueError>("a name or a text is not UTF-8");
  }
}

void write(const Json::Object& object, std::string& text) {
  text += '{';
  for (const auto& [key, value] : object) {
    if (&key != &object.front().first) text += ',';
    write(key, text);
    text += ':' + value.dump();
  }
  text += '}';
}

void write(const Json::Array& array, std::string& text) {
  text += '[';
  for (const Json& item : array) text += (&item == array.data() ? "" : ",") + item.dump();
  text += ']';
}

}  // namespace

Json Json::parse(std::string_view text, std::string_view name) {
  Builder builder(name);
  nlohmann::json::sax_parse(text, &builder);
  return builder.result();
}

Json Json::read(const std::string& path) {
  const Source file = Source::open(path);
  const size_t first = file.view().find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  if (first == std::string::npos || (file.view()[first] != '{' && file.view()[first] != '['))
    file.refuse_as_not("JSON");
  return parse(file.view(), path);
}

std::string Json::dump() const {
  std::string text;
  std::visit([&](const auto& value) { write(value, text); }, value_);
  return text;
}

template <class T>
std::conditional_t<std::is_arithmetic_v<T>, T, const T&> Json::as(std::string_view what) const {
  if constexpr (std::same_as<T, double>) {
    if (is<int64_t>()) return static_cast<double>(std::get<int64_t>(value_));
  }
  if (!is<T>()) fail<ValueError>("{} must be {}, and is {}", what, kKinds[Value(T()).index()], kKinds[value_.index()]);
  return std::get<T>(value_);
}

template bool Json::as<bool>(std::string_view) const;
template int64_t Json::as<int64_t>(std::string_view) const;
template double Json::as<double>(std::string_view) const;
template const std::string& Json::as<std::string>(std::string_view) const;
template const Json::Array& Json::as<Json::Array>(std::string_view) const;
template const Json::Object& Json::as<Json::Object>(std::string_view) const;

const Json* Json::find(std::string_view key) const {
  if (!is<Object>()) return nullptr;
  for (const auto& [name, value] : std::get<Object>(value_)) {
    if (name == key) return value.is<std::nullptr_t>() ? nullptr : &value;
  }
  return nullptr;
}

const Json& Json::at(std::string_view key) const {
  const Json* found = find(key);
  if (found == nullptr) fail<ValueError>("{} is missing", internal::quoted(key));
  return *found;
}

}  // namespace gradine::internal
