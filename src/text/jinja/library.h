// The filters, tests, methods and functions that a template can call. Any other is refused by name when it is reached,
// so one in a branch that is never taken, such as that for tools, does no harm.
#pragma once

#include "text/jinja/value.h"

namespace gradine::internal::jinja {

struct Call {
  std::string_view name;
  List positional;
  Mapping named;
  Budget& budget;
};

/// `subject | name(...)`
Value apply_filter(const Value& subject, const Call& call);
/// `subject is name(...)`
bool apply_test(const Value& subject, const Call& call);
/// `subject.name(...)`
Value call_method(const Value& subject, const Call& call);
/// `name(...)`
Value call_function(const Call& call);
bool is_function(std::string_view name);

/// Without the white space, as Python sees it, at one end.
std::string_view trim_start(std::string_view text);
std::string_view trim_end(std::string_view text);

}  // namespace gradine::internal::jinja
