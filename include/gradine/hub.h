// Downloads, and models on the Hugging Face hub.
//
// What is in a cache is used with no request. Threads and processes may ask for the same file at once, and a download
// that is cut off goes on from where it stopped. One that fails is a FileError.
#pragma once

#include <map>
#include <optional>
#include <string>

namespace gradine {

/// The path of one of a model's files, or nothing if the model has no such file. `model` is a folder, or a name such
/// as "openai-community/gpt2" or "openai-community/gpt2@revision", whose file is downloaded unless it is in the cache.
std::optional<std::string> model_file(const std::string& model, const std::string& file);

struct FetchOptions {
  /// Where the file goes: a name in the cache, or a path if it has a slash. By default it is made from the URL.
  std::string name;
  /// A folder in the cache.
  std::string subdir;
  bool gunzip = false;
  /// Whether a file that was fetched before will do.
  bool allow_caching = true;
  /// Authorization and Cookie are not passed on to another host by a redirect.
  std::map<std::string, std::string> headers;
  /// What the file must hash to, after `gunzip`, in hexadecimal.
  std::string sha256;
};

/// Downloads an http or https URL into $XDG_CACHE_HOME/gradine/downloads, and gives the file's path.
std::string fetch(const std::string& url, const FetchOptions& options = {});

}  // namespace gradine
