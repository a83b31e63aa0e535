// The tensor: a lazy array with autograd. Copies of a Tensor are handles to the same tensor; clone() makes another.
#pragma once

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "gradine/arguments.h"
#include "gradine/dtype.h"
#include "gradine/shape.h"

namespace gradine {
namespace internal {
class Cell;
struct Handle;
}  // namespace internal

using OptionalDType = std::optional<DType>;

/// How a tensor lies on its devices.
struct Sharding {
  std::vector<std::string> devices;
  std::optional<int> axis = {};  ///< along which it is split
  bool is_partial = false;       ///< each device has a term of a sum, which is added up when it is needed
};

class Tensor {
 public:
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) = default;
  /// `=` rebinds a handle, so `x[0] = y` would do nothing and does not compile. Use `set` or `assign`.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & = default;

  /// Copies row-major data. An empty `device` means the default one.
  static Tensor from_bytes(std::span<const std::byte> bytes, const Shape& shape, DType dtype,
                           const std::string& device = {});

  const Shape& shape() const;
  DType dtype() const;
  std::string device() const;
  /// Whether the two are handles to the same tensor.
  bool is(const Tensor& other) const { return cell_ == other.cell_; }

  // Computing and reading.

  /// Computes the value now. This changes no result.
  Tensor realize() const;
  /// Computes the value and copies it out, row-major. `bytes` must have exactly its size.
  void read(std::span<std::byte> bytes) const;
  /// The same value, computed once: it is stored, unless one kernel uses all of it element for element.
  Tensor contiguous() const;
  /// An equal tensor that shares nothing writable with this one. Gradients flow through it.
  Tensor clone() const;
  /// A copy on another device, or this tensor if it is there already.
  Tensor to(const std::string& device) const;

  // A sharded tensor is on several devices of one kind. Its device() is their names with commas between, which to()
  // and every factory also take, for a tensor that each of them has the whole of.

  /// Split along `axis`, or without one whole on each device. The first devices get one more where it is uneven.
  Tensor shard(const std::vector<std::string>& devices, std::optional<int> axis = {}) const;
  /// Moves this tensor itself, with its gradient.
  Tensor shard_(const std::vector<std::string>& devices, std::optional<int> axis = {}) const;
  /// On the devices of `other`, and split as that is.
  Tensor shard_like(const Tensor& other) const;
  Sharding sharding() const;

  // Writing. Expressions built earlier keep the old value; views and their base see the new one.

  /// `value` is broadcast to this tensor's shape and must have its dtype.
  Tensor assign(const Tensor& value) const;
  /// Makes this tensor hold `value`, of the same shape but any dtype or device. A view stops being one.
  Tensor replace(const Tensor& value) const;

  // Gradients.

  bool requires_grad() const;
  /// Sets `is_param` with it, so false freezes a weight.
  Tensor requires_grad_(bool required = true) const;
  /// Whether an optimiser that is given this tensor updates it. True unless switched off.
  bool is_param() const;
  Tensor is_param_(bool is_param = true) const;
  std::optional<Tensor> grad() const;
  void set_grad(const std::optional<Tensor>& grad) const;
  /// The same value, through which no gradient flows.
  Tensor detach() const;
  /// Adds this scalar's gradient to `grad` of each tensor that it depends on and that requires one or belongs to an
  /// optimiser. Where the graph has no such tensor, every float tensor in it that is still held gets one.
  Tensor backward(const std::optional<Tensor>& gradient = std::nullopt) const;
  /// The gradients with respect to `targets`, which can be differentiated again.
  std::vector<Tensor> gradient(const std::vector<Tensor>& targets,
                               const std::optional<Tensor>& gradient = std::nullopt) const;

  // Factories. Without a dtype they give the default float, or int32 or bool where their arguments are such.

  template <class Element>
  static Tensor from(const std::vector<Element>& values, const Shape& shape, const std::string& device = {});
  template <class Element>
  static Tensor from(const std::vector<Element>& values) {
    return from(values, {values.size()});
  }
  static Tensor full(const Shape& shape, const Operand& value, OptionalDType dtype = {},
                     const std::string& device = {});
  static Tensor zeros(const Shape& shape, OptionalDType dtype = {}, const std::string& device = {});
  static Tensor ones(const Shape& shape, OptionalDType dtype = {}, const std::string& device = {});
  static Tensor empty(const Shape& shape, OptionalDType dtype = {}, const std::string& device = {});
  /// The bounds are numbers or sizes. Without `stop` it counts from 0 up to `start`.
  static Tensor arange(const Operand& start, const std::optional<Operand>& stop = {}, Scalar step = 1,
                       OptionalDType dtype = {}, const std::string& device = {});
  static Tensor linspace(double start, double stop, int64_t steps, OptionalDType dtype = {},
                         const std::string& device = {});
  static Tensor eye(const Dim& rows, const std::optional<Dim>& columns = {}, OptionalDType dtype = {},
                    const std::string& device = {});
  Tensor full_like(const Operand& value, OptionalDType dtype = {}, const std::string& device = {}) const;
  Tensor zeros_like(OptionalDType dtype = {}, const std::string& device = {}) const;
  Tensor ones_like(OptionalDType dtype = {}, const std::string& device = {}) const;
  Tensor empty_like(OptionalDType dtype = {}, const std::string& device = {}) const;
  Tensor const_like(const Operand& value, OptionalDType dtype = {}) const { return full_like(value, dtype); }

  // Random numbers. Draws depend on the seed and on the order of the calls.

  static void manual_seed(uint64_t seed = 0);
  /// A copy of a device's generator, as four uint32: the key and the counter.
  static Tensor random_state(const std::string& device = {});
  static void set_random_state(const Tensor& state, const std::string& device = {});
  /// Uniform in [0, 1).
  static Tensor rand(const Shape& shape, OptionalDType dtype = {}, const std::string& device = {});
  static Tensor randn(const Shape& shape, OptionalDType dtype = {}, const std::string& device = {});
  static Tensor randint(const Shape& shape, int64_t low = 0, int64_t high = 10, DType dtype = DType::kInt32,
                        const std::string& device = {});
  static Tensor randperm(int64_t count, DType dtype = DType::kInt32, const std::string& device = {});
  static Tensor normal(const Shape& shape, double mean = 0, double std = 1, OptionalDType dtype = {},
                       const std::string& device = {});
  static Tensor uniform(const Shape& shape, double low = 0, double high = 1, OptionalDType dtype = {},
                        const std::string& device = {});
  static Tensor scaled_uniform(const Shape& shape, OptionalDType dtype = {}, const std::string& device = {});
  static Tensor glorot_uniform(const Shape& shape, OptionalDType dtype = {}, const std::string& device = {});
  static Tensor kaiming_uniform(const Shape& shape, double slope = 0.01, OptionalDType dtype = {},
                                const std::string& device = {});
  static Tensor kaiming_normal(const Shape& shape, double slope = 0.01, OptionalDType dtype = {},
                               const std::string& device = {});
  Tensor rand_like(OptionalDType dtype = {}, const std::string& device = {}) const;
  Tensor randn_like(OptionalDType dtype = {}, const std::string& device = {}) const;
  /// Draws positions along the last axis, in proportion to this tensor's weights.
  Tensor multinomial(int64_t num_samples = 1, bool replacement = false) const;
  /// Does nothing unless training.
  Tensor dropout(double p = 0.5) const;

  // Sizes, values and dtypes.

  int ndim() const { return static_cast<int>(shape().size()); }
  Dim size(int axis) const;
  Dim numel() const { return gradine::numel(shape()); }
  int element_size() const { return itemsize(dtype()); }
  Dim nbytes() const { return numel() * element_size(); }
  bool is_floating_point() const { return is_float(dtype()); }
  /// The value of a tensor that has one element.
  Scalar item() const;
  template <class Element>
  Element item() const {
    return item().as<Element>();
  }
  /// The elements in row-major order, cast to `Element`.
  template <class Element>
  std::vector<Element> to_vector() const;
  /// This tensor itself if it has that dtype.
  Tensor cast(DType dtype) const;
  /// The same bytes as another dtype. Between dtypes of different sizes the last axis changes.
  Tensor bitcast(DType dtype) const;
  /// An equal tensor, whose gradient is stored in memory instead of being fused into its consumers.
  Tensor contiguous_backward() const;
  /// Ends an in-place op: `x += y` is `x.update(x + y)`. Unlike `assign` it keeps the value's history for gradients,
  /// and casts it, though not to a lower kind of dtype.
  Tensor update(const Tensor& value) const;

  // Arithmetic, with broadcasting. `reverse` swaps the operands.

  Tensor add(const Operand& other, bool reverse = false) const;
  Tensor sub(const Operand& other, bool reverse = false) const;
  Tensor mul(const Operand& other, bool reverse = false) const;
  /// Gives floats unless it rounds. An integer divided by zero is 0.
  Tensor div(const Operand& other, bool reverse = false, Rounding rounding = Rounding::kNone) const;
  Tensor floor_div(const Operand& other) const { return div(other, false, Rounding::kFloor); }
  /// The remainder, with the divisor's sign.
  Tensor mod(const Operand& other, bool reverse = false) const;
  /// The remainder, with the dividend's sign.
  Tensor fmod(const Operand& other) const;
  Tensor pow(const Operand& other, bool reverse = false) const;
  Tensor bitwise_and(const Operand& other, bool reverse = false) const;
  Tensor bitwise_or(const Operand& other, bool reverse = false) const;
  Tensor bitwise_xor(const Operand& other, bool reverse = false) const;
  Tensor lshift(const Operand& other, bool reverse = false) const;
  Tensor rshift(const Operand& other, bool reverse = false) const;
  Tensor maximum(const Operand& other) const;
  Tensor minimum(const Operand& other) const;
  Tensor copysign(const Operand& other) const;
  Tensor logaddexp(const Operand& other) const;
  Tensor atan2(const Operand& other) const;
  Tensor eq(const Operand& other) const;
  Tensor ne(const Operand& other) const;
  Tensor lt(const Operand& other) const;
  Tensor le(const Operand& other) const;
  Tensor gt(const Operand& other) const;
  Tensor ge(const Operand& other) const;
  /// With this tensor as the condition.
  Tensor where(const Operand& if_true, const Operand& if_false) const;
  Tensor masked_fill(const Tensor& mask, const Operand& value) const;
  Tensor lerp(const Tensor& end, const Operand& weight) const;
  Tensor clamp(const std::optional<Operand>& low, const std::optional<Operand>& high = {}) const;
  Tensor clip(const std::optional<Operand>& low, const std::optional<Operand>& high = {}) const {
    return clamp(low, high);
  }
  Tensor isclose(const Tensor& other, double rtol = 1e-5, double atol = 1e-8, bool equal_nan = false) const;
  /// A bool of shape ().
  Tensor allclose(const Tensor& other, double rtol = 1e-5, double atol = 1e-8, bool equal_nan = false) const;

  // Functions of each element.

  Tensor neg() const;
  Tensor logical_not() const;
  Tensor bitwise_not() const;
  Tensor abs() const;
  Tensor sign() const;
  Tensor square() const;
  Tensor reciprocal() const;
  Tensor sqrt() const;
  Tensor rsqrt() const;
  Tensor floor() const;
  Tensor ceil() const;
  Tensor trunc() const;
  Tensor round() const;
  Tensor exp() const;
  Tensor exp2() const;
  Tensor expm1() const;
  Tensor log() const;
  Tensor log2() const;
  Tensor log10() const;
  Tensor log1p() const;
  Tensor sin() const;
  Tensor cos() const;
  Tensor tan() const;
  Tensor asin() const;
  Tensor acos() const;
  Tensor atan() const;
  Tensor sinh() const;
  Tensor cosh() const;
  Tensor tanh() const;
  Tensor asinh() const;
  Tensor acosh() const;
  Tensor atanh() const;
  Tensor erf() const;
  Tensor isnan() const;
  Tensor isfinite() const;
  Tensor isinf(bool detect_positive = true, bool detect_negative = true) const;

  // Activations.

  Tensor relu() const;
  Tensor relu6() const;
  Tensor sigmoid() const;
  Tensor logsigmoid() const;
  Tensor silu() const;
  Tensor swish() const { return silu(); }
  Tensor mish() const;
  Tensor hardswish() const;
  Tensor softsign() const;
  Tensor quick_gelu() const;
  Tensor gelu(Gelu approximate = Gelu::kTanh) const;
  Tensor leaky_relu(double neg_slope = 0.01) const;
  Tensor elu(double alpha = 1) const;
  Tensor celu(double alpha = 1) const;
  Tensor selu(double alpha = 1.67326, double gamma = 1.0507) const;
  Tensor softplus(double beta = 1) const;
  Tensor hardsigmoid(double alpha = 1.0 / 6, double beta = 0.5) const;
  Tensor hardtanh(Scalar low = -1, Scalar high = 1) const;
  Tensor softmax(const Axes& axes = -1, OptionalDType dtype = {}) const;
  Tensor softmin(const Axes& axes = -1, OptionalDType dtype = {}) const;
  Tensor log_softmax(const Axes& axes = -1, OptionalDType dtype = {}) const;

  // Views. Those made by `expand`, `pad` and `unfold` cannot be written through.

  /// One size may be -1.
  Tensor reshape(const Shape& shape) const;
  Tensor view(const Shape& shape) const { return reshape(shape); }
  /// A size of -1 stays as it is.
  Tensor expand(const Shape& shape) const;
  Tensor permute(const std::vector<int>& order) const;
  Tensor transpose(int first = 1, int second = 0) const;
  Tensor T() const { return transpose(); }
  Tensor flip(const Axes& axes) const;
  Tensor flatten(int start = 0, int end = -1) const;
  Tensor unflatten(int axis, const Shape& sizes) const;
  Tensor squeeze(const Axes& axes = {}) const;
  Tensor unsqueeze(int axis) const;
  Tensor shrink(const DimPairs& bounds) const;
  Tensor shrink_to(const Shape& shape) const;
  /// Negative padding crops.
  Tensor pad(const DimPairs& padding, PadMode mode = PadMode::kConstant, Scalar value = 0) const;
  /// Pads the last axes, last first: (left, right, top, bottom, ...).
  Tensor pad_last(const Shape& padding, PadMode mode = PadMode::kConstant, Scalar value = 0) const;
  Tensor pad_to(const Shape& shape, Scalar value = 0) const;
  /// Windows along `axis`, whose elements form a new last axis.
  Tensor unfold(int axis, int64_t size, int64_t step) const;
  /// A single size splits into parts of that size and a smaller last one.
  std::vector<Tensor> split(const Ints& sizes, int axis = 0) const;
  std::vector<Tensor> chunk(int64_t chunks, int axis = 0) const;
  /// In einops notation: `x.rearrange("b (h d) -> h b d", {{"h", 8}})`.
  Tensor rearrange(std::string_view formula, const std::map<std::string, Dim>& sizes = {}) const;

  // Joining and repeating.

  static Tensor cat(const std::vector<Tensor>& tensors, int axis = 0);
  static Tensor stack(const std::vector<Tensor>& tensors, int axis = 0);
  static std::vector<Tensor> meshgrid(const std::vector<Tensor>& tensors, Indexing indexing = Indexing::kIJ);
  Tensor repeat(const Shape& repeats) const;
  Tensor repeat_interleave(const Dim& repeats, std::optional<int> axis = {}) const;
  Tensor roll(const Ints& shifts, const Axes& axes = {}) const;
  Tensor tril(const Dim& diagonal = 0) const;
  Tensor triu(const Dim& diagonal = 0) const;
  Tensor diag() const;
  Tensor diagonal(int64_t offset = 0, int first = 0, int second = 1) const;

  // Indexing, as in NumPy: `x[{0, Slice{1, 5, 2}, kNewAxis, ids}]`. Without tensors in the index the result is a view.
  // As in PyTorch, plain positions are applied before tensors, so they do not affect where the tensors' axes go.

  Tensor operator[](const Index& index) const { return (*this)[{index}]; }
  Tensor operator[](std::initializer_list<Index> indices) const { return (*this)[std::vector<Index>(indices)]; }
  Tensor operator[](const std::vector<Index>& indices) const;
  /// Python's `x[indices] = value`.
  Tensor set(const std::vector<Index>& indices, const Operand& value) const;
  Tensor gather(int axis, const Tensor& index) const;
  Tensor scatter(int axis, const Tensor& index, const Operand& source, std::optional<Combine> combine = {}) const;
  Tensor scatter_reduce(int axis, const Tensor& index, const Tensor& source, Combine combine,
                        bool include_self = true) const;
  /// With a `size` the result is cut or filled to it. Without one, the mask is computed now.
  Tensor masked_select(const Tensor& mask, std::optional<int64_t> size = {}, Scalar fill_value = 0) const;
  Tensor nonzero(std::optional<int64_t> size = {}, Scalar fill_value = 0) const;
  Tensor one_hot(int64_t num_classes) const;

  // Reductions and scans. A `dtype` is what they accumulate in and return. Positions are int32.

  Tensor sum(const Axes& axes = {}, bool keepdim = false, OptionalDType dtype = {}) const;
  Tensor prod(const Axes& axes = {}, bool keepdim = false, OptionalDType dtype = {}) const;
  Tensor mean(const Axes& axes = {}, bool keepdim = false) const;
  Tensor max(const Axes& axes = {}, bool keepdim = false) const;
  Tensor min(const Axes& axes = {}, bool keepdim = false) const;
  Tensor any(const Axes& axes = {}, bool keepdim = false) const;
  Tensor all(const Axes& axes = {}, bool keepdim = false) const;
  Tensor logsumexp(const Axes& axes = {}, bool keepdim = false) const;
  Tensor var(const Axes& axes = {}, bool keepdim = false, double correction = 1) const;
  Tensor std(const Axes& axes = {}, bool keepdim = false, double correction = 1) const;
  std::pair<Tensor, Tensor> var_mean(const Axes& axes = {}, bool keepdim = false, double correction = 1) const;
  std::pair<Tensor, Tensor> std_mean(const Axes& axes = {}, bool keepdim = false, double correction = 1) const;
  /// The vector p-norm. `p` may be 0, negative or infinite.
  Tensor norm(double p = 2, const Axes& axes = {}, bool keepdim = false) const;
  Tensor argmax(std::optional<int> axis = {}, bool keepdim = false) const;
  Tensor argmin(std::optional<int> axis = {}, bool keepdim = false) const;
  Tensor cumsum(int axis = 0) const;
  Tensor cumprod(int axis) const;
  Tensor logcumsumexp(int axis = 0) const;
  /// The values and their positions.
  std::pair<Tensor, Tensor> cummax(int axis = 0) const;
  std::pair<Tensor, Tensor> cummin(int axis = 0) const;

  // Sorting. It is stable, and NaN is the largest value. A pair is the values and their positions.

  std::pair<Tensor, Tensor> sort(int axis = -1, bool descending = false) const;
  Tensor argsort(int axis = -1, bool descending = false) const;
  std::pair<Tensor, Tensor> topk(int64_t k, int axis = -1, bool largest = true) const;
  /// The lower of the two middle values where the count is even, and NaN where there is one.
  Tensor median() const;
  std::pair<Tensor, Tensor> median(int axis, bool keepdim = false) const;
  /// Where `values` would go in this tensor's sorted last axis: before equal elements, or with `right` after them.
  Tensor searchsorted(const Operand& values, bool right = false) const;

  // Linear algebra.

  Tensor matmul(const Tensor& other, OptionalDType dtype = {}) const;
  Tensor dot(const Tensor& other, OptionalDType dtype = {}) const { return matmul(other, dtype); }
  /// `weight` is (inputs, outputs), or a vector that scales each element.
  Tensor linear(const Tensor& weight, const std::optional<Tensor>& bias = {}, OptionalDType dtype = {}) const;
  static Tensor einsum(std::string_view formula, const std::vector<Tensor>& operands, OptionalDType dtype = {});
  /// Q, which is square, and R.
  std::pair<Tensor, Tensor> qr() const;
  /// U, the singular values in descending order, and V transposed.
  std::tuple<Tensor, Tensor, Tensor> svd(bool full_matrices = true) const;
  /// Moves the singular values towards 1 by iterating the odd polynomial that has these coefficients.
  Tensor newton_schulz(int steps, const std::vector<double>& coefficients, double eps = 1e-7) const;

  // Networks. Convolutions and pools take any number of spatial axes; a single kernel size means two.

  Tensor conv2d(const Tensor& weight, const std::optional<Tensor>& bias = {}, const ConvOptions& options = {}) const;
  Tensor conv_transpose2d(const Tensor& weight, const std::optional<Tensor>& bias = {},
                          const ConvOptions& options = {}) const;
  Tensor avg_pool2d(const Ints& kernel_size = 2, const PoolOptions& options = {}) const;
  Tensor max_pool2d(const Ints& kernel_size = 2, const PoolOptions& options = {}) const;
  /// Also gives each maximum's position in the flattened spatial axes.
  std::pair<Tensor, Tensor> max_pool2d_with_indices(const Ints& kernel_size = 2, const PoolOptions& options = {}) const;
  Tensor max_unpool2d(const Tensor& indices, const Ints& kernel_size = 2, const PoolOptions& options = {},
                      const std::optional<Shape>& output_size = {}) const;
  /// Resizes the last axes.
  Tensor interpolate(const Shape& size, Interpolation mode = Interpolation::kLinear, bool align_corners = false) const;
  Tensor layernorm(const Axes& axes = -1, double eps = 1e-5) const;
  /// The other tensors have the sizes of `axes`.
  Tensor batchnorm(const std::optional<Tensor>& weight, const std::optional<Tensor>& bias, const Tensor& mean,
                   const Tensor& invstd, const Axes& axes = 1) const;
  Tensor normalize(double p = 2, int axis = 1, double eps = 1e-12) const;
  /// A bool mask says which keys take part; any other is added to the scores.
  Tensor scaled_dot_product_attention(const Tensor& key, const Tensor& value, const std::optional<Tensor>& mask = {},
                                      const AttentionOptions& options = {}) const;
  Tensor sequential(const std::vector<std::function<Tensor(const Tensor&)>>& layers) const;

  // Losses.

  /// Classes lie along axis 1. `target` holds class indices, or probabilities in this tensor's shape.
  /// The index to ignore is -100 unless another is given, here and in `nll_loss`.
  Tensor cross_entropy(const Tensor& target, const LossOptions& options = {}) const;
  /// Classes lie along the last axis. The index to ignore is -1 unless another is given.
  Tensor sparse_categorical_crossentropy(const Tensor& target, const LossOptions& options = {}) const;
  Tensor nll_loss(const Tensor& target, const std::optional<Tensor>& weight = {},
                  const LossOptions& options = {}) const;
  Tensor binary_crossentropy(const Tensor& target, Reduction reduction = Reduction::kMean) const;
  Tensor binary_crossentropy_logits(const Tensor& target, Reduction reduction = Reduction::kMean,
                                    const std::optional<Tensor>& pos_weight = {}) const;

  /// The hash of the bytes along the last axis.
  Tensor keccak(Hash hash = Hash::kSha3_256) const;
  /// The same for any sponge: it absorbs `rate` bytes at a time, pads after `suffix`, and gives (200 - rate) / 2 bytes.
  Tensor keccak(int rate, uint8_t suffix) const;

 private:
  friend struct internal::Handle;
  explicit Tensor(std::shared_ptr<internal::Cell> cell) : cell_(std::move(cell)) {}

  std::shared_ptr<internal::Cell> cell_;
};

/// Computes several tensors together, so that they share work.
void realize(const std::vector<Tensor>& tensors);

template <class Element>
Tensor Tensor::from(const std::vector<Element>& values, const Shape& shape, const std::string& device) {
  if constexpr (std::is_same_v<Element, bool>) {
    const std::vector<uint8_t> unpacked(values.begin(), values.end());
    return from_bytes(std::as_bytes(std::span(unpacked)), shape, DType::kBool, device);
  } else {
    return from_bytes(std::as_bytes(std::span(values)), shape, dtype_of<Element>(), device);
  }
}

template <class Element>
std::vector<Element> Tensor::to_vector() const {
  if constexpr (std::is_same_v<Element, bool>) {
    const std::vector<uint8_t> unpacked = cast(DType::kBool).to_vector<uint8_t>();
    return std::vector<bool>(unpacked.begin(), unpacked.end());
  } else {
    std::vector<Element> values(static_cast<size_t>(numel().current()));
    realize().cast(dtype_of<Element>()).read(std::as_writable_bytes(std::span(values)));
    return values;
  }
}

// Operators work on elements, comparisons too. `/` gives floats, and `%` has the divisor's sign.

inline Tensor operator-(const Tensor& x) { return x.neg(); }
inline Tensor operator~(const Tensor& x) { return x.bitwise_not(); }
inline Tensor operator!(const Tensor& x) { return x.logical_not(); }

#define GRADINE_ARITHMETIC(symbol, method)                                                              \
  inline Tensor operator symbol(const Tensor& a, const Operand& b) { return a.method(b); }              \
  inline Tensor operator symbol##=(const Tensor& a, const Operand& b) { return a.update(a.method(b)); } \
  Tensor operator symbol(const Number auto& a, const Tensor& b) { return b.method(a, true); }
#define GRADINE_COMPARISON(symbol, method, mirrored)                                      \
  inline Tensor operator symbol(const Tensor& a, const Tensor& b) { return a.method(b); } \
  Tensor operator symbol(const Tensor& a, const Number auto& b) { return a.method(b); }   \
  Tensor operator symbol(const Number auto& a, const Tensor& b) { return b.mirrored(a); }

GRADINE_ARITHMETIC(+, add)
GRADINE_ARITHMETIC(-, sub)
GRADINE_ARITHMETIC(*, mul)
GRADINE_ARITHMETIC(/, div)
GRADINE_ARITHMETIC(%, mod)
GRADINE_ARITHMETIC(&, bitwise_and)
GRADINE_ARITHMETIC(|, bitwise_or)
GRADINE_ARITHMETIC(^, bitwise_xor)
GRADINE_ARITHMETIC(<<, lshift)
GRADINE_ARITHMETIC(>>, rshift)
GRADINE_COMPARISON(==, eq, eq)
GRADINE_COMPARISON(!=, ne, ne)
GRADINE_COMPARISON(<, lt, gt)
GRADINE_COMPARISON(<=, le, ge)
GRADINE_COMPARISON(>, gt, lt)
GRADINE_COMPARISON(>=, ge, le)

#undef GRADINE_ARITHMETIC
#undef GRADINE_COMPARISON

}  // namespace gradine
