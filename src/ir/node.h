// The one node type of every graph: tensors, kernels and loop nests.
//
// A node's dtype, shape, bounds, alignment, placement and hash come from its operands when it is built. The hash
// depends on structure alone, so anything ordered by it is the same on every run. Nothing here recurses over a graph.
//
// Compiler nodes are immutable and interned: equal means identical. Nodes built by the tensor API are "lazy": they are
// not interned, and realising overwrites them with their result.
#pragma once

#include <atomic>
#include <bit>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "gradine/dtype.h"
#include "gradine/shape.h"
#include "ir/op.h"
#include "ir/placement.h"

namespace gradine::internal {

/// An element of any dtype: a float as a double that is already rounded to it, an integer extended to 64 bits.
struct Value {
  int64_t bits = 0;

  static Value of(double real) { return {std::bit_cast<int64_t>(real)}; }
  double real() const { return std::bit_cast<double>(bits); }
  bool operator==(const Value&) const = default;
};

/// The closed range in which an integer or bool lies. Floats and uint64 values that may pass 2^63 have the widest one.
struct Bounds {
  int64_t min = INT64_MIN;
  int64_t max = INT64_MAX;

  bool within(int64_t low, int64_t high) const { return min >= low && max <= high; }
  bool operator==(const Bounds&) const = default;
};

Bounds bounds_of(DType dtype);

/// Axes (kPermute, kFlip), picks (kShuffle), or coefficients followed by the constant (kLinear).
using Integers = std::vector<int64_t>;

/// Of kPad and kShrink.
struct Offsets {
  Shape offsets;
  bool operator==(const Offsets&) const = default;
};

/// Of kVariable.
struct Binding {
  std::string name;
  Bounds bounds;
  int64_t value = 0;
  bool operator==(const Binding&) const = default;
};

/// Of kArgument, kRange, kLane and kAccumulator: which one it is, and the values that it takes.
struct Symbol {
  int id = 0;
  Bounds bounds = {};
  bool operator==(const Symbol&) const = default;
};

/// Scratch and registers are a thread's own. Shared memory is that of a GPU's group.
enum class Space : uint8_t { kGlobal, kScratch, kRegister, kShared };

/// Of kBuffer.
struct Storage {
  int id = 0;
  Space space = Space::kGlobal;
  /// Its contents are expected to be the same in each run of a plan, so work on it is worth keeping.
  bool steady = false;
  Placement placement = {};
  bool operator==(const Storage&) const = default;
};

/// Of kSlide and kUnslide.
struct Window {
  int axis = 0;
  int taps_axis = 0;
  int64_t stride = 1;
  int64_t dilation = 1;
  bool operator==(const Window&) const = default;
};

/// Of kReduce, kScan, kScatter and kFold.
struct Combiner {
  Op op = Op::kAdd;  // kIdentity for a scatter that overwrites
  uint64_t axes = 0;
  /// A maximum's gradient goes to its first element only; a scatter's places are known to differ.
  bool unique = false;

  bool covers(size_t axis) const { return ((axes >> axis) & 1U) != 0; }
  bool operator==(const Combiner&) const = default;
};

using Payload = std::variant<std::monostate, Value, Integers, Offsets, Binding, Symbol, Storage, Window, Combiner>;

constexpr size_t kMaxRank = 64;

class Buffer;
class Cell;
struct Lineage;

/// The user's op and line that made a tensor, while VIZ is on: see ir/origin.h.
enum class Origin : uint32_t { kUnknown };

/// What the tensor layer keeps on a lazy node.
struct LazyState {
  std::shared_ptr<Buffer> buffer;          // the value, row-major, once it is realised
  std::weak_ptr<Cell> owner;               // the tensor that this is the value of
  std::shared_ptr<const Lineage> lineage;  // the history that realising dropped
  std::atomic<bool> tracked = false;       // realising keeps the history
  bool computed_before = false;            // as part of another result
  std::atomic<Origin> origin = Origin::kUnknown;
};

/// A counted handle to a node.
class Node {
 public:
  Node() = default;
  Node(const Node& other) : data_(other.data_) { retain(); }
  Node(Node&& other) noexcept : data_(std::exchange(other.data_, nullptr)) {}
  Node& operator=(Node other) noexcept {
    std::swap(data_, other.data_);
    return *this;
  }
  ~Node() {
    if (data_ != nullptr) release(data_);
  }

  /// The result is lazy if an operand is, and interned otherwise.
  static Node make(Op op, DType dtype, Shape shape, std::span<const Node> operands = {}, Payload payload = {});
  static Node make_lazy(Op op, DType dtype, Shape shape, std::span<const Node> operands = {}, Payload payload = {});
  /// The same op over other operands. An elementwise op takes its shape from them.
  Node with(std::span<const Node> operands) const;

  explicit operator bool() const { return data_ != nullptr; }
  bool operator==(const Node& other) const { return data_ == other.data_; }

  Op op() const { return data_->op; }
  bool is(Op op) const { return data_->op == op; }
  DType dtype() const { return data_->dtype; }
  const Shape& shape() const { return data_->shape; }
  std::span<const Node> operands() const { return {data_->operands(), data_->count}; }
  const Node& operator[](size_t index) const { return data_->operands()[index]; }
  const Payload& payload() const { return data_->payload; }
  template <class T>
  const T& as() const {
    return std::get<T>(data_->payload);
  }
  Bounds bounds() const { return data_->bounds; }
  /// A number that always divides this integer; 0 if it is always 0.
  int64_t alignment() const { return data_->alignment; }
  uint64_t hash() const { return data_->hash; }
  Placement placement() const { return data_->placement.load(std::memory_order_relaxed); }
  /// One bit, by id modulo 32, for each kRange (low half) and kLane (high half) below. A clear bit rules it out.
  uint64_t counters() const { return data_->counters; }
  const void* identity() const { return data_; }

  /// Only a note, which changes no result. An interned node that several lines made has that of one of them.
  Origin origin() const { return data_->lazy.origin.load(std::memory_order_relaxed); }
  void set_origin(Origin origin) const { data_->lazy.origin.store(origin, std::memory_order_relaxed); }

  bool is_lazy() const { return data_->is_lazy; }
  LazyState& lazy() const { return data_->lazy; }
  int64_t references() const { return data_->references.load(std::memory_order_acquire); }
  /// Turns a realised lazy node into a plain kBuffer.
  void drop_history() const;
  /// Gives a lazy node the placement that its buffer has.
  void settle(Placement placement) const { data_->placement.store(placement, std::memory_order_relaxed); }

 private:
  struct Data {
    std::atomic<int64_t> references = 1;
    Op op{};
    DType dtype{};
    bool is_lazy = false;
    uint32_t count = 0;
    uint64_t hash = 0;
    uint64_t counters = 0;
    Bounds bounds;
    int64_t alignment = 1;
    std::atomic<Placement> placement = Placement();
    Data* next = nullptr;  // in the intern table, then in the list of nodes to free
    Shape shape;
    Payload payload;
    LazyState lazy;

    Node* operands() { return reinterpret_cast<Node*>(this + 1); }
  };
  class Table;

  explicit Node(Data* data) : data_(data) {}
  void retain() const {
    if (data_ != nullptr) data_->references.fetch_add(1, std::memory_order_relaxed);
  }
  static Data* allocate(Op op, DType dtype, Shape&& shape, std::span<const Node> operands, Payload&& payload);
  static void release(Data* data);

  Data* data_ = nullptr;
};

using Nodes = std::vector<Node>;

/// An interned scalar.
Node constant(Scalar value, DType dtype);
Node constant(Value value, DType dtype);
inline Node integer(int64_t value) { return constant(Value{value}, DType::kInt64); }
inline Node boolean(bool value) { return constant(Value{value ? 1 : 0}, DType::kBool); }
inline bool is_constant(const Node& node, int64_t bits) { return node.is(Op::kConst) && node.as<Value>().bits == bits; }
inline bool is_true(const Node& mask) { return is_constant(mask, 1); }
inline bool is_false(const Node& mask) { return is_constant(mask, 0); }

/// An elementwise op, not simplified, with its dtype and shape inferred.
Node elementwise(Op op, std::initializer_list<Node> operands);
/// A node with one operand, whose dtype it has.
Node derive(Op op, const Node& operand, Shape shape, Payload payload = {});
Node cast(const Node& operand, DType dtype);
Node bitcast(const Node& operand, DType dtype);

Node range(int id, int64_t extent);
Node lane(int id, int64_t extent);
Node buffer(Storage storage, DType dtype, Shape shape);
/// Reads one element, or with a `width` that many in a row. Where `mask` is false it gives `alternative` instead.
Node load(const Node& buffer, const Node& index, const Node& mask, const Node& alternative, int64_t width = 0);
Node load(const Node& buffer, const Node& index);
Node store(const Node& buffer, const Node& index, const Node& value, const Node& mask = boolean(true));
/// Which operand of a load or a store is its mask.
inline int mask_position(const Node& access) { return access.is(Op::kLoad) ? 2 : 3; }
inline const Node& mask_of(const Node& access) { return access[mask_position(access)]; }
/// One more than the largest value of a counter or an index.
inline int64_t extent_of(const Node& index) { return index.bounds().max + 1; }

/// Between a size and its expression, which the public header keeps private.
struct SizeExpression {
  static Node of(const Dim& size);
  static Dim size(const Node& expression);
};
inline Node expression_of(const Dim& size) { return SizeExpression::of(size); }
inline Dim dim_of(const Node& expression) { return SizeExpression::size(expression); }

/// The number of elements when every variable is at its largest.
int64_t max_numel(const Shape& shape);

}  // namespace gradine::internal

template <>
struct std::hash<gradine::internal::Node> {
  size_t operator()(const gradine::internal::Node& node) const noexcept {
    return reinterpret_cast<uintptr_t>(node.identity()) >> 4U;
  }
};
