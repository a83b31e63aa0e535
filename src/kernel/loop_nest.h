// A scheduled kernel: an ordered tree of loops over interned expressions.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/node.h"

namespace gradine::internal {

struct MatrixUnit;
struct Statement;
using Block = std::vector<Statement>;

struct Statement {
  enum class Kind : uint8_t {
    kLoop,      // runs `body` for each `counter` in [0, value)
    kLet,       // runs `body` once, with `counter` equal to `value`
    kIf,        // runs `body` if `value` holds
    kAssign,    // evaluates the operands of all of `stores`, and then does them
    kPrefetch,  // hints that element `value` of `buffer`, if there is one, will soon be read
    // All of a group's workers reach these together.
    kBarrier,
    kExchange,  // does `stores` with the values that the worker at this one's position xor `value` has for them
    kMatrix,    // does `stores`, of `unit`'s C, with the product of `factors` (A's registers, then B's) added
  };

  Kind kind;
  Node counter = {};
  Node value = {};
  Block body = {};

  Nodes stores = {};
  /// The tile that the stores cover. Legalisation cuts it up, and leaves these empty.
  Nodes unrolled = {};
  Node vector = {};

  Node buffer = {};

  const MatrixUnit* unit = nullptr;
  Nodes factors = {};
};

void append(Block& block, Block more);
/// `body` under a test of `condition`, unless that is known.
Block guarded(const Node& condition, Block body);

struct LoopNest {
  /// `body` runs once for each value of this kRange, in any order and on any threads.
  Node task;
  Block body;
  /// The buffers that are not global.
  Nodes locals;
  /// On a GPU, a task is a group, and `body` runs for each value of this kRange at the same time.
  Node worker = {};

  int64_t tasks() const { return extent_of(task); }
  int64_t workers() const { return worker ? extent_of(worker) : 1; }
  Nodes roots() const;
  /// How many addresses a launch is given, at least.
  int global_buffers() const;
};

/// Calls `visit` with each statement, before those inside it.
void for_each_statement(Block& block, const std::function<void(Statement&)>& visit);
/// With `map` applied to each expression and each counter.
LoopNest mapped(LoopNest nest, const std::function<Node(const Node&)>& map);

/// Checks the nodes, and that each counter is used only inside its loop.
void verify(const LoopNest& nest, Stage stage);

}  // namespace gradine::internal
