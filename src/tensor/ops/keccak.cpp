// The Keccak sponge of FIPS 202. A state is (batch, 25) uint64, with lane (x, y) at x + 5 * y.
#include "tensor/ops/common.h"

namespace gradine {
using namespace internal::ops;
namespace {

constexpr int kLanes = 25;
constexpr int kStateBytes = 8 * kLanes;

Tensor rotate_left(const Tensor& x, const Tensor& count) { return (x << count) | (x >> (64 - count)); }

class Permutation {
 public:
  explicit Permutation(const std::string& device) : sources_(Tensor::zeros({})), rotations_(sources_) {
    std::vector<int32_t> sources(kLanes, 0);
    std::vector<uint64_t> rotations(kLanes, 0);
    for (int t = 0, x = 1, y = 0; t < kLanes - 1; ++t) {
      const int source = x + 5 * y;
      x = std::exchange(y, (2 * x + 3 * y) % 5);
      sources[x + 5 * y] = source;
      rotations[x + 5 * y] = (t + 1) * (t + 2) / 2 % 64;
    }
    sources_ = Tensor::from(sources, {kLanes}, device);
    rotations_ = Tensor::from(rotations, {kLanes}, device);

    unsigned shift_register = 1;
    for (int round = 0; round < 24; ++round) {
      std::vector<uint64_t> lanes(kLanes, 0);
      for (int bit = 0; bit < 7; ++bit) {
        lanes[0] |= uint64_t{shift_register & 1} << ((1 << bit) - 1);
        shift_register = (shift_register << 1) ^ (shift_register & 0x80 ? 0x171 : 0);
      }
      round_constants_.push_back(Tensor::from(lanes, {kLanes}, device));
    }
  }

  Tensor operator()(Tensor state) const {
    const Tensor one = primitive::constant(1, DType::kUInt64);
    for (const Tensor& round_constant : round_constants_) {
      const Tensor grid = state.unflatten(1, {5, 5});
      const std::vector<Tensor> planes = grid.split(1, 1);
      const Tensor parity = (planes[0] ^ planes[1] ^ planes[2] ^ planes[3] ^ planes[4]).contiguous();
      const Tensor theta = (grid ^ parity.roll(1, 2) ^ rotate_left(parity.roll(-1, 2), one)).contiguous();
      const Tensor moved =
          rotate_left(take(theta.flatten(1), 1, sources_), rotations_).unflatten(1, {5, 5}).contiguous();
      state = ((moved ^ (~moved.roll(-1, 2) & moved.roll(-2, 2))).flatten(1) ^ round_constant).contiguous();
    }
    return state;
  }

 private:
  /// For each lane, the one that the pi step brings to it, and by how much the rho step rotates that.
  Tensor sources_;
  Tensor rotations_;
  std::vector<Tensor> round_constants_;
};

}  // namespace

Tensor Tensor::keccak(Hash hash) const {
  if (hash == Hash::kShake128) return keccak(168, 0x1F);
  return keccak(hash == Hash::kSha3_224 ? 144 : 136, 0x06);
}

Tensor Tensor::keccak(int rate, uint8_t suffix) const {
  check_rank("keccak", *this, 1);
  if (rate <= 0 || rate >= kStateBytes || rate % 8 != 0)
    fail<ValueError>("keccak: the rate must be a multiple of 8 below {}, not {}", kStateBytes, rate);
  const Tensor bytes = bitcast(DType::kUInt8);
  const int64_t length = bytes.size(-1).value();
  const Dim batch = count_over(shape(), axis_range(0, ndim() - 1));
  std::vector<uint8_t> ending(rate - length % rate, 0);
  ending.front() = suffix;
  ending.back() |= 0x80;
  const Tensor endings = from(ending, {ending.size()}, device()).expand({batch, ending.size()});
  const Tensor message = cat({reshaped(bytes, {batch, length}), endings}, 1)
                             .bitcast(DType::kUInt64)
                             .unflatten(1, {length / rate + 1, rate / 8})
                             .contiguous();

  const Permutation permute(device());
  Tensor state = zeros({batch, kLanes}, DType::kUInt64, device());
  for (int64_t block = 0; block <= length / rate; ++block) {
    // An index that is data, unlike a slice, lets every block run the same kernels.
    const Tensor lanes = take(message, 1, from(std::vector{block}, {}, device()));
    state = permute((state ^ lanes.pad_to(state.shape())).contiguous());
  }
  const int wanted = (kStateBytes - rate) / 2;
  Tensor digest = narrow(state.bitcast(DType::kUInt8), 1, 0, rate);
  while (digest.size(1).value() < wanted) {
    state = permute(state);
    digest = cat({digest, narrow(state.bitcast(DType::kUInt8), 1, 0, rate)}, 1);
  }
  return reshaped(narrow(digest, 1, 0, wanted), with_size(shape(), ndim() - 1, wanted)).clone();
}

}  // namespace gradine
