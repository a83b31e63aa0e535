// safetensors: the size of a JSON header, that header, and the tensors' elements with no gap between them.
#pragma once

#include "gradine/files.h"
#include "io/atomic_file.h"
#include "io/contents.h"

namespace gradine::internal {

/// Of a header, and of a sharded checkpoint's index. The reference library has the same limit.
inline constexpr int64_t kMostHeaderBytes = 100'000'000;

bool is_safetensors(const Source& source);
/// The header's text, which has not been parsed.
std::string_view safetensors_header(const Source& source);
Contents read_safetensors(const Source& source);

/// Refuses names that one checkpoint cannot have.
void check_names_to_save(const nn::State& tensors);
/// Computes the tensors one at a time. Each lies at a multiple of its element's size.
void write_safetensors(const nn::State& tensors, const Metadata& metadata, AtomicFile& file);

}  // namespace gradine::internal
