#include "text/jinja/template.h"

#include <algorithm>
#include <utility>

#include "io/display.h"
#include "support/fail.h"
#include "text/jinja/expression.h"
#include "text/unicode.h"

namespace gradine::internal::jinja {
namespace {

constexpr size_t kLongestSource = 1 << 18;
constexpr int kDeepest = 32;
constexpr size_t kBaseBudget = 1 << 22;
constexpr size_t kBudgetPerByte = 128;

enum class Flow : uint8_t { kNext, kBreak, kContinue };
using Statement = std::function<Flow(Context&)>;

Statement printing(Expression expression) {
  return [expression = std::move(expression)](Context& context) {
    const Value value = expression(context);
    context.budget.spend(value.weight());
    context.output += value.text();
    return Flow::kNext;
  };
}

struct Loop {
  std::vector<std::string> names;
  Expression sequence;
  Expression filter;  // may be empty
  Statement body;
  Statement otherwise;  // likewise

  Flow operator()(Context& context) const {
    const Value whole = sequence(context);
    context.budget.spend(Value().weight(), whole.length());
    List items = whole.items();
    context.scopes.emplace_back();
    if (filter) {
      std::erase_if(items, [&](const Value& item) {
        bind(item, context);
        return !filter(context).truth();
      });
    }
    for (int64_t at = 0; at < std::ssize(items); ++at) {
      bind(items[at], context);
      context.scopes.back()["loop"] = position(items, at);
      if (body(context) == Flow::kBreak) break;
    }
    context.scopes.back().clear();
    const Flow flow = items.empty() && otherwise ? otherwise(context) : Flow::kNext;
    context.scopes.pop_back();
    return flow;
  }

  /// Each turn begins with nothing of what the one before it set.
  void bind(const Value& item, Context& context) const {
    constexpr size_t kTurnWeight = 128;
    context.budget.spend(kTurnWeight, names.size());
    if (names.size() > 1 && item.length() != std::ssize(names))
      fail<ValueError>("{} items cannot be given to {} names", item.length(), names.size());
    const List values = names.size() > 1 ? item.items() : List{item};
    context.scopes.back().clear();
    for (size_t at = 0; at < names.size(); ++at) context.scopes.back()[names[at]] = values[at];
  }

  static Mapping position(const List& items, int64_t at) {
    const int64_t count = std::ssize(items);
    Mapping loop = {
        {"index0", at},    {"index", at + 1},        {"first", at == 0},           {"last", at + 1 == count},
        {"length", count}, {"revindex", count - at}, {"revindex0", count - at - 1}};
    if (at > 0) loop.emplace_back("previtem", items[at - 1]);
    if (at + 1 < count) loop.emplace_back("nextitem", items[at + 1]);
    return loop;
  }
};

class Parser {
 public:
  explicit Parser(std::string_view source) : tokens_(source) {}

  /// Stops after the "{%" before one of `closers`, or at the end if there are none.
  Statement block(std::initializer_list<std::string_view> closers) {
    if (++depth_ > kDeepest) tokens_.refuse(fmt::format("blocks are nested over {} deep", kDeepest));
    std::vector<std::pair<int, Statement>> statements;
    while (!accept_end(closers)) {
      const int line = tokens_.peek().line;
      statements.emplace_back(line, statement());
    }
    --depth_;
    return [statements = std::move(statements)](Context& context) {
      for (const auto& [line, run] : statements) {
        context.line = line;
        context.budget.spend(Value().weight());
        if (const Flow flow = run(context); flow != Flow::kNext) return flow;
      }
      return Flow::kNext;
    };
  }

 private:
  bool accept_end(std::initializer_list<std::string_view> closers) {
    if (tokens_.peek().kind == Token::Kind::kEnd) {
      if (!std::empty(closers)) tokens_.refuse_instead_of(quoted(*std::rbegin(closers)));
      return true;
    }
    return std::ranges::any_of(closers, [&](std::string_view word) { return tokens_.peek(1).is(word); }) &&
           tokens_.accept("{%");
  }

  /// The rest of a tag, and the block that it opens.
  Statement body(std::initializer_list<std::string_view> closers) {
    tokens_.expect("%}");
    return block(closers);
  }

  Statement statement() {
    if (tokens_.peek().kind == Token::Kind::kText)
      return printing([text = Value(tokens_.take().text)](Context&) { return text; });
    const bool prints = tokens_.take().is("{{");
    Statement result = prints ? printing(parse_expression(tokens_)) : tag();
    tokens_.expect(prints ? "}}" : "%}");
    return result;
  }

  Statement tag() {
    const std::string name = tokens_.take_name();
    if (name == "if") return choice();
    if (name == "for") return loop();
    if (name == "set") return assignment();
    if ((name == "break" || name == "continue") && loops_ > 0)
      return [flow = name == "break" ? Flow::kBreak : Flow::kContinue](Context&) { return flow; };
    if (name == "generation") {  // which only marks the assistant's words for training
      Statement marked = body({"endgeneration"});
      tokens_.take();
      return marked;
    }
    tokens_.refuse(fmt::format("the tag {} is not supported here", quoted(name)));
  }

  Statement choice() {
    std::vector<std::pair<Expression, Statement>> branches;
    do {
      Expression condition = parse_unconditional(tokens_);
      branches.emplace_back(std::move(condition), body({"elif", "else", "endif"}));
    } while (tokens_.accept("elif"));
    if (tokens_.accept("else")) branches.emplace_back([](Context&) { return Value(true); }, body({"endif"}));
    tokens_.take();
    return [branches = std::move(branches)](Context& context) {
      for (const auto& [condition, branch] : branches) {
        if (condition(context).truth()) return branch(context);
      }
      return Flow::kNext;
    };
  }

  Statement loop() {
    Loop result;
    do {
      result.names.push_back(tokens_.take_name());
    } while (tokens_.accept(","));
    tokens_.expect("in");
    result.sequence = parse_unconditional(tokens_);
    if (tokens_.accept("if")) result.filter = parse_expression(tokens_);
    ++loops_;
    result.body = body({"else", "endfor"});
    --loops_;
    if (tokens_.accept("else")) result.otherwise = body({"endfor"});
    tokens_.take();
    return result;
  }

  /// What a block prints, for `{% set name %}...{% endset %}`.
  Expression captured() {
    const int loops = std::exchange(loops_, 0);
    Statement inside = body({"endset"});
    loops_ = loops;
    tokens_.take();
    return [inside = std::move(inside)](Context& context) {
      std::string outer = std::exchange(context.output, {});
      context.scopes.emplace_back();
      inside(context);
      context.scopes.pop_back();
      return Value(std::exchange(context.output, std::move(outer)));
    };
  }

  Statement assignment() {
    const std::string name = tokens_.take_name();
    const std::string attribute = tokens_.accept(".") ? tokens_.take_name() : "";
    Expression source = tokens_.accept("=") ? parse_expression(tokens_) : captured();
    return [name, attribute, source = std::move(source)](Context& context) {
      const Value value = source(context);
      if (attribute.empty()) {
        context.scopes.back()[name] = value;
        return Flow::kNext;
      }
      const Value owner = context.lookup(name);
      if (owner.attributes() == nullptr) owner.refuse("given attributes");
      if (value.attributes() != nullptr) value.refuse("put in another value");
      (*owner.attributes())[attribute] = value;
      return Flow::kNext;
    };
  }

  Tokens tokens_;
  int depth_ = 0;
  int loops_ = 0;
};

}  // namespace

std::string render(std::string_view source, const Mapping& variables) {
  if (source.size() > kLongestSource) fail<ValueError>("it is over {} bytes long", kLongestSource);
  check_utf8(source, "it");
  const Statement run = Parser(source).block({});
  Context context{{Variables(variables.begin(), variables.end())},
                  Budget(kBaseBudget + kBudgetPerByte * Value(variables).weight())};
  try {
    run(context);
  } catch (const ValueError& error) {
    fail<ValueError>("line {}: {}", context.line, error.what());
  }
  return std::move(context.output);
}

}  // namespace gradine::internal::jinja
