// Tensors in files. Loading checks every size and offset, runs no code from the file, and names what is wrong.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "gradine/disk.h"
#include "gradine/state.h"

namespace gradine {

using Metadata = std::map<std::string, std::string>;

/// The tensors of a file, whose contents tell its format: safetensors or its `*.index.json`, GGUF, a PyTorch
/// checkpoint, `.npy` or `.npz`. They stay on the disk where the format allows. The names of nested tensors are
/// joined with dots, and a lone tensor that has no name is called "tensor".
nn::State load_tensors(const std::string& path);

/// Writes safetensors. Whenever the process is killed, the old file or the new one is whole, also if the tensors were
/// loaded from `path`. After an error the old one is still there.
///
/// With `shard_bytes`, `path` is a `*.index.json`, and the tensors go beside it in files that hold at most so many
/// bytes of them, or else just one. The checkpoint is replaced as a whole, and its old shards are removed.
void safe_save(const nn::State& tensors, const std::string& path, const Metadata& metadata = {},
               std::optional<int64_t> shard_bytes = {});
/// Of safetensors or its index. A value that is not a string is given as JSON.
Metadata safe_load_metadata(const std::string& path);

}  // namespace gradine
