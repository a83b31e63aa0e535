#include "text/load.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "gradine/hub.h"
#include "io/gguf.h"
#include "io/source.h"
#include "text/formats.h"

namespace gradine::internal {
namespace {

/// In order of preference.
constexpr const char* kMainFiles[] = {"tokenizer.json", "tokenizer.model", "vocab.json", "vocab.txt"};

/// For formats that have no signature by which to tell them from the remains of a failed download.
void check_not_impostor(const Source& file, std::string_view expected) {
  const std::string_view bytes = file.view();
  if (bytes.empty() || bytes.starts_with("version https://git-lfs") || bytes.starts_with("<!") ||
      bytes.starts_with("<html"))
    file.refuse_as_not(expected);
}

std::optional<std::string> find_chat_template(const std::string& model, const Json& configured) {
  if (const auto path = model_file(model, "chat_template.jinja")) return std::string(Source::open(*path).view());
  if (configured.is<std::nullptr_t>()) return std::nullopt;
  if (!configured.is<Json::Array>()) return configured.as<std::string>("chat_template");
  for (const Json& choice : configured.as<Json::Array>()) {
    if (choice.get<std::string>("name") == "default") return choice.get<std::string>("template");
  }
  return std::nullopt;
}

TokenizerParts read_main_file(const std::string& model, const std::string& path, const Json& config) {
  if (path.ends_with("vocab.json")) {
    const std::optional<std::string> merges_path = model_file(model, "merges.txt");
    if (!merges_path) fail<ValueError>("{}: there is no merges.txt beside it", path);
    const Json vocabulary = Json::read(path);
    const Source merges = Source::open(*merges_path);
    check_not_impostor(merges, "a list of merges");
    return naming(path, [&] { return read_vocabulary_and_merges(vocabulary, merges.view(), config); });
  }
  if (path.ends_with(".txt") || path.ends_with(".model")) {
    const auto read = path.ends_with(".txt") ? read_word_list : read_sentencepiece;
    const Source file = Source::open(path);
    check_not_impostor(file, "a vocabulary");
    return naming(path, [&] { return read(file.view(), config); });
  }
  const Json file = Json::read(path);
  return naming(path, [&] { return read_tokenizer_json(file); });
}

/// Where early versions of transformers kept the tokens that are in neither the vocabulary nor the configuration.
void read_added_tokens_file(const std::string& model, TokenizerParts& parts) {
  const std::optional<std::string> path = model_file(model, "added_tokens.json");
  if (!path) return;
  const Json file = Json::read(*path);
  naming(*path, [&] {
    for (const auto& [token, id] : file.as<Json::Object>("it")) {
      if (!parts.added.id(token)) parts.add_token(token, id.as<int64_t>("a token's id"), {.special = false});
    }
  });
}

TokenizerParts read_with_companions(const std::string& model, const std::string& path) {
  const std::optional<std::string> config_path = model_file(model, "tokenizer_config.json");
  const Json config = config_path ? Json::read(*config_path) : Json();
  TokenizerParts parts = read_main_file(model, path, config);
  if (path.ends_with("vocab.json") || !path.ends_with(".json")) read_added_tokens_file(model, parts);
  naming(config_path.value_or(path), [&] { assign_roles(config, parts); });
  const Json* configured = config.find("chat_template");
  parts.chat_template = [model, configured = configured != nullptr ? *configured : Json()] {
    return find_chat_template(model, configured);
  };
  return parts;
}

TokenizerParts read_file(const std::string& path) {
  const Source file = Source::open(path);
  if (is_gguf(file)) {
    const Json metadata = read_gguf_metadata(file);
    return naming(path, [&] { return read_gguf_tokenizer(metadata); });
  }
  if (!path.ends_with(".json") && !path.ends_with(".txt") && !path.ends_with(".model"))
    file.refuse_as_not("a GGUF file, or a tokeniser whose name ends in .json, .txt or .model");
  const size_t slash = path.rfind('/');
  return read_with_companions(slash == std::string::npos ? "./" : path.substr(0, slash + 1), path);
}

}  // namespace

TokenizerParts load_tokenizer(const std::string& model) {
  struct stat status{};
  const bool exists = stat(model.c_str(), &status) == 0;
  const auto is_file_name = [&](const char* ending) { return model.ends_with(ending); };
  if (exists ? !S_ISDIR(status.st_mode) : is_file_name(".gguf") || std::ranges::any_of(kMainFiles, is_file_name))
    return read_file(model);
  for (const char* name : kMainFiles) {
    if (const std::optional<std::string> path = model_file(model, name)) return read_with_companions(model, *path);
  }
  throw FileError(fmt::format("{}: it has no tokeniser: none of {} is there", model, fmt::join(kMainFiles, ", ")),
                  ENOENT);
}

}  // namespace gradine::internal
