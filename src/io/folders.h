// Making folders.
#pragma once

#include <filesystem>
#include <string>

#include "support/fail_file.h"

namespace gradine::internal {

/// With any that are missing above it. It may be there already.
inline void make_folders(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) fail_file(path, "make the folder", error.value());
}

}  // namespace gradine::internal
