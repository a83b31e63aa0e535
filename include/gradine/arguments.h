// The small types that tensor ops take as arguments. Each converts from what a caller would naturally write.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "gradine/dtype.h"
#include "gradine/shape.h"

namespace gradine {
namespace internal {
class Cell;
}
class Tensor;

template <class T>
concept Number = std::is_arithmetic_v<T> || std::same_as<T, Scalar> || std::same_as<T, Dim>;

/// A tensor, a number or a size. Numbers and sizes are weak: they take the dtype of the tensor beside them, unless
/// they are of a higher kind (bool, integer, float) and then give int32 or the default float.
class Operand {
 public:
  Operand(const Tensor& tensor);
  Operand(Scalar number) : number_(number) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T number) : number_(number) {}
  Operand(const Dim& size) : number_(size.current()), size_(size) {}

  bool is_tensor() const { return cell_ != nullptr; }
  bool is_symbolic() const { return size_.is_symbolic(); }
  /// Whether it is a number that is known now.
  bool is_number() const { return !is_tensor() && !is_symbolic(); }
  Tensor tensor() const;
  Scalar number() const { return number_; }
  const Dim& size() const { return size_; }

 private:
  std::shared_ptr<internal::Cell> cell_;
  Scalar number_;
  Dim size_;
};

/// One axis, several, or by default all of them. Negative axes count from the end.
class Axes {
 public:
  Axes() = default;
  Axes(int axis) : listed_(std::in_place, 1, axis) {}
  Axes(std::initializer_list<int> axes) : listed_(std::in_place, axes) {}
  Axes(std::vector<int> axes) : listed_(std::move(axes)) {}

  bool is_all() const { return !listed_; }
  const std::vector<int>& listed() const { return *listed_; }

 private:
  std::optional<std::vector<int>> listed_;
};

/// For a reduction's `keepdim`.
inline constexpr bool kKeepDim = true;

/// An integer for each axis, or a single one that stands for all of them.
class Ints {
 public:
  Ints() = default;
  template <std::integral T>
  Ints(T value) : values_{static_cast<int64_t>(value)}, single_(true) {}
  Ints(std::initializer_list<int64_t> values) : values_(values) {}
  Ints(std::vector<int64_t> values) : values_(std::move(values)) {}

  bool is_single() const { return single_; }
  const std::vector<int64_t>& values() const { return values_; }

 private:
  std::vector<int64_t> values_;
  bool single_ = false;
};

/// Python's start:stop:step. `Slice{}` is the whole axis.
struct Slice {
  std::optional<Dim> start;
  std::optional<Dim> stop;
  int64_t step = 1;
};

/// One entry of a NumPy index: a position, a slice, kNewAxis, kEllipsis, or a tensor of integers or bools.
class Index {
 public:
  enum class Kind : uint8_t { kPosition, kSlice, kNewAxis, kEllipsis, kTensor };
  struct NewAxis {};
  struct Ellipsis {};

  template <std::integral T>
  Index(T position) : kind_(Kind::kPosition), position_(position) {}
  Index(Dim position) : kind_(Kind::kPosition), position_(std::move(position)) {}
  Index(Slice slice) : kind_(Kind::kSlice), slice_(std::move(slice)) {}
  Index(NewAxis) : kind_(Kind::kNewAxis) {}
  Index(Ellipsis) : kind_(Kind::kEllipsis) {}
  Index(const Tensor& tensor);

  Kind kind() const { return kind_; }
  const Dim& position() const { return position_; }
  const Slice& slice() const { return slice_; }
  Tensor tensor() const;

 private:
  Kind kind_;
  Dim position_;
  Slice slice_;
  std::shared_ptr<internal::Cell> cell_;
};

inline constexpr Index::NewAxis kNewAxis;
inline constexpr Index::Ellipsis kEllipsis;

/// For each axis, (before, after) in `pad` and (begin, end) in `shrink`.
using DimPairs = std::vector<std::pair<Dim, Dim>>;

enum class PadMode : uint8_t { kConstant, kReflect, kReplicate, kCircular };
enum class Rounding : uint8_t { kNone, kTrunc, kFloor };
enum class Gelu : uint8_t { kTanh, kExact };
enum class Interpolation : uint8_t { kLinear, kNearest, kNearestExact };
enum class Indexing : uint8_t { kIJ, kXY };
enum class Hash : uint8_t { kSha3_224, kSha3_256, kShake128 };
/// How a loss combines its elements.
enum class Reduction : uint8_t { kMean, kSum, kNone };
/// How a scatter combines the values that meet in one place.
enum class Combine : uint8_t { kSum, kProd, kMean, kMax, kMin };

/// `padding` is one number, one for each spatial axis, or two for each, last axis first: (left, right, top, bottom).
/// It may be negative.
struct ConvOptions {
  Ints stride = 1;
  Ints padding = 0;
  Ints dilation = 1;
  int64_t groups = 1;
  Ints output_padding = 0;     ///< of a transposed convolution
  std::optional<DType> dtype;  ///< to accumulate in and return
};

/// `padding` is as in ConvOptions.
struct PoolOptions {
  Ints stride;  ///< by default the kernel's size
  Ints padding = 0;
  Ints dilation = 1;
  bool ceil_mode = false;
  bool count_include_pad = true;  ///< in an average
};

struct AttentionOptions {
  double dropout_p = 0;
  bool is_causal = false;
  bool enable_gqa = false;  ///< whether groups of query heads share a key and value head
};

struct LossOptions {
  Reduction reduction = Reduction::kMean;
  double label_smoothing = 0;
  std::optional<int64_t> ignore_index;
};

}  // namespace gradine
