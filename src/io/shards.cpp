#include "io/shards.h"

#include <unistd.h>

#include <algorithm>
#include <deque>
#include <map>
#include <set>

#include "io/display.h"
#include "io/safetensors.h"

namespace gradine::internal {
namespace {

constexpr char kTotalSize[] = "total_size";

struct Index {
  Json::Object metadata;
  std::vector<std::pair<std::string, std::string>> places;  // a tensor and its shard
};

/// Each file has just one such name, and none of them needs escaping in a message.
bool is_plain_relative_path(const std::string& name) {
  const std::string enclosed = "/" + name + "/";
  const auto has = [&](const char* part) { return enclosed.find(part) != std::string::npos; };
  return !has("//") && !has("/./") && !has("/../") && printable(name) == name;
}

Index read_index(const Source& source) {
  if (source.size() > kMostHeaderBytes)
    source.refuse("it has {} bytes, and the limit for an index is {}", source.size(), kMostHeaderBytes);
  const Json json = Json::parse(source.view(), source.name());
  if (json.find("weight_map") == nullptr) source.refuse("it is JSON, but not an index of shards: it has no weight_map");
  Index index;
  try {
    index.metadata = json.get<Json::Object>("metadata", {});
    for (const auto& [tensor, value] : json.get<Json::Object>("weight_map")) {
      const std::string& shard = value.as<std::string>("a shard's name");
      if (!is_plain_relative_path(shard))
        fail<ValueError>("the shard {} is not a plain name inside the index's folder", internal::quoted(shard));
      index.places.emplace_back(tensor, shard);
    }
  } catch (const ValueError& error) {
    source.refuse("{}", error.what());
  }
  std::erase_if(index.metadata, [](const auto& item) { return item.first == kTotalSize; });
  return index;
}

std::set<std::string> shards_in_use(const std::string& path) {
  std::set<std::string> shards;
  try {
    for (const auto& place : read_index(Source::open(path)).places) shards.insert(place.second);
  } catch (const FileError& error) {
    if (error.code() != ENOENT) throw;
  } catch (const ValueError&) {
    return {};  // what is no index has no shards to protect
  }
  return shards;
}

/// In order. A tensor that is over the limit has a shard to itself.
std::vector<nn::State> split(const nn::State& tensors, int64_t shard_bytes) {
  std::vector<nn::State> shards;
  int64_t room = 0;
  for (const auto& named : tensors) {
    const int64_t bytes = named.second.nbytes().current();
    if (shards.empty() || bytes > room) {
      shards.emplace_back();
      room = shard_bytes;
    }
    shards.back().push_back(named);
    room -= bytes;
  }
  return shards;
}

/// "model" for "folder/model.safetensors.index.json".
std::string stem_of(const std::string& path) {
  std::string stem = path.substr(folder_of(path).size());
  for (const std::string_view ending : {".index.json", ".safetensors"}) {
    if (stem.ends_with(ending)) stem.erase(stem.size() - ending.size());
  }
  return stem;
}

std::vector<std::string> name_shards(const std::string& stem, size_t count, const std::set<std::string>& taken) {
  for (int attempt = 1;; ++attempt) {
    const std::string mark = attempt == 1 ? "" : fmt::format(".{}", attempt);
    std::vector<std::string> names;
    for (size_t number = 1; number <= count; ++number)
      names.push_back(fmt::format("{}-{:05}-of-{:05}{}.safetensors", stem, number, count, mark));
    if (std::ranges::none_of(names, [&](const std::string& name) { return taken.contains(name); })) return names;
  }
}

std::string index_text(const std::vector<nn::State>& shards, const std::vector<std::string>& names,
                       const Metadata& metadata) {
  Json::Object places;
  int64_t total = 0;
  for (size_t i = 0; i < shards.size(); ++i) {
    for (const auto& [name, tensor] : shards[i]) {
      places.emplace_back(name, names[i]);
      total += tensor.nbytes().current();
    }
  }
  Json::Object facts(metadata.begin(), metadata.end());
  facts.emplace_back(kTotalSize, total);
  return Json(Json::Object{{"metadata", facts}, {"weight_map", places}}).dump() + "\n";
}

}  // namespace

bool is_index(const Source& source) {
  const size_t first = source.view().find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  // The size of a header may look like a brace, but text has no zero byte.
  return first != std::string::npos && source.view()[first] == '{' &&
         source.view().substr(0, sizeof(int64_t)).find('\0') == std::string::npos;
}

Contents read_shards(const Source& source, Contents (*read_shard)(const Source&)) {
  const Index index = read_index(source);
  if (!source.is_in_file()) source.refuse("an index must be loaded from a file, for its shards to be found");
  Contents contents{.format = "sharded checkpoint", .metadata = index.metadata};
  std::map<std::string, std::map<std::string, StoredTensor>> shards;
  std::set<std::string_view> names;
  for (const auto& [name, file] : index.places) {
    if (!names.insert(name).second) source.refuse("it has {} twice", internal::quoted(name));
    const auto [shard, is_new] = shards.try_emplace(file);
    if (is_new) {
      for (const StoredTensor& tensor : read_shard(Source::open(folder_of(source.name()) + file)).tensors)
        shard->second.emplace(tensor.name, tensor);
    }
    const auto tensor = shard->second.find(name);
    if (tensor == shard->second.end()) source.refuse("the shard {} lacks tensor {}", file, internal::quoted(name));
    contents.tensors.push_back(std::move(tensor->second));
  }
  return contents;
}

Contents read_safetensors_or_shards(const Source& source) {
  return is_index(source) ? read_shards(source, read_safetensors) : read_safetensors(source);
}

void write_shards(const nn::State& tensors, const std::string& path, const Metadata& metadata, int64_t shard_bytes) {
  if (shard_bytes < 1) fail<ValueError>("safe_save: shard_bytes must be positive, and is {}", shard_bytes);
  const std::string folder = folder_of(path);
  const std::string stem = stem_of(path);
  if (!path.ends_with(".index.json") || printable(stem) != stem)
    fail<ValueError>("safe_save: with shard_bytes, {} must be a name such as model.safetensors.index.json", path);
  if (metadata.contains(kTotalSize)) fail<ValueError>("safe_save: an index keeps the key '{}' for itself", kTotalSize);

  AtomicFile index(path);
  const std::set<std::string> old = shards_in_use(path);
  const std::vector<nn::State> shards = split(tensors, shard_bytes);
  const std::vector<std::string> names = name_shards(stem, shards.size(), old);
  index.write(index_text(shards, names, metadata));
  index.flush();
  // No shard has a name until all are on the disk, so that a kill seldom leaves any behind.
  std::deque<AtomicFile> files;
  for (size_t i = 0; i < shards.size(); ++i) {
    write_safetensors(shards[i], metadata, files.emplace_back(folder + names[i]));
    files.back().flush();
  }
  size_t committed = 0;
  try {
    for (; committed < files.size(); ++committed) files[committed].commit();
    index.commit();
  } catch (...) {
    while (committed > 0) unlink((folder + names[--committed]).c_str());
    throw;
  }
  // An index may also point to files that are named for another checkpoint, and are not ours to remove.
  for (const std::string& name : old) {
    if (name.starts_with(stem + "-0")) unlink((folder + name).c_str());
  }
}

}  // namespace gradine::internal
