#include "kernel/loop_nest.h"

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
