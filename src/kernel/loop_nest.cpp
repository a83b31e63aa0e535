#include "kernel/loop_nest.h"

#include <algorithm>

#include "ir/verify.h"
#include "ir/walk.h"
#include "support/fail.h"

namespace gradine::internal {
namespace {

Nodes expressions(const Statement& statement) { return statement.value ? Nodes{statement.value} : statement.stores; }

void collect(const Block& block, Nodes& roots) {
  for (const Statement& statement : block) {
    for (Node& root : expressions(statement)) roots.push_back(std::move(root));
    collect(statement.body, roots);
  }
}

void verify_scopes(const Block& block, NodeSet& open) {
  for (const Statement& statement : block) {
    for (const Node& counter : find_all(expressions(statement), Op::kRange)) {
      ensure(open.contains(counter), "a counter is used only inside its loop");
    }
    if (statement.counter) ensure(open.insert(statement.counter).second, "nested loops have different counters");
    verify_scopes(statement.body, open);
    open.erase(statement.counter);
  }
}

}  // namespace

void append(Block& block, Block more) { std::ranges::move(more, std::back_inserter(block)); }

Block guarded(const Node& condition, Block body) {
  if (is_false(condition) || body.empty()) return {};
  return is_true(condition) ? body : Block{{.kind = Statement::Kind::kIf, .value = condition, .body = std::move(body)}};
}

Nodes LoopNest::roots() const {
  Nodes nodes;
  collect(body, nodes);
  return nodes;
}

void verify(const LoopNest& nest, Stage stage) {
  verify(nest.roots(), stage);
  NodeSet open{nest.task};
  verify_scopes(nest.body, open);
}

}  // namespace gradine::internal
