#include "net/curl.h"

#include <curl/curl.h>

#include <cerrno>
#include <exception>
#include <memory>
#include <utility>

#include "support/environment.h"
#include "support/fail.h"
#include "support/interrupt.h"
#include "support/library.h"
#include "support/words.h"

namespace gradine::internal {
namespace {

constexpr long kConnectSeconds = 15;

struct Curl {
  Curl() {
    if (global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) fail("libcurl cannot be initialised");
  }

  Library library{
      {"libcurl.so.4", "libcurl-gnutls.so.4", "libcurl-nss.so.4"},
      "downloading needs libcurl.so.4, which cannot be loaded; on Debian and Ubuntu it is in the package libcurl4"};
#define GRADINE_CURL(name) \
  decltype(&curl_##name) name = reinterpret_cast<decltype(name)>(library.find("curl_" #name).address)
  GRADINE_CURL(global_init);
  GRADINE_CURL(easy_init);
  GRADINE_CURL(easy_setopt);
  GRADINE_CURL(easy_perform);
  GRADINE_CURL(easy_getinfo);
  GRADINE_CURL(easy_strerror);
  GRADINE_CURL(easy_cleanup);
  GRADINE_CURL(slist_append);
  GRADINE_CURL(slist_free_all);
#undef GRADINE_CURL
};

const Curl& curl() {
  static const Curl loaded;
  return loaded;
}

[[noreturn]] void fail_transfer(CURLcode code, std::string_view name, const char* detail) {
  const std::string message =
      fmt::format("{}: cannot download it: {}", name, *detail != 0 ? detail : curl().easy_strerror(code));
  switch (code) {
    case CURLE_OPERATION_TIMEDOUT: throw TransientError(message, ETIMEDOUT);
    case CURLE_COULDNT_CONNECT: throw TransientError(message, ECONNREFUSED);
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_RESOLVE_PROXY: throw TransientError(message, EHOSTUNREACH);
    case CURLE_PARTIAL_FILE:
    case CURLE_GOT_NOTHING:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM: throw TransientError(message, ECONNRESET);
    case CURLE_PEER_FAILED_VERIFICATION:
      throw FileError(message + "; SSL_CERT_FILE names the certificates to trust", EIO);
    default: throw FileError(message, EIO);
  }
}

class Transfer {
 public:
  Transfer(const Request& request, const Receiver* receiver) : receiver_(receiver) {
    if (!handle_) throw std::bad_alloc();
    for (const auto& [name, value] : request.headers) {
      // libcurl takes "name:" to mean that the header is left out.
      const std::string line = value.empty() ? name + ";" : name + ": " + value;
      headers_.reset(curl().slist_append(headers_.release(), line.c_str()));
    }
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_NOBODY, long{receiver == nullptr});
    set(CURLOPT_HTTPHEADER, headers_.get());
    set(CURLOPT_USERAGENT, "gradine/" GRADINE_VERSION);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, long{request.stall_seconds});
    set(CURLOPT_BUFFERSIZE, long{CURL_MAX_READ_SIZE});
    set(CURLOPT_ERRORBUFFER, detail_);
    set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    set(CURLOPT_HEADERFUNCTION, &on_bytes<&Transfer::add_header>);
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_WRITEFUNCTION, &on_bytes<&Transfer::add_body>);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_XFERINFOFUNCTION, &on_progress);
    set(CURLOPT_XFERINFODATA, this);
    set(CURLOPT_NOPROGRESS, 0L);
    choose_certificates();
  }

  Response run(std::string_view name) {
    const CURLcode code = curl().easy_perform(handle_.get());
    if (thrown_) std::rethrow_exception(thrown_);
    if (code != CURLE_OK) fail_transfer(code, name, detail_);
    // A file may be empty.
    add_body({});
    const char* location = nullptr;
    curl().easy_getinfo(handle_.get(), CURLINFO_REDIRECT_URL, &location);
    if (location != nullptr) response_.location = location;
    return response_;
  }

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    curl().easy_setopt(handle_.get(), option, value);
  }

  /// libcurl reads the variables that name a proxy, but leaves these to its caller.
  void choose_certificates() {
    // The last wins.
    for (const char* variable : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}) {
      if (const std::string file = environment_variable(variable); !file.empty()) set(CURLOPT_CAINFO, file.c_str());
    }
    const std::string folder = environment_variable("SSL_CERT_DIR");
    if (!folder.empty()) set(CURLOPT_CAPATH, folder.c_str());
  }

  void add_header(std::string_view line) {
    if (line.starts_with("HTTP/")) {
      const std::string_view status = line.substr(line.find(' ') + 1, 3);
      response_ = {.status = static_cast<int>(whole_number(status).value_or(0))};
    } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
      response_.headers[lower_case(line.substr(0, colon))] = trimmed(line.substr(colon + 1));
    }
  }

  void add_body(std::string_view bytes) {
    if (receiver_ == nullptr || !response_.succeeded()) return;
    if (!std::exchange(begun_, true)) receiver_->begin(response_);
    receiver_->receive(bytes);
  }

  /// An exception must not pass through libcurl, so it waits until the transfer has stopped.
  template <class Action>
  bool succeeds(const Action& action) noexcept {
    try {
      if (!thrown_) action();
    } catch (...) {
      thrown_ = std::current_exception();
    }
    return !thrown_;
  }

  template <void (Transfer::*kAdd)(std::string_view)>
  static size_t on_bytes(char* bytes, size_t, size_t count, void* self) {
    auto* transfer = static_cast<Transfer*>(self);
    return transfer->succeeds([&] { (transfer->*kAdd)({bytes, count}); }) ? count : 0;
  }

  static int on_progress(void* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    return static_cast<Transfer*>(self)->succeeds(check_interrupt) ? 0 : 1;
  }

  const Receiver* receiver_;
  Response response_;
  bool begun_ = false;
  std::exception_ptr thrown_;
  char detail_[CURL_ERROR_SIZE] = {};
  std::unique_ptr<curl_slist, decltype(Curl::slist_free_all)> headers_{nullptr, curl().slist_free_all};
  std::unique_ptr<CURL, decltype(Curl::easy_cleanup)> handle_{curl().easy_init(), curl().easy_cleanup};
};

}  // namespace

std::string Response::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found != headers.end() ? found->second : std::string();
}

Response exchange(const Request& request, const Receiver* receiver, std::string_view name) {
  return Transfer(request, receiver).run(name);
}

}  // namespace gradine::internal
