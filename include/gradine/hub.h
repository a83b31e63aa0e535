// Downloads, and models on the Hugging Face hub.
#pragma once

#include <optional>
#include <string>

namespace gradine {

/// The path of one of a model's files, or nothing if the model has no such file. `model` is a folder, or a name such
/// as "openai-community/gpt2", whose file is downloaded unless it is in the cache.
std::optional<std::string> model_file(const std::string& model, const std::string& file);

}  // namespace gradine
