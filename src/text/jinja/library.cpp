#include "text/jinja/library.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <set>

#include "io/display.h"
#include "io/json.h"
#include "support/fail.h"
#include "text/unicode.h"

namespace gradine::internal::jinja {
namespace {

/// The call's arguments in the order of `names`, with none for those that are left out.
template <class... Names>
std::array<Value, sizeof...(Names)> arguments(const Call& call, Names... names) {
  const std::array<std::string_view, sizeof...(Names)> known = {names...};
  std::array<Value, sizeof...(Names)> values;
  if (call.positional.size() > known.size())
    fail<ValueError>("{} with {} arguments is not supported", quoted(call.name), call.positional.size());
  std::ranges::copy(call.positional, values.begin());
  for (const auto& [name, value] : call.named) {
    const auto found = std::ranges::find(known, name);
    if (found == known.end())
      fail<ValueError>("the argument {} of {} is not supported", quoted(name), quoted(call.name));
    values[found - known.begin()] = value;
  }
  return values;
}

[[noreturn]] void refuse(std::string_view what, const Call& call) {
  fail<ValueError>("the {} {} is not supported", what, quoted(call.name));
}

bool is_python_space(char32_t code) { return is_space(code) || (code >= 0x1C && code <= 0x1F); }

std::string strip(std::string_view text, const Call& call) {
  const auto [characters] = arguments(call, "chars");
  std::set<char32_t> codes;
  if (!characters.is_none())
    for_each_character(characters.as_string(), [&](char32_t code, std::string_view) { codes.insert(code); });
  const auto goes = [&, is_default = characters.is_none()](char32_t code) {
    return is_default ? is_python_space(code) : codes.contains(code);
  };
  if (call.name != "rstrip") text = without_leading(text, goes);
  return std::string(call.name == "lstrip" ? text : without_trailing(text, goes));
}

List split(std::string_view text, const Call& call) {
  const auto [separator, most] = arguments(call, "sep", "maxsplit");
  const int64_t most_cuts = most.is_none() || most.as_integer() < 0 ? INT64_MAX : most.as_integer();
  List parts;
  if (separator.is_none()) {
    while (!(text = trim_start(text)).empty()) {
      const size_t rest = without_leading(text, [](char32_t code) { return !is_python_space(code); }).size();
      parts.emplace_back(std::string(text.substr(0, text.size() - (std::ssize(parts) < most_cuts ? rest : 0))));
      text.remove_prefix(parts.back().as_string().size());
    }
    return parts;
  }
  const std::string& sought = separator.as_string();
  if (sought.empty()) fail<ValueError>("`split` was given an empty separator");
  for (size_t at = 0; std::ssize(parts) < most_cuts && (at = find_text(text, sought)) != std::string::npos;) {
    parts.emplace_back(std::string(text.substr(0, at)));
    text.remove_prefix(at + sought.size());
  }
  parts.emplace_back(std::string(text));
  return parts;
}

std::string join(const List& items, std::string_view separator, Budget& budget) {
  budget.spend(separator.size(), items.size());
  std::string text;
  for (const Value& item : items) text.append(&item == items.data() ? "" : separator).append(item.text());
  return text;
}

std::string replace(std::string_view text, const Call& call) {
  const auto [from, to, count] = arguments(call, "old", "new", "count");
  if (from.as_string().empty()) fail<ValueError>("replacing the empty string is not supported");
  return join(split(text, {"replace", {from, count}, {}, call.budget}), to.as_string(), call.budget);
}

bool has_affix(std::string_view text, const Call& call) {
  const auto [affixes] = arguments(call, "affix");
  return std::ranges::any_of(affixes.list() != nullptr ? *affixes.list() : List{affixes}, [&](const Value& affix) {
    return call.name == "startswith" ? text.starts_with(affix.as_string()) : text.ends_with(affix.as_string());
  });
}

/// The methods of strings that are also filters.
std::optional<Value> edit(std::string_view text, const Call& call) {
  if (call.name == "replace") return replace(text, call);
  if (call.name != "lower" && call.name != "upper") return std::nullopt;
  arguments(call);
  return call.name == "lower" ? lowercase(text) : uppercase(text);
}

/// `margin` comes before each line inside `value`, and is empty if all is on one line.
std::string to_json(const Value& value, const std::string& margin, std::string_view indent, Budget& budget) {
  if (value.string() != nullptr) return Json(*value.string()).dump();
  if (value.is_none()) return "null";
  if (value.integer()) return lowercase(value.text());
  if (value.list() == nullptr && value.mapping() == nullptr) value.refuse("written as JSON");
  const std::string inner = margin + std::string(indent);
  List members;
  if (value.list() != nullptr) {
    for (const Value& item : *value.list()) members.emplace_back(to_json(item, inner, indent, budget));
  } else {
    for (const auto& [key, item] : *value.mapping())
      members.emplace_back(Json(key).dump() + ": " + to_json(item, inner, indent, budget));
  }
  const std::string body =
      members.empty() ? "" : inner + join(members, margin.empty() ? ", " : "," + inner, budget) + margin;
  return value.list() != nullptr ? "[" + body + "]" : "{" + body + "}";
}

std::string to_json(const Value& value, const Call& call) {
  constexpr int64_t kWidest = 64;
  const auto [ensure_ascii, indent] = arguments(call, "ensure_ascii", "indent");
  if (ensure_ascii.truth()) fail<ValueError>("`tojson` with ensure_ascii is not supported");
  if (indent.is_none()) return to_json(value, "", "", call.budget);
  if (indent.as_integer() > kWidest) fail<ValueError>("an indent of over {} is not supported", kWidest);
  return to_json(value, "\n", std::string(std::clamp<int64_t>(indent.as_integer(), 0, kWidest), ' '), call.budget);
}

List entries_of(const Value& value, const Call& call) {
  arguments(call);
  if (value.is_undefined()) return {};
  if (value.mapping() == nullptr) value.refuse("used as a mapping");
  List result;
  for (const auto& [key, item] : *value.mapping())
    result.push_back(call.name == "items" ? Value(List{key, item}) : call.name == "keys" ? Value(key) : item);
  return result;
}

/// select, reject, selectattr and rejectattr
List select(const List& items, const Call& call) {
  const size_t test_at = call.name.ends_with("attr") ? 1 : 0;
  const List& given = call.positional;
  if (given.size() < test_at || !call.named.empty()) fail<ValueError>("{} has the wrong arguments", quoted(call.name));
  const bool has_test = given.size() > test_at;
  const Call test{has_test ? std::string_view(given[test_at].as_string()) : "",
                  has_test ? List(given.begin() + static_cast<int64_t>(test_at) + 1, given.end()) : List(),
                  {},
                  call.budget};
  List kept;
  for (const Value& item : items) {
    const Value judged = test_at == 1 ? subscript(item, given[0], call.budget) : item;
    if ((has_test ? apply_test(judged, test) : judged.truth()) == call.name.starts_with("select")) kept.push_back(item);
  }
  return kept;
}

List map(List items, const Call& call) {
  if (!call.positional.empty()) fail<ValueError>("`map` with a filter is not supported");
  const auto [attribute] = arguments(call, "attribute");
  for (Value& item : items) item = subscript(item, attribute, call.budget);
  return items;
}

List range(const Call& call) {
  const auto [first, second, third] = arguments(call, "start", "stop", "step");
  const int64_t stop = (second.is_none() ? first : second).as_integer();
  const int64_t step = third.is_none() ? 1 : third.as_integer();
  if (step == 0) fail<ValueError>("a range's step is 0");
  List numbers;
  for (Value at = second.is_none() ? 0 : first.as_integer(); step > 0 ? *at.integer() < stop : *at.integer() > stop;
       at = operate("+", at, step, call.budget))
    numbers.push_back(at);
  return numbers;
}

std::string format_now(const std::string& format) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  char text[256];
  const size_t size = std::strftime(text, sizeof text, format.c_str(), &local);
  if (size == 0 && !format.empty()) fail<ValueError>("the date format {} is too long", quoted(format));
  return {text, size};
}

}  // namespace

Value apply_filter(const Value& subject, const Call& call) {
  const std::string_view name = call.name;
  const bool counts = name == "length" || name == "count";
  if (!counts || subject.list() == nullptr) call.budget.spend(subject.weight());
  if (name == "trim") return strip(subject.text(), call);
  if (name == "tojson") return to_json(subject, call);
  if (name == "items") return entries_of(subject, call);
  if (name == "map") return map(subject.items(), call);
  if (name == "join") {
    const auto [separator] = arguments(call, "d");
    return join(subject.items(), separator.is_none() ? "" : separator.text(), call.budget);
  }
  if (name == "select" || name == "reject" || name == "selectattr" || name == "rejectattr")
    return select(subject.items(), call);
  if (name == "default" || name == "d") {
    const auto [otherwise, if_false] = arguments(call, "default_value", "boolean");
    if (if_false.truth() ? subject.truth() : !subject.is_undefined()) return subject;
    return call.positional.empty() && otherwise.is_none() ? std::string() : otherwise;
  }
  if (name == "replace" || name == "lower" || name == "upper") return *edit(subject.text(), call);

  if (!call.positional.empty() || !call.named.empty()) refuse("filter", call);
  if (counts) return subject.length();
  if (name == "string" || name == "safe") return subject.text();
  if (name == "list") return subject.items();
  if (name == "reverse") return slice(subject, {}, {}, int64_t{-1}, call.budget);
  if (name == "first" || name == "last")
    return subscript(subject.items(), int64_t{name == "first" ? 0 : -1}, call.budget);
  refuse("filter", call);
}

bool apply_test(const Value& subject, const Call& call) {
  const std::string_view name = call.name;
  constexpr std::pair<std::string_view, std::string_view> kOperators[] = {
      {"equalto", "=="}, {"eq", "=="}, {"==", "=="}, {"ne", "!="}, {"!=", "!="}, {"in", "in"}};
  for (const auto& [test, symbol] : kOperators) {
    if (name == test) return operate(symbol, subject, arguments(call, "other")[0], call.budget).truth();
  }
  if (!call.positional.empty() || !call.named.empty()) refuse("test", call);
  if (name == "defined" || name == "undefined") return subject.is_undefined() == (name == "undefined");
  if (name == "none") return subject.is_none();
  if (name == "string") return subject.string() != nullptr;
  if (name == "mapping") return subject.mapping() != nullptr;
  if (name == "iterable" || name == "sequence")
    return subject.string() != nullptr || subject.list() != nullptr || subject.mapping() != nullptr ||
           subject.is_undefined();
  if (name == "number") return subject.integer().has_value();
  if (name == "integer") return subject.integer() && !subject.is_bool();
  if (name == "boolean") return subject.is_bool();
  if (name == "true" || name == "false") return subject.is_bool() && subject.truth() == (name == "true");
  if (name == "even" || name == "odd") return (subject.as_integer() % 2 == 0) == (name == "even");
  refuse("test", call);
}

Value call_method(const Value& subject, const Call& call) {
  const std::string_view name = call.name;
  call.budget.spend(subject.weight());
  if (const std::string* text = subject.string()) {
    if (name == "strip" || name == "lstrip" || name == "rstrip") return strip(*text, call);
    if (name == "startswith" || name == "endswith") return has_affix(*text, call);
    if (name == "split") return split(*text, call);
    if (std::optional<Value> edited = edit(*text, call)) return *edited;
  } else if (subject.mapping() != nullptr) {
    if (name == "items" || name == "keys" || name == "values") return entries_of(subject, call);
    if (name == "get") {
      const auto [key, otherwise] = arguments(call, "key", "default");
      const Value found = subscript(subject, key, call.budget);
      return found.is_undefined() ? otherwise : found;
    }
  }
  fail<ValueError>("the method {} of {} is not supported", quoted(name), subject.kind());
}

Value call_function(const Call& call) {
  if (call.name == "raise_exception")
    fail<ValueError>("it refuses the messages: {}", quoted(arguments(call, "message")[0].text()));
  if (call.name == "range") return range(call);
  if (call.name == "strftime_now") return format_now(arguments(call, "format")[0].as_string());
  if (call.name != "namespace" || !call.positional.empty()) refuse("function", call);
  const Value checked = call.named;
  return std::make_shared<Variables>(checked.mapping()->begin(), checked.mapping()->end());
}

bool is_function(std::string_view name) {
  return name == "raise_exception" || name == "range" || name == "strftime_now" || name == "namespace";
}

std::string_view trim_start(std::string_view text) { return without_leading(text, is_python_space); }

std::string_view trim_end(std::string_view text) { return without_trailing(text, is_python_space); }

}  // namespace gradine::internal::jinja
