// Parses Jinja's expressions into functions.
#pragma once

#include <functional>

#include "text/jinja/lexer.h"
#include "text/jinja/value.h"

namespace gradine::internal::jinja {

/// The state of a rendering.
struct Context {
  std::vector<Variables> scopes;  // the innermost is last
  Budget budget;
  std::string output;
  int line = 1;

  Value lookup(const std::string& name) const;
};

using Expression = std::function<Value(Context&)>;

Expression parse_expression(Tokens& tokens);
/// Stops at an `if`, which after a loop's sequence is the loop's filter.
Expression parse_unconditional(Tokens& tokens);

}  // namespace gradine::internal::jinja
