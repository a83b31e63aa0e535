// The cache has huggingface_hub's layout, so each uses the other's downloads. In models--owner--name:
//
//     refs/REVISION            the commit that a branch or a tag stood for
//     blobs/ETAG               a file's bytes
//     snapshots/COMMIT/FILE    a link to its blob
//     .no_exist/COMMIT/FILE    an empty file, which says that the commit has no such file
//
// A mirror or a proxy may answer 404 without saying why. That goes in .not_found/COMMIT/FILE, and is asked about again.
#include "gradine/hub.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>

#include "io/display.h"
#include "net/cache_files.h"
#include "net/download.h"
#include "net/http.h"
#include "net/sha256.h"
#include "support/environment.h"
#include "support/fail.h"
#include "support/fail_file.h"
#include "support/words.h"

namespace gradine {
namespace internal {
namespace {

constexpr size_t kCommitDigits = 40;

/// The first of `variables` that is set, or nothing.
std::optional<std::string> first_set(std::initializer_list<const char*> variables) {
  for (const char* variable : variables) {
    if (const std::string value = environment_variable(variable); !value.empty()) return expand_home(value);
  }
  return std::nullopt;
}

std::string hub_home() {
  const std::optional<std::string> chosen = first_set({"HF_HOME"});
  return chosen ? *chosen : cache_home() + "/huggingface";
}

std::string hub_cache() {
  const std::optional<std::string> chosen = first_set({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"});
  return chosen ? *chosen : hub_home() + "/hub";
}

std::string token() {
  if (const auto given = first_set({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"})) return std::string(trimmed(*given));
  return read_note(first_set({"HF_TOKEN_PATH"}).value_or(hub_home() + "/token"));
}

bool is_plain(unsigned char letter) {
  return (letter < 0x80 && std::isalnum(letter) != 0) || letter == '-' || letter == '_' || letter == '.';
}

/// Whether it is fit to be one part of a model's name, or the name of a blob.
bool is_word(std::string_view text) {
  return !text.empty() && text.size() <= 128 && text[0] != '.' && std::ranges::all_of(text, is_plain);
}

std::string escaped(std::string_view text, bool keep_slashes) {
  std::string result;
  for (const unsigned char letter : text) {
    const bool kept = is_plain(letter) || (keep_slashes && letter == '/');
    result += kept ? std::string(1, static_cast<char>(letter)) : fmt::format("%{:02X}", letter);
  }
  return result;
}

/// What the hub says about a file before it is downloaded.
struct Entry {
  std::string etag;
  std::optional<int64_t> size;
  std::string sha256;
};

bool is_recent(const std::string& note) {
  constexpr time_t kHour = 3600;
  struct stat status{};
  return stat(note.c_str(), &status) == 0 && status.st_mtime > time(nullptr) - kHour;
}

class Repository {
 public:
  /// Nothing if `model` cannot be a name on the hub.
  static std::optional<Repository> named(const std::string& model) {
    const size_t at = model.find('@');
    const std::string name = model.substr(0, at), revision = at == std::string::npos ? "main" : model.substr(at + 1);
    const size_t slash = name.find('/');
    if (!is_word(name.substr(0, slash)) || !is_word(name.substr(slash + 1)) || !stays_inside(revision)) return {};
    return Repository(name, revision);
  }

  bool is_cached() const { return !commit_.empty() && is_folder(folder_ + "/snapshots/" + commit_); }

  std::optional<std::string> find(const std::string& file) {
    if (!commit_.empty() && is_file(in("snapshots", file))) return in("snapshots", file);
    if (!commit_.empty() && (is_file(in(".no_exist", file)) || is_recent(in(".not_found", file)))) return std::nullopt;
    if (is_switched_on("HF_HUB_OFFLINE")) {
      // Whoever filled the cache need not have asked for the files that the model lacks.
      if (is_cached()) return std::nullopt;
      throw FileError(fmt::format("{}: it is not in the cache, {}, and HF_HUB_OFFLINE is set", name_, cache_), ENOENT);
    }
    std::optional<Entry> entry;
    try {
      entry = look_up(file);
    } catch (const FileError&) {
      if (!is_file(in(".not_found", file))) throw;  // the last answer stands
    }
    if (!entry) return std::nullopt;
    store(file, *entry);
    return in("snapshots", file);
  }

 private:
  Repository(std::string name, std::string revision)
      : name_(std::move(name)), revision_(std::move(revision)), cache_(hub_cache()), key_("models--" + name_) {
    if (const size_t slash = key_.find('/'); slash != std::string::npos) key_.replace(slash, 1, "--");
    folder_ = cache_ + "/" + key_;
    commit_ = is_hash(revision_, kCommitDigits) ? revision_ : read_note(folder_ + "/refs/" + revision_);
    if (!is_hash(commit_, kCommitDigits)) commit_.clear();
  }

  std::string in(std::string_view part, const std::string& file) const {
    return fmt::format("{}/{}/{}/{}", folder_, part, commit_, file);
  }

  /// Once a commit is known every file comes from it, so that a model is never a mixture of two.
  Request request_for(const std::string& file) const {
    std::string endpoint = first_set({"HF_ENDPOINT"}).value_or("https://huggingface.co");
    while (endpoint.ends_with('/')) endpoint.pop_back();
    const std::string revision = commit_.empty() ? escaped(revision_, false) : commit_;
    Request request{fmt::format("{}/{}/resolve/{}/{}", endpoint, name_, revision, escaped(file, true))};
    // A compressed response would not tell the file's size.
    request.headers["accept-encoding"] = "identity";
    if (const std::string secret = token(); !secret.empty()) request.headers["authorization"] = "Bearer " + secret;
    if (const auto seconds = whole_number(environment_variable("HF_HUB_DOWNLOAD_TIMEOUT")))
      request.stall_seconds = std::min<int64_t>(*seconds, 86400);
    return request;
  }

  Response ask_about(const Request& request) const {
    // The hub describes a large file as it redirects to the store that holds it.
    const auto describes = [](const Response& response) { return response.headers.contains("x-linked-size"); };
    Response response;
    try {
      retry([&] { response = follow(request, nullptr, describes); });
    } catch (const TransientError& error) {
      const char* advice = is_cached() ? "HF_HUB_OFFLINE=1 makes do with the files in the cache"
                                       : "a folder that holds the model's files can be given in place of its name";
      throw FileError(fmt::format("{}; {}", error.what(), advice), error.code());
    }
    return response;
  }

  std::optional<Entry> look_up(const std::string& file) {
    const Request request = request_for(file);
    const Response response = ask_about(request);
    const std::string fault = response.header("x-error-code"), commit = response.header("x-repo-commit");
    if (fault == "RevisionNotFound" && !commit_.empty() && commit_ != revision_) {
      // The branch's history has been rewritten since it was cached.
      commit_.clear();
      return look_up(file);
    }
    const bool is_absent = response.status == 404 && (fault.empty() || fault == "EntryNotFound");
    if (!is_absent && !response.succeeded() && response.location.empty()) refuse(request, response);
    if (commit_.empty() && is_hash(commit, kCommitDigits)) {
      commit_ = commit;
      write_note(folder_ + "/refs/" + revision_, commit_);
    }
    if (is_absent && !commit_.empty()) write_note(in(fault.empty() ? ".not_found" : ".no_exist", file), "");
    if (is_absent) return std::nullopt;

    const bool is_linked = response.headers.contains("x-linked-etag");
    std::string etag = response.header(is_linked ? "x-linked-etag" : "etag");
    if (etag.starts_with("W/")) etag.erase(0, 2);
    std::erase(etag, '"');
    if (commit_.empty() || !is_word(etag)) {
      throw FileError(printable_url(request.url) + ": the answer names no commit or no ETag, so it is not from a " +
                          "Hugging Face hub; check HF_ENDPOINT and any proxy",
                      EIO);
    }
    std::optional<int64_t> size = whole_number(response.header("x-linked-size"));
    if (!size && response.succeeded()) size = whole_number(response.header("content-length"));
    return Entry{etag, size, is_linked && is_hash(etag, 64) ? etag : ""};
  }

  [[noreturn]] void refuse(const Request& request, const Response& response) const {
    const std::string fault = response.header("x-error-code");
    const char* remedy = request.headers.contains("authorization") ? "the token in use gives no access to it"
                                                                   : "set HF_TOKEN to a token that gives access to it";
    if (fault == "RevisionNotFound")
      throw FileError(fmt::format("{}: it has no revision {}", name_, quoted(revision_)), ENOENT);
    if (fault == "GatedRepo")
      throw FileError(fmt::format("{}: it is gated: accept its terms on its page; {}", name_, remedy), EACCES);
    if (fault == "RepoNotFound" || response.status == 401 || response.status == 403) {
      throw FileError(fmt::format("{}: it is neither a folder nor a public model on the hub (HTTP {}); if it is "
                                  "private, {}",
                                  name_, response.status, remedy),
                      fault == "RepoNotFound" ? ENOENT : EACCES);
    }
    fail_status(request.url, response);
  }

  void store(const std::string& file, const Entry& entry) const {
    const std::string title = name_ + "/" + file, blob = folder_ + "/blobs/" + entry.etag, link = in("snapshots", file);
    const FileLock lock(fmt::format("{}/.locks/{}/{}.lock", cache_, key_, entry.etag), title);
    if (is_file(link)) return;
    if (!is_file(blob)) download({request_for(file), title, entry.size, entry.sha256}, blob);

    std::string target = "../../blobs/" + entry.etag;
    for (auto depth = std::ranges::count(file, '/'); depth > 0; --depth) target.insert(0, "../");
    make_parents(link);
    // A link whose blob was deleted may be in the way.
    unlink(link.c_str());
    // Where there are no links, the snapshot holds the file itself.
    if (symlink(target.c_str(), link.c_str()) != 0 && rename(blob.c_str(), link.c_str()) != 0)
      fail_file(link, "create it");
  }

  std::string name_;
  std::string revision_;
  std::string cache_;
  std::string key_;
  std::string folder_;
  /// Empty until it is known.
  std::string commit_;
};

std::optional<std::string> file_in_folder(const std::string& folder, const std::string& file) {
  const std::string path = folder + (folder.ends_with('/') ? "" : "/") + file;
  if (is_file(path)) return path;
  if (access(path.c_str(), F_OK) != 0 && errno != ENOENT && errno != ENOTDIR) fail_file(path, "open it");
  if (char letter = 0; readlink(path.c_str(), &letter, 1) > 0 && !is_folder(path))
    throw FileError(path + ": it is a link to a file that is missing", ENOENT);
  return std::nullopt;
}

/// Whether a name that the hub could have is more likely a mistyped path, which is nobody else's business.
bool looks_local(const std::string& model) {
  if (model.find('@') != std::string::npos) return false;
  for (const char* suffix : {".gguf", ".safetensors", ".bin", ".pt", ".pth", ".json", ".npz"}) {
    if (model.ends_with(suffix)) return true;
  }
  return is_folder(model.substr(0, model.find('/')));
}

}  // namespace
}  // namespace internal

std::optional<std::string> model_file(const std::string& model, const std::string& file) {
  using namespace internal;
  if (!stays_inside(file)) fail<ValueError>("{}: {} is not the name of a file inside a model", model, quoted(file));
  if (model.empty() || model.find('\0') != std::string::npos)
    fail<ValueError>("{} is neither a folder nor the name of a model", quoted(model));
  const std::string path = expand_home(model);
  if (is_folder(path)) return file_in_folder(path, file);
  if (is_file(path)) throw FileError(model + ": it is a file, and a model's folder or name is needed", ENOTDIR);

  std::optional<Repository> repository = Repository::named(model);
  if (!repository) fail_file(model, "open the model's folder", access(path.c_str(), F_OK) != 0 ? errno : ENOTDIR);
  if (!repository->is_cached() && looks_local(model)) {
    throw FileError(fmt::format("{0}: there is no such file or folder; for a model on the hub, write {0}@main", model),
                    ENOENT);
  }
  return repository->find(file);
}

}  // namespace gradine
