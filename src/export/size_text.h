// A script's symbolic sizes, in text that means the same in C and in JavaScript.
#pragma once

#include <string>

#include "export/script.h"

namespace gradine::internal {

/// An identifier such as "size0_batch". Only the ASCII letters and digits of the variable's own name get into it.
std::string size_name(const Script& script, size_t position);

/// An expression over those names. It is a name, a number or in parentheses.
std::string size_text(const Script& script, const Dim& size);

/// Such as "size0_batch, 3, 224, 224".
std::string shape_text(const Script& script, const Shape& shape);

/// Conditions under which a call must be refused. Each may count on those before it being false.
std::vector<std::string> size_faults(const Script& script);

}  // namespace gradine::internal
