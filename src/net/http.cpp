#include "net/http.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>

#include "io/display.h"
#include "io/source.h"
#include "support/fail.h"
#include "support/interrupt.h"
#include "support/words.h"

namespace gradine::internal {
namespace {

constexpr int kMostRedirects = 20;
constexpr int kMostFailures = 5;
constexpr double kFirstWaitSeconds = 0.25;
constexpr int64_t kLongestWaitSeconds = 60;

/// Such as "https://host:8443". Empty if the URL is not http or https.
std::string origin_of(const std::string& url) {
  const std::string lower = lower_case(url);
  if (!lower.starts_with("http://") && !lower.starts_with("https://")) return {};
  return lower.substr(0, lower.find_first_of("/?#", lower.find("//") + 2));
}

void check_request(const Request& request, const std::string& name) {
  if (origin_of(request.url).empty() || request.url.find('\0') != std::string::npos)
    fail<ValueError>("{} is not an http or https URL", quoted(name));
  for (const auto& [header, value] : request.headers) {
    if ((header + value).find_first_of(std::string_view("\r\n\0", 3)) != std::string::npos)
      fail<ValueError>("{}: the header {} holds a line break or a NUL", name, quoted(header));
  }
}

bool is_transient(int status) { return status == 408 || status == 429 || (status >= 500 && status != 501); }

}  // namespace

Response follow(Request request, const Receiver* receiver, const std::function<bool(const Response&)>& is_enough) {
  const std::string first_url = request.url, name = printable_url(first_url);
  check_request(request, name);
  Headers earlier;
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    Response response = exchange(request, receiver, name);
    for (auto& [header, value] : response.headers) {
      if (header.starts_with("x-")) earlier.emplace(header, value);
    }
    for (const auto& [header, value] : earlier) response.headers[header] = value;
    if (is_transient(response.status)) fail_status(first_url, response);
    if (response.location.empty() || (is_enough && is_enough(response))) return response;

    const std::string origin = origin_of(response.location);
    if (origin.empty()) throw FileError(name + ": it redirects to a URL that is not http or https", EIO);
    if (origin != origin_of(request.url)) {
      for (const char* credential : {"authorization", "cookie", "host"}) request.headers.erase(credential);
    }
    request.url = response.location;
  }
  throw FileError(fmt::format("{}: it redirects more than {} times", name, kMostRedirects), ELOOP);
}

void fail_status(const std::string& url, const Response& response, std::string_view advice) {
  const int status = response.status;
  const bool absent = status == 404 || status == 410, forbidden = status == 401 || status == 403;
  std::string message = fmt::format("{}: the server answered HTTP {}", printable_url(url), status);
  if (absent || forbidden) message += absent ? " (not found)" : " (access denied)";
  if (!advice.empty()) message += fmt::format("; {}", advice);
  if (!is_transient(status)) throw FileError(message, absent ? ENOENT : forbidden ? EACCES : EIO);
  TransientError error(message, EIO);
  error.retry_seconds = whole_number(response.header("retry-after"));
  throw TransientError(error);
}

void retry(const std::function<void()>& attempt, const std::function<int64_t()>& progress) {
  int64_t furthest = 0;
  for (int failures = 0;;) {
    double seconds = 0;
    try {
      return attempt();
    } catch (const TransientError& error) {
      if (const int64_t reached = progress ? progress() : 0; reached > furthest) {
        furthest = reached;
        failures = 0;
      }
      seconds = error.retry_seconds ? static_cast<double>(std::min(*error.retry_seconds, kLongestWaitSeconds))
                                    : std::ldexp(kFirstWaitSeconds, failures);
      if (++failures == kMostFailures) throw;
    }
    wait_seconds(seconds);
  }
}

void wait_seconds(double seconds) {
  constexpr double kStep = 0.05;
  for (double left = seconds; left > 0; left -= kStep) {
    usleep(static_cast<useconds_t>(std::min(left, kStep) * 1e6));
    check_interrupt();
  }
}

std::string printable_url(const std::string& url) {
  std::string printable = url.substr(0, url.find_first_of("?#"));
  const std::string origin = origin_of(url);
  if (const size_t at = origin.rfind('@'); at != std::string::npos) {
    const size_t host = origin.find("//") + 2;
    printable.erase(host, at + 1 - host);
  }
  return printable;
}

}  // namespace gradine::internal
