// Throwing with a formatted message.
#pragma once

#include <fmt/core.h>

#include <utility>

#include "gradine/error.h"

namespace gradine::internal {

template <class Exception = Error, class... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw Exception(fmt::format(format, std::forward<Arguments>(arguments)...));
}

/// For a broken invariant of ours, as opposed to a caller's mistake.
inline void ensure(bool holds, const char* invariant) {
  if (!holds) fail("internal error, please report it: {}", invariant);
}

}  // namespace gradine::internal
