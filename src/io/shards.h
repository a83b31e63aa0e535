// A checkpoint in several files. Its index, `*.index.json`, has a "weight_map" from each tensor to the file beside it.
#pragma once

#include "gradine/files.h"
#include "io/contents.h"

namespace gradine::internal {

/// Whether it begins as a JSON object does.
bool is_index(const Source& source);
/// The tensors that the index names, in its order. A shard's name may not lead out of the folder, but a link may.
Contents read_shards(const Source& index, Contents (*read_shard)(const Source&));
Contents read_safetensors_or_shards(const Source& source);

/// The new shards take no name that the old index uses, so replacing the index replaces the whole checkpoint.
void write_shards(const nn::State& tensors, const std::string& path, const Metadata& metadata, int64_t shard_bytes);

}  // namespace gradine::internal
