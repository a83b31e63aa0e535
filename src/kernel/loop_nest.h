// A scheduled kernel: an ordered tree of loops over interned expressions.
#pragma once

#include <string>
#include <vector>

#include "ir/node.h"

namespace gradine::internal {

struct Statement;
using Block = std::vector<Statement>;

struct Statement {
  enum class Kind : uint8_t {
    kLoop,      // runs `body` for each `counter` in [0, value)
    kLet,       // runs `body` once, with `counter` equal to `value`
    kIf,        // runs `body` if `value` holds
    kAssign,    // evaluates the operands of all of `stores`, and then does them
    kPrefetch,  // hints that element `value` of `buffer`, if there is one, will soon be read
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
};

void append(Block& block, Block more);
/// `body` under a test of `condition`, unless that is known.
Block guarded(const Node& condition, Block body);

struct LoopNest {
  /// `body` runs once for each value of this kRange, in any order and on any threads.
  Node task;
  Block body;
  /// Each thread has its own of these: the kScratch and kRegister buffers.
  Nodes locals;

  int64_t tasks() const { return task.bounds().max + 1; }
  Nodes roots() const;
};

/// Checks the nodes, and that each counter is used only inside its loop.
void verify(const LoopNest& nest, Stage stage);

}  // namespace gradine::internal
