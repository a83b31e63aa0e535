// GGUF, versions 2 and 3: typed metadata, then tensors, most often in quantised blocks.
#pragma once

#include <string>
#include <vector>

#include "gradine/quantized.h"
#include "io/json.h"
#include "io/source.h"

namespace gradine::internal {

struct GgufTensor {
  std::string name;
  std::vector<int64_t> sizes;  // outermost first
  std::string_view type;       // as GGUF names it, such as "F16" or "Q4_K"
  /// Plain elements in their own dtype and shape. For a quantised type, uint8 of shape (..., blocks, bytes of a block).
  Tensor stored;
  std::optional<Quantization> quantization;

  /// Throws a ValueError if it is quantised in a way that cannot be decoded.
  void check_supported() const;
  /// The elements. Quantised ones are decoded to float32 when they are used.
  Tensor values() const;
};

struct Gguf {
  Json metadata;  // an object, with keys such as "llama.block_count"
  std::vector<GgufTensor> tensors;
};

inline bool is_gguf(const Source& source) { return source.view().starts_with("GGUF"); }
Gguf read_gguf(const Source& source);
/// Only the metadata, whatever types the tensors have.
Json read_gguf_metadata(const Source& source);

}  // namespace gradine::internal
