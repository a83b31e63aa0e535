// BERT in files: transformers' folders, and the checkpoints of `gradine train bert`.
#pragma once

#include <optional>
#include <string>

#include "gradine/files.h"
#include "gradine/models/bert.h"
#include "support/fail.h"

namespace gradine::internal {

/// A checkpoint's name in its run's folder.
inline constexpr const char* kBertCheckpointName = "checkpoint.safetensors";

/// The text of config.json.
std::string bert_config_text(const models::BertConfig& config);

/// The metadata that make a file of BERT's tensors a checkpoint: its format, version and configuration.
Metadata bert_checkpoint_metadata(const models::BertConfig& config);
/// Refuses another kind of file, and a newer version.
Metadata read_bert_checkpoint_metadata(const std::string& path);
models::BertConfig bert_checkpoint_config(const Metadata& metadata, const std::string& path);

/// The checkpoint that `model` stands for, if it is a file or the folder of a run that has not ended.
std::optional<std::string> find_bert_checkpoint(const std::string& model);

models::Bert load_bert(const std::string& model);

}  // namespace gradine::internal
