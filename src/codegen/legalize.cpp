#include "codegen/legalize.h"

#include <algorithm>
#include <numeric>

#include "kernel/access.h"
#include "kernel/kernel.h"
#include "kernel/lower.h"
#include "symbolic/index.h"
#include "symbolic/simplify.h"

namespace gradine::internal {
namespace {

bool has_lanes(const Node& node) { return (node.counters() >> 32U) != 0; }

Node shuffle(const Node& a, const Node& b, Integers picks) {
  Shape shape = picks.size() == 1 ? Shape{} : Shape{picks.size()};
  return Node::make(Op::kShuffle, a.dtype(), std::move(shape), Nodes{a, b}, std::move(picks));
}

Node slice(const Node& vector, int64_t first, int64_t count) {
  if (vector.shape().empty()) return vector;
  Integers picks(count);
  std::iota(picks.begin(), picks.end(), first);
  return shuffle(vector, vector, picks);
}

/// Transposes a square of vectors by swapping ever smaller blocks across its diagonal.
Nodes transposed(Nodes rows) {
  const auto width = std::ssize(rows);
  for (int64_t block = width / 2; block > 0; block /= 2) {
    Integers low(width);
    Integers high(width);
    for (int64_t i = 0; i < width; ++i) {
      low[i] = (i & block) == 0 ? i : width + i - block;
      high[i] = low[i] + block;
    }
    for (int64_t i = 0; i < width; ++i) {
      if ((i & block) != 0) continue;
      const Node upper = shuffle(rows[i], rows[i + block], low);
      rows[i + block] = shuffle(rows[i], rows[i + block], high);
      rows[i] = upper;
    }
  }
  return rows;
}

/// Turns scalar expressions over one lane into vectors.
class Widener {
 public:
  explicit Widener(int64_t width)
      : width_(width),
        lane_(lane(0, width)),
        widen_([this](const Node& node, auto operands) { return rebuild(node, operands); }, std::not_fn(has_lanes)) {
    for (int64_t i = 0; i < width; ++i) at_lane_.push_back(substitution({{lane_, integer(i)}}));
  }

  int64_t width() const { return width_; }
  /// The position along a tile's vector axis, in the vector that starts at `first`.
  Node position(int64_t first) const { return lane_ + first; }
  Node operator()(const Node& node) { return widen_(node); }

  /// Supplies `read`, which is row `row` of a square whose `columns` are consecutive in memory.
  void read_transposed(const Node& read, Nodes columns, int64_t row) {
    if (!read.is(Op::kLoad) || !has_lanes(read)) return;
    for (Node& column : columns) column = widen_(column);
    const auto is_vector = [](const Node& column) { return !column.shape().empty(); };
    if (std::ranges::all_of(columns, is_vector)) widen_.replace(read, transposed(columns)[row]);
  }

  void write(const Node& write, Nodes& stores) {
    if (is_false(write[3])) return;
    if (width_ > 1 && stride_along(write[1], lane_) == 1) {
      const Nodes operands{write[0], at_lane_[0](write[1]), widen_(write[2]), widen_(write[3])};
      stores.push_back(Node::make(Op::kStore, write.dtype(), {width_}, operands));
      return;
    }
    for (int64_t i = 0; i < width_; ++i) {
      const Node mask = at_lane_[i](write[3]);
      if (!is_false(mask))
        stores.push_back(store(write[0], at_lane_[i](write[1]), slice(widen_(write[2]), i, 1), mask));
    }
  }

 private:
  Node rebuild(const Node& node, std::span<const Node> operands) {
    if (node == lane_) return Node::make(Op::kLane, DType::kInt64, {width_}, {}, node.payload());
    if (!node.is(Op::kLoad)) return node.with(operands);
    const std::optional<int64_t> stride = stride_along(node[1], lane_);
    if (stride == 1) return load(node[0], at_lane_[0](node[1]), operands[2], operands[3], width_);
    if (stride > 1 && stride <= kLongestPick && width_ >= 2 * kLongestPick) return pick(node, operands, *stride);
    if (stride == 0 && node[1].bounds().within(0, elements(node[0]) - 1)) {
      return elementwise(Op::kWhere, {operands[2], load(node[0], node[1]), operands[3]});
    }
    Nodes parts;
    for (Transform& at : at_lane_) parts.push_back(at(node));
    return Node::make(Op::kPack, node.dtype(), {width_}, parts);
  }

  /// Every `stride`th element of the vectors that span them. The last vector ends at the last of them.
  Node pick(const Node& read, std::span<const Node> operands, int64_t stride) {
    const Node none = elementwise(Op::kLess, {widen_(lane_), integer(0)});
    const bool masks_lanes = !operands[2].shape().empty();
    const Node other = read[3].is(Op::kConst) ? read[3] : constant(Value{}, read.dtype());
    Node result;
    for (int64_t part = 0; part < stride; ++part) {
      const int64_t first = std::min(part * width_, (stride - 1) * (width_ - 1));
      Integers wanted(width_, width_);
      Integers picks(width_);
      for (int64_t i = 0; i < width_; ++i) {
        const int64_t place = i * stride - first;
        const bool is_here = place >= 0 && place < width_;
        picks[i] = is_here ? width_ + place : i;
        if (is_here) wanted[place] = i;
      }
      const Node vector = load(read[0], at_lane_[0](read[1]) + first,
                               masks_lanes ? shuffle(operands[2], none, wanted) : operands[2], other, width_);
      result = shuffle(result ? result : vector, vector, picks);
    }
    return other == read[3] ? result : elementwise(Op::kWhere, {operands[2], result, operands[3]});
  }

  int64_t width_;
  Node lane_;
  Transform widen_;
  std::vector<Transform> at_lane_;
};

/// Combines a tile's vectors with each other, and then the halves of what is left.
Node expand_fold(const Node& fold, int lanes) {
  const Op combine = fold.as<Combiner>().op;
  if (fold[1].is(Op::kConst) || extent_of(fold[1]) == 1) return fold[0];
  Widener widen(cut_width(extent_of(fold[1]), lanes));
  Nodes parts;
  for (int64_t first = 0; first < extent_of(fold[1]); first += widen.width()) {
    parts.push_back(widen(substitute(fold[0], {{fold[1], widen.position(first)}})));
  }
  for (size_t i = 0; i + 1 < parts.size(); i += 2) parts.push_back(elementwise(combine, {parts[i], parts[i + 1]}));
  Node total = parts.back();
  for (int64_t half = widen.width() / 2; half > 0; half /= 2) {
    total = elementwise(combine, {slice(total, 0, half), slice(total, half, half)});
  }
  return total;
}

/// The loads that are consecutive along an unrolled lane instead of the vector, with that lane's position.
std::vector<std::pair<Node, size_t>> transposing_reads(const Statement& assign, int64_t width) {
  std::vector<std::pair<Node, size_t>> reads;
  for (const Node& read : width > 1 ? find_all(assign.stores, Op::kLoad) : Nodes{}) {
    if (!depends_on(read[1], assign.vector) || stride_along(read[1], assign.vector) == 1) continue;
    for (size_t i = 0; i < assign.unrolled.size(); ++i) {
      const Node& lane = assign.unrolled[i];
      if (4 * extent_of(lane) >= width && stride_along(read[1], lane) == 1) reads.emplace_back(read, i);
    }
  }
  return reads;
}

/// The vectors along unrolled lane `across` that hold the square in which `read` is at `place`, whose last entry is the
/// tile's vector axis at `first`.
Nodes columns_of(const Node& read, Replacements place, size_t across, int64_t first, const Widener& widen) {
  const int64_t row = place[across].second.bounds().min;
  place[across].second = widen.position(row - row % widen.width());
  const Node exists = less(place[across].second, integer(extent_of(place[across].first)));
  Nodes columns;
  for (int64_t i = 0; i < widen.width(); ++i) {
    place.back().second = integer(first + i);
    Transform at = substitution(place);
    columns.push_back(load(read[0], at(read[1]), both(at(read[2]), exists), at(read[3])));
  }
  return columns;
}

void cut_assign(const Statement& assign, int lanes, Block& block) {
  const int64_t length = assign.vector ? extent_of(assign.vector) : 1;
  Widener widen(cut_width(length, lanes));
  const auto reads = transposing_reads(assign, widen.width());
  const bool folds = !find_all(assign.stores, Op::kFold).empty();
  int64_t rows = 1;
  for (const Node& lane : assign.unrolled) rows *= extent_of(lane);

  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t first = 0; first < length; first += widen.width()) {
      Replacements place(assign.unrolled.size());
      int64_t rest = row;
      for (size_t i = place.size(); i-- > 0; rest /= extent_of(assign.unrolled[i])) {
        place[i] = {assign.unrolled[i], integer(rest % extent_of(assign.unrolled[i]))};
      }
      if (assign.vector) place.emplace_back(assign.vector, widen.position(first));
      Transform at = substitution(place);
      for (const auto& [read, lane] : reads)
        widen.read_transposed(at(read), columns_of(read, place, lane, first, widen),
                              place[lane].second.bounds().min % widen.width());

      Transform unfold([&](const Node& node, auto operands) {
        return node.is(Op::kFold) ? expand_fold(node, lanes) : node.with(operands);
      });
      Statement piece{Statement::Kind::kAssign};
      for (const Node& write : assign.stores) {
        if (!folds) {
          widen.write(at(write), piece.stores);
        } else if (!is_false(at(write)[3])) {
          piece.stores.push_back(unfold(at(write)));
        }
      }
      if (!piece.stores.empty()) block.push_back(std::move(piece));
    }
  }
}

Block legalize(Block block, int lanes) {
  Block result;
  for (Statement& statement : block) {
    if (statement.kind == Statement::Kind::kAssign) {
      cut_assign(statement, lanes, result);
    } else {
      statement.body = legalize(std::move(statement.body), lanes);
      result.push_back(std::move(statement));
    }
  }
  return result;
}

}  // namespace

LoopNest legalize(LoopNest nest, int lanes) {
  nest.body = legalize(std::move(nest.body), lanes);
  return nest;
}

}  // namespace gradine::internal
