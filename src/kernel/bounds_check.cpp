#include "kernel/bounds_check.h"

#include <algorithm>

#include "ir/text.h"
#include "ir/walk.h"
#include "kernel/kernel.h"
#include "support/fail.h"
#include "symbolic/index.h"
#include "symbolic/prove.h"

namespace gradine::internal {
namespace {

bool follows_arguments(const Node& index, const Nodes& facts) {
  const auto has_argument = [](const Node& node) { return !find_all(node, Op::kArgument).empty(); };
  return has_argument(index) || std::ranges::any_of(facts, [&](const Node& fact) {
           return (fact.counters() == 0 || (fact.counters() & index.counters()) != 0) && has_argument(fact);
         });
}

void check_access(const Node& access, Nodes facts, std::string_view name) {
  const Node& index = access[1];
  const int64_t size = elements(access[0]);
  if (index.bounds().within(0, size - 1)) return;
  facts.push_back(mask_of(access));
  if (follows_arguments(index, facts)) return;
  if (is_index(index) && implies(facts, inside(index, integer(size)))) return;
  facts.push_back(index);
  fail("{}: a {} may lie outside its buffer of {} elements. The roots are what is known, and then its index:\n{}", name,
       info(access.op()).name, size, to_text(facts));
}

void check_block(const Block& block, Nodes& facts, std::string_view name) {
  for (const Statement& statement : block) {
    Nodes roots = statement.stores;
    roots.insert(roots.end(), statement.factors.begin(), statement.factors.end());
    if (statement.value) roots.push_back(statement.value);
    for (const Node& node : topological_order(roots)) {
      if (node.is(Op::kLoad) || node.is(Op::kStore)) check_access(node, facts, name);
    }
    const size_t outer = facts.size();
    const Node& value = statement.value;
    if (statement.kind == Statement::Kind::kIf) facts.push_back(value);
    if (statement.kind == Statement::Kind::kLoop) facts.push_back(less(statement.counter, value));

    check_block(statement.body, facts, name);
    facts.resize(outer);
  }
}

}  // namespace

void check_bounds(const LoopNest& nest, std::string_view name) {
  Nodes facts;
  check_block(nest.body, facts, name);
}

}  // namespace gradine::internal
