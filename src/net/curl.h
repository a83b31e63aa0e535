// One HTTP request and its response, through libcurl, which is loaded at first use.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "gradine/disk.h"

namespace gradine::internal {

/// Names are in lower case.
using Headers = std::map<std::string, std::string>;

struct Request {
  std::string url;
  Headers headers;
  /// The longest wait for the next byte.
  int64_t stall_seconds = 60;
};

struct Response {
  bool succeeded() const { return status / 100 == 2; }
  /// Empty if there is none.
  std::string header(const std::string& name) const;

  int status = 0;
  Headers headers;
  /// Where it redirects to, as a whole URL.
  std::string location;
};

/// What is given a successful response. Either function may throw.
struct Receiver {
  std::function<void(const Response&)> begin;
  std::function<void(std::string_view)> receive;
};

/// A failure that another attempt may not meet.
class TransientError : public FileError {
 public:
  using FileError::FileError;

  /// How long the server asked to be left alone.
  std::optional<int64_t> retry_seconds;
};

/// A GET, or a HEAD if `receiver` is null. It follows no redirect, and its errors begin with `name`.
Response exchange(const Request& request, const Receiver* receiver, std::string_view name);

}  // namespace gradine::internal
