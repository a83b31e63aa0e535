#include "gradine/files.h"

#include "io/safetensors.h"
#include "io/shards.h"

namespace gradine {

using namespace internal;

nn::State load_tensors(const std::string& path) { return read_contents(Source::open(path)).load(); }

void safe_save(const nn::State& tensors, const std::string& path, const Metadata& metadata,
               std::optional<int64_t> shard_bytes) {
  check_names_to_save(tensors);
  if (shard_bytes) return write_shards(tensors, path, metadata, *shard_bytes);
  AtomicFile file(path);
  write_safetensors(tensors, metadata, file);
  file.commit();
}

Metadata safe_load_metadata(const std::string& path) {
  Metadata metadata;
  for (const auto& [key, value] : read_safetensors_or_shards(Source::open(path)).metadata)
    metadata[key] = value.is<std::string>() ? value.as<std::string>() : value.dump();
  return metadata;
}

}  // namespace gradine
