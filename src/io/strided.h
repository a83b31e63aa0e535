// Elements that a file lays out as NumPy and PyTorch do, with a stride for each axis.
#pragma once

#include <string_view>
#include <vector>

#include "io/source.h"

namespace gradine::internal {

struct Strided {
  DType dtype;
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;  // in elements, as is the offset
  int64_t offset = 0;
  bool is_big_endian = false;

  auto operator<=>(const Strided&) const = default;

  /// Refuses it unless every element lies in the first `bytes` of its storage. `file` is only for the message.
  void check(int64_t bytes, const Source& file, std::string_view what) const;
  /// What is row-major and little-endian stays in its file. The rest is put in order here, since a kernel for each
  /// shape would take longer to compile than this takes to copy. An axis of stride 0 becomes an `expand`.
  Tensor load(const Source& storage, std::string_view what) const;
  /// How many bytes `load` copies at most.
  int64_t distinct_bytes() const;
};

}  // namespace gradine::internal
