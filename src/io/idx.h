// IDX, the format of MNIST: two zero bytes, an element type, a rank, big-endian sizes, and the elements.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace gradine::internal {

struct IdxArray {
  std::vector<int64_t> shape;
  std::vector<uint8_t> elements;
};

inline constexpr int64_t kMaxIdxElements = int64_t{1} << 33;

/// Reads a file of unsigned bytes, gzipped or not. An error names the file and what is wrong with it. Memory grows with
/// what the file holds, never with what its header claims.
IdxArray read_idx(const std::string& path);

}  // namespace gradine::internal
