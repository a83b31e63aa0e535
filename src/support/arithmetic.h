// Integer helpers.
#pragma once

#include <cstdint>

namespace gradine::internal {

constexpr int64_t floor_divide(int64_t a, int64_t b) { return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); }
constexpr int64_t floor_modulo(int64_t a, int64_t b) { return a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0); }
constexpr int64_t ceil_divide(int64_t a, int64_t b) { return -floor_divide(-a, b); }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_divide(a, multiple) * multiple; }

constexpr uint64_t mix_hash(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9E3779B97F4A7C15ULL + 0x632BE59BD9B4E019ULL;
  return hash ^ (hash >> 29U);
}

}  // namespace gradine::internal
