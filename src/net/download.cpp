#include "net/download.h"

#include <unistd.h>

#include <cerrno>

#include "io/source.h"
#include "net/cache_files.h"
#include "net/http.h"
#include "net/meter.h"
#include "net/sha256.h"
#include "support/interrupt.h"
#include "support/words.h"

namespace gradine::internal {
namespace {

Sha256 hash_file(const std::string& path) {
  constexpr size_t kChunk = size_t{1} << 24;
  const Source file = Source::open(path);
  Sha256 hash;
  for (size_t offset = 0; offset < file.view().size(); offset += kChunk) {
    check_interrupt();
    hash.add(file.view().substr(offset, kChunk));
  }
  return hash;
}

/// What tells a server which version of a file the first part came from. A weak ETag cannot.
std::string validator_of(const Response& response) {
  const std::string etag = response.header("etag");
  return etag.starts_with('"') ? etag : response.header("last-modified");
}

class Downloader {
 public:
  Downloader(const Download& wanted, const std::string& path)
      : wanted_(wanted), file_(path + ".incomplete"), validator_path_(path + ".validator"), meter_(wanted.title) {
    if (!wanted.sha256.empty() && file_.size() > 0) hash_ = hash_file(file_.path());
  }

  void run(const std::string& path) {
    retry([&] { attempt(); }, [&] { return file_.size(); });
    file_.publish(path);
    unlink(validator_path_.c_str());
  }

 private:
  void attempt() {
    // Two versions of a file must not be spliced.
    const bool is_fixed = wanted_.size || !wanted_.sha256.empty();
    const std::string validator = is_fixed ? std::string() : validator_note();
    if ((!is_fixed && validator.empty()) || file_.size() > wanted_.size.value_or(INT64_MAX)) start_again();

    resumed_ = file_.size() > 0;
    Request request = wanted_.request;
    if (resumed_) request.headers["range"] = fmt::format("bytes={}-", file_.size());
    if (resumed_ && !is_fixed) request.headers["if-range"] = validator;
    if (!resumed_ || file_.size() != wanted_.size) transfer(request, is_fixed);
    check();
  }

  /// The note names the URL too, since another may be fetched to the same path.
  std::string validator_note() const {
    const std::string note = read_note(validator_path_), prefix = url_hash() + " ";
    return note.starts_with(prefix) ? note.substr(prefix.size()) : std::string();
  }

  std::string url_hash() const {
    Sha256 hash;
    hash.add(wanted_.request.url);
    return hash.digest();
  }

  void transfer(const Request& request, bool is_fixed) {
    const Receiver receiver{[&](const Response& response) { begin(response, is_fixed); },
                            [&](std::string_view bytes) { receive(bytes); }};
    const Response response = follow(request, &receiver);
    if (response.status == 416 && resumed_) discard("the server cannot go on from where it stopped");
    if (!response.succeeded()) fail_status(request.url, response);
  }

  void begin(const Response& response, bool is_fixed) {
    if (response.status == 206) {
      // Such as "bytes 100-499/500".
      const std::string range = response.header("content-range");
      if (!range.starts_with(fmt::format("bytes {}-", file_.size()))) discard("the server sent the wrong part of it");
      total_ = whole_number(range.substr(range.rfind('/') + 1));
    } else {
      start_again();
      total_ = whole_number(response.header("content-length"));
      const std::string validator = validator_of(response);
      if (!is_fixed && !validator.empty()) write_note(validator_path_, url_hash() + " " + validator);
    }
    if (wanted_.size && total_ && total_ != wanted_.size)
      discard(fmt::format("it should have {} bytes, and the server offers {}", *wanted_.size, *total_));
    if (wanted_.size) total_ = wanted_.size;
  }

  void receive(std::string_view bytes) {
    if (total_ && file_.size() + std::ssize(bytes) > *total_)
      discard(fmt::format("it should have {} bytes, and the server sent more", *total_));
    file_.append(bytes);
    if (!wanted_.sha256.empty()) hash_.add(bytes);
    meter_.show(file_.size(), total_);
  }

  void check() {
    if (total_ && file_.size() < *total_)
      throw TransientError(fmt::format("{}: it ended after {} of {} bytes", name(), file_.size(), *total_), EIO);
    const std::string found = hash_.digest();
    if (wanted_.sha256.empty() || found == wanted_.sha256) return;
    if (resumed_) discard("the part that was kept is damaged");
    start_again();
    check_sha256(name(), found, wanted_.sha256);
  }

  void start_again() {
    file_.clear();
    unlink(validator_path_.c_str());
    hash_ = {};
    resumed_ = false;
  }

  /// It is worth another attempt only if the fault may lie in what was kept from an earlier one.
  [[noreturn]] void discard(std::string_view why) {
    const bool was_resumed = resumed_;
    start_again();
    const std::string message = fmt::format("{}: {}", name(), why);
    if (was_resumed) throw TransientError(message, EIO);
    throw FileError(message, EIO);
  }

  std::string name() const { return printable_url(wanted_.request.url); }

  const Download& wanted_;
  GrowingFile file_;
  std::string validator_path_;
  Meter meter_;
  Sha256 hash_;
  std::optional<int64_t> total_;
  bool resumed_ = false;
};

}  // namespace

void download(const Download& wanted, const std::string& path) { Downloader(wanted, path).run(path); }

void check_sha256(std::string_view name, const std::string& found, const std::string& expected) {
  if (!expected.empty() && found != expected)
    fail<ValueError>("{}: its sha256 is {}, and should be {}", name, found, expected);
}

std::string sha256_of_file(const std::string& path) { return hash_file(path).digest(); }

}  // namespace gradine::internal
