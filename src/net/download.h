// Downloading one file, with resumption, retries, checks and a progress bar.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "net/curl.h"

namespace gradine::internal {

struct Download {
  Request request;
  /// For the progress bar.
  std::string title;
  /// Given only if the URL's contents never change.
  std::optional<int64_t> size;
  /// In lower-case hexadecimal, or empty.
  std::string sha256;
};

/// `path` appears only when it is whole and has been checked. Until then the bytes gather in "path.incomplete", where
/// a later call finds them. The caller must hold a lock on `path`.
void download(const Download& wanted, const std::string& path);

/// Refuses a file whose hash is not the one that is `expected`, unless that is empty.
void check_sha256(std::string_view name, const std::string& found, const std::string& expected);
std::string sha256_of_file(const std::string& path);

}  // namespace gradine::internal
