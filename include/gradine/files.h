// Tensors in files. Loading checks every size and offset, runs no code from the file, and names what is wrong.
#pragma once

#include <map>
#include <string>

#include "gradine/disk.h"
#include "gradine/state.h"

namespace gradine {

using Metadata = std::map<std::string, std::string>;

/// The tensors of a file, whose contents tell its format: safetensors or its `*.index.json`, GGUF, a PyTorch
/// checkpoint, `.npy` or `.npz`. They stay on the disk where the format allows.
nn::State load_tensors(const std::string& path);

/// Writes safetensors. Whenever the process is killed, the old file or the new one is whole, also if the tensors were
/// loaded from `path`. After an error the old one is still there.
void safe_save(const nn::State& tensors, const std::string& path, const Metadata& metadata = {});
Metadata safe_load_metadata(const std::string& path);

}  // namespace gradine
