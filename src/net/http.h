// HTTP as a client needs it: redirects that keep credentials at home, errors that say what happened, and retries.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "net/curl.h"

namespace gradine::internal {

/// As `exchange`, but it follows redirects, up to one for which `is_enough` holds. The result also has the "x-" headers
/// of the responses before it. A server that is busy or broken is a TransientError.
Response follow(Request request, const Receiver* receiver, const std::function<bool(const Response&)>& is_enough = {});

/// For a response to `url` that did not succeed. `advice` is added to the message.
[[noreturn]] void fail_status(const std::string& url, const Response& response, std::string_view advice = {});

/// Calls `attempt` again after a TransientError, with a growing wait, and gives up after five failures in a row. A
/// failure starts the count again if `progress` is higher than it has ever been.
void retry(const std::function<void()>& attempt, const std::function<int64_t()>& progress = {});

/// Ctrl-C ends the wait.
void wait_seconds(double seconds);

/// The URL without its password and its query, which may be secrets.
std::string printable_url(const std::string& url);

}  // namespace gradine::internal
