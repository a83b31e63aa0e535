// The part of the Jinja language that chat templates use.
#pragma once

#include "text/jinja/value.h"

namespace gradine::internal::jinja {

/// A template is untrusted: its time and memory are bounded in proportion to the size of `variables`. A fault, or
/// something that is not supported, is a ValueError that gives the line.
std::string render(std::string_view source, const Mapping& variables);

}  // namespace gradine::internal::jinja
