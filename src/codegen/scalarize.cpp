#include "codegen/scalarize.h"

#include <algorithm>

#include "kernel/kernel.h"
#include "kernel/lower.h"
#include "symbolic/index.h"
#include "symbolic/simplify.h"

namespace gradine::internal {
namespace {

constexpr int kWidest = 4;

/// How an access is made of vectors: each has `width` points of the tile, which are `step` apart in its numbering.
struct Vectors {
  int64_t width = 1;
  int64_t step = 1;

  int64_t place_in(int64_t point) const { return point / step % width; }
};

class Scalarizer {
 public:
  Scalarizer(const Target& target, const NodeSet& unvectorized) : target_(target), unvectorized_(unvectorized) {}

  void cut(Statement& statement) const {
    const Nodes lanes = std::exchange(statement.unrolled, {});
    std::vector<Transform> at;
    for (const Replacements& point : points_of(lanes)) at.push_back(substitution(point));
    for (const Node& read : find_all(statement.stores, Op::kLoad)) {
      const Vectors vectors = vectors_of(read, lanes);
      for (int64_t point = 0; point < std::ssize(at) && vectors.width > 1; ++point) {
        Transform& first = at[point - vectors.place_in(point) * vectors.step];
        if (is_false(first(read[2]))) continue;
        const Node vector = load(read[0], first(read[1]), first(read[2]), read[3], vectors.width);
        at[point].replace(
            read, Node::make(Op::kShuffle, read.dtype(), {}, Nodes{vector, vector}, Integers{vectors.place_in(point)}));
      }
    }
    for (const Node& write : std::exchange(statement.stores, {})) {
      const Vectors vectors = vectors_of(write, lanes);
      for (int64_t point = 0; point < std::ssize(at); ++point) {
        if (vectors.place_in(point) != 0 || is_false(at[point](write[3]))) continue;
        Nodes values;
        for (int64_t i = 0; i < vectors.width; ++i) values.push_back(at[point + i * vectors.step](write[2]));
        const Node value =
            vectors.width == 1 ? values[0] : Node::make(Op::kPack, write.dtype(), {vectors.width}, values);
        statement.stores.push_back(store(write[0], at[point](write[1]), value, at[point](write[3])));
      }
    }
  }

 private:
  /// With the last lane changing fastest.
  static std::vector<Replacements> points_of(const Nodes& lanes) {
    std::vector<Replacements> points(1);
    for (const Node& lane : lanes) {
      for (const Replacements& outer : std::exchange(points, {})) {
        for (int64_t i = 0; i < extent_of(lane); ++i) points.emplace_back(outer).emplace_back(lane, integer(i));
      }
    }
    return points;
  }

  bool may_be_vector(const Node& access) const {
    const Node& buffer = access[0];
    const Space space = buffer.as<Storage>().space;
    const bool is_packed = itemsize(buffer.dtype()) < 4 && !target_.has_narrow_memory;
    if (space == Space::kRegister || is_image(buffer) || itemsize(buffer.dtype()) > 4) return false;
    // Packed elements are loaded a word at a time in any case. Storing a whole word saves an atomic operation.
    if (is_packed) return access.is(Op::kStore) && space == Space::kGlobal;
    return !unvectorized_.contains(buffer) && (access.is(Op::kStore) || access[3].is(Op::kConst));
  }

  Vectors vectors_of(const Node& access, const Nodes& lanes) const {
    int64_t step = 1;
    for (auto along = lanes.rbegin(); along != lanes.rend() && may_be_vector(access); step *= extent_of(*along++)) {
      if (stride_along(access[1], *along) != 1) continue;
      const int64_t alignment = (access[1] - *along).alignment();
      const int64_t narrowest = target_.has_narrow_memory ? 2 : std::max(4 / itemsize(access.dtype()), 2);
      for (int64_t width = cut_width(extent_of(*along), kWidest); width >= narrowest; width /= 2) {
        const Node within = lane(kSpareLane, width);
        const Node split = lane(kSpareLane + 1, extent_of(*along) / width) * width + within;
        if (alignment % width == 0 && !depends_on(substitute(mask_of(access), {{*along, split}}), within))
          return {width, step};
      }
    }
    return {};
  }

  static constexpr int kSpareLane = 30;

  const Target& target_;
  const NodeSet& unvectorized_;
};

NodeSet of_mixed_widths(const LoopNest& nest) {
  NodeMap<Shape> widths;
  NodeSet mixed;
  for (const Node& node : topological_order(nest.roots())) {
    const bool accesses = node.is(Op::kLoad) || node.is(Op::kStore);
    if (accesses && widths.try_emplace(node[0], node.shape()).first->second != node.shape()) mixed.insert(node[0]);
  }
  return mixed;
}

LoopNest cut_all(LoopNest nest, const Scalarizer& scalarizer) {
  for_each_statement(nest.body, [&](Statement& statement) {
    if (statement.kind == Statement::Kind::kAssign || statement.kind == Statement::Kind::kExchange)
      scalarizer.cut(statement);
  });
  return nest;
}

}  // namespace

LoopNest scalarize(const LoopNest& nest, const Target& target) {
  LoopNest cut = cut_all(nest, Scalarizer(target, {}));
  const NodeSet mixed = target.bindings.mixes_widths ? NodeSet() : of_mixed_widths(cut);
  return mixed.empty() ? cut : cut_all(nest, Scalarizer(target, mixed));
}

}  // namespace gradine::internal
