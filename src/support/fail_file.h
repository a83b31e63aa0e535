// Throwing what errno says about a file.
#pragma once

#include <cerrno>
#include <cstring>

#include "gradine/disk.h"
#include "support/fail.h"

namespace gradine::internal {

/// Such as "model.bin: cannot open it: Permission denied", for the `action` "open it".
[[noreturn]] inline void fail_file(std::string_view path, std::string_view action, int code = errno) {
  throw FileError(fmt::format("{}: cannot {}: {}", path, action, std::strerror(code)), code);
}

}  // namespace gradine::internal
