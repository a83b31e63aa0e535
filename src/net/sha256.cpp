#include "net/sha256.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace gradine::internal {
namespace {

constexpr size_t kBlockBytes = 64;

/// The first 32 bits of the fractions of the first primes' roots.
template <size_t kCount>
consteval std::array<uint32_t, kCount> fractions_of_roots(int degree) {
  std::array<uint32_t, kCount> fractions{};
  __uint128_t prime = 1;
  for (uint32_t& fraction : fractions) {
    for (bool composite = true; composite;) {
      ++prime;
      composite = false;
      for (unsigned factor = 2; factor * factor <= prime; ++factor) composite |= prime % factor == 0;
    }
    uint64_t root = 0;
    for (uint64_t bit = uint64_t{1} << 36; bit != 0; bit >>= 1) {
      __uint128_t power = 1;
      for (int i = 0; i < degree; ++i) power *= root | bit;
      if (power <= prime << (32 * degree)) root |= bit;
    }
    fraction = static_cast<uint32_t>(root);
  }
  return fractions;
}

constexpr auto kInitialState = fractions_of_roots<8>(2);
constexpr auto kRoundConstants = fractions_of_roots<64>(3);

}  // namespace

Sha256::Sha256() : state_(kInitialState) {}

void Sha256::compress(const char* block) {
  using std::rotr;
  uint32_t words[64];
  std::memcpy(words, block, kBlockBytes);
  for (int i = 0; i < 16; ++i) words[i] = __builtin_bswap32(words[i]);
  for (int i = 16; i < 64; ++i) {
    const uint32_t far = words[i - 15], near = words[i - 2];
    words[i] = words[i - 16] + (rotr(far, 7) ^ rotr(far, 18) ^ (far >> 3)) + words[i - 7] +
               (rotr(near, 17) ^ rotr(near, 19) ^ (near >> 10));
  }
  auto [a, b, c, d, e, f, g, h] = state_;
#pragma GCC unroll 8
  for (int i = 0; i < 64; ++i) {
    const uint32_t choice = (e & f) ^ (~e & g), majority = (a & b) ^ (a & c) ^ (b & c);
    const uint32_t mixed = h + (rotr(e, 6) ^ rotr(e, 11) ^ rotr(e, 25)) + choice + kRoundConstants[i] + words[i];
    h = g, g = f, f = e, e = d + mixed;
    d = c, c = b, b = a, a = mixed + (rotr(a, 2) ^ rotr(a, 13) ^ rotr(a, 22)) + majority;
  }
  const uint32_t results[] = {a, b, c, d, e, f, g, h};
  for (size_t i = 0; i < state_.size(); ++i) state_[i] += results[i];
}

void Sha256::add(std::string_view bytes) {
  size_ += bytes.size();
  while (!bytes.empty()) {
    const size_t count = std::min(bytes.size(), kBlockBytes - pending_.size());
    pending_.append(bytes.substr(0, count));
    bytes.remove_prefix(count);
    if (pending_.size() < kBlockBytes) return;
    compress(pending_.data());
    pending_.clear();
  }
}

std::string Sha256::digest() const {
  std::string padding = "\x80";
  while ((size_ + padding.size() + sizeof size_) % kBlockBytes != 0) padding += '\0';
  for (int shift = 56; shift >= 0; shift -= 8) padding += static_cast<char>(size_ * 8 >> shift);
  Sha256 padded = *this;
  padded.add(padding);
  return fmt::format("{:08x}", fmt::join(padded.state_, ""));
}

}  // namespace gradine::internal
