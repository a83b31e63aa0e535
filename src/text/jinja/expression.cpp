#include "text/jinja/expression.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "io/display.h"
#include "text/jinja/library.h"

namespace gradine::internal::jinja {
namespace {

using Kind = Token::Kind;

// Both bound the depth of the stack: the first while parsing, the second while evaluating.
constexpr int kDeepest = 32;
constexpr int kMostNodes = 512;

struct Arguments {
  std::vector<Expression> positional;
  std::vector<std::pair<std::string, Expression>> named;

  Call evaluate(std::string_view name, Context& context) const {
    Call call{name, {}, {}, context.budget};
    for (const Expression& argument : positional) call.positional.push_back(argument(context));
    for (const auto& [key, argument] : named) call.named.emplace_back(key, argument(context));
    for (const Value& argument : call.positional) context.budget.spend(argument.weight());
    for (const auto& [key, argument] : call.named) context.budget.spend(key.size() + argument.weight());
    return call;
  }
};

class Parser {
 public:
  explicit Parser(Tokens& tokens) : tokens_(tokens) {}

  Expression conditional() {
    Expression result = nested(&Parser::disjunction);
    while (tokens_.accept("if")) {
      Expression condition = disjunction();
      Expression otherwise = tokens_.accept("else") ? nested(&Parser::conditional) : constant(Undefined{"else"});
      result = node([then = std::move(result), condition = std::move(condition), otherwise = std::move(otherwise)](
                        Context& context) { return condition(context).truth() ? then(context) : otherwise(context); });
    }
    return result;
  }

  Expression disjunction() { return short_circuit("or", &Parser::conjunction); }

 private:
  using Rule = Expression (Parser::*)();

  template <class Evaluate>
  Expression node(Evaluate evaluate) {
    if (++nodes_ > kMostNodes) tokens_.refuse(fmt::format("an expression has over {} parts", kMostNodes));
    return [evaluate = std::move(evaluate)](Context& context) -> Value {
      context.budget.spend(Value().weight());
      return evaluate(context);
    };
  }

  Expression constant(Value value) {
    return node([value = std::move(value)](Context&) { return value; });
  }

  Expression nested(Rule rule) {
    if (++depth_ > kDeepest) tokens_.refuse(fmt::format("an expression is nested over {} deep", kDeepest));
    Expression result = (this->*rule)();
    --depth_;
    return result;
  }

  Expression short_circuit(std::string_view word, Rule operand) {
    Expression result = (this->*operand)();
    while (tokens_.accept(word)) {
      result = node([left = std::move(result), right = (this->*operand)(), decides = word == "or"](Context& context) {
        const Value first = left(context);
        return first.truth() == decides ? first : right(context);
      });
    }
    return result;
  }

  Expression conjunction() { return short_circuit("and", &Parser::negation); }

  Expression negation() {
    if (!tokens_.accept("not")) return comparison();
    return node([operand = nested(&Parser::negation)](Context& context) { return !operand(context).truth(); });
  }

  Expression binary(std::string_view symbol, Expression left, Expression right) {
    return node([symbol, left = std::move(left), right = std::move(right)](Context& context) {
      const Value first = left(context);
      return operate(symbol, first, right(context), context.budget);
    });
  }

  /// Gives the one that it took, or nothing.
  std::string_view accept_any(std::initializer_list<std::string_view> symbols) {
    const auto* found = std::ranges::find_if(symbols, [&](std::string_view symbol) { return tokens_.accept(symbol); });
    return found == symbols.end() ? "" : *found;
  }

  std::string_view accept_comparison() {
    if (tokens_.peek(1).is("in") && tokens_.accept("not") && tokens_.accept("in")) return "not in";
    return accept_any({"==", "!=", "<", "<=", ">", ">=", "in"});
  }

  Expression comparison() {
    Expression left = sum();
    const std::string_view symbol = accept_comparison();
    if (symbol.empty()) return left;
    Expression right = sum();
    if (!accept_comparison().empty()) tokens_.refuse("chained comparisons are not supported");
    return binary(symbol, std::move(left), std::move(right));
  }

  Expression chain(std::initializer_list<std::string_view> symbols, Rule operand) {
    Expression result = (this->*operand)();
    for (std::string_view symbol; !(symbol = accept_any(symbols)).empty();)
      result = binary(symbol, std::move(result), (this->*operand)());
    return result;
  }

  Expression sum() { return chain({"+", "-"}, &Parser::concatenation); }
  Expression concatenation() { return chain({"~"}, &Parser::product); }
  Expression product() { return chain({"*", "//", "%"}, &Parser::filtered); }

  Expression filtered() {
    Expression result = signed_value();
    while (tokens_.peek().is("|") || tokens_.peek().is("is"))
      result = tokens_.take().is("|") ? filter(std::move(result)) : test(std::move(result));
    if (const std::string_view symbol = accept_any({"/", "**"}); !symbol.empty())
      tokens_.refuse(fmt::format("the operator '{}' is not supported", symbol));
    return result;
  }

  template <class Apply>
  Expression call(Apply apply, Expression subject, std::string name, Arguments arguments) {
    return node([apply, subject = std::move(subject), name = std::move(name),
                 arguments = std::move(arguments)](Context& context) {
      const Value value = subject(context);
      Value result = apply(value, arguments.evaluate(name, context));
      context.budget.spend(result.weight());
      return result;
    });
  }

  Expression filter(Expression subject) {
    std::string name = tokens_.take_name();
    return call(apply_filter, std::move(subject), std::move(name), tokens_.accept("(") ? arguments() : Arguments());
  }

  Expression test(Expression subject) {
    const bool expected = !tokens_.accept("not");
    std::string name = tokens_.take_name();
    Arguments given;
    const Token& next = tokens_.peek();
    if (tokens_.accept("(")) {
      given = arguments();
    } else if (next.kind == Kind::kString || next.kind == Kind::kInteger || next.is("[") ||
               (next.is_name() && !next.is("else") && !next.is("or") && !next.is("and") && !next.is("if"))) {
      given.positional.push_back(postfixed());
    }
    return call([expected](const Value& value, const Call& test) { return Value(apply_test(value, test) == expected); },
                std::move(subject), std::move(name), std::move(given));
  }

  Expression signed_value() {
    const std::string_view sign = accept_any({"-", "+"});
    return sign.empty() ? postfixed() : binary(sign, constant(int64_t{0}), nested(&Parser::signed_value));
  }

  Expression postfixed() {
    Expression result = primary();
    while (tokens_.peek().is(".") || tokens_.peek().is("["))
      result = tokens_.take().is(".") ? member(std::move(result)) : bracketed(std::move(result));
    return result;
  }

  Expression indexed(Expression subject, Expression key) {
    return node([subject = std::move(subject), key = std::move(key)](Context& context) {
      const Value value = subject(context);
      return subscript(value, key(context), context.budget);
    });
  }

  Expression member(Expression subject) {
    if (tokens_.peek().kind == Kind::kInteger) return indexed(std::move(subject), integer());
    std::string name = tokens_.take_name();
    if (tokens_.accept("(")) return call(call_method, std::move(subject), std::move(name), arguments());
    return indexed(std::move(subject), constant(std::move(name)));
  }

  Expression bound() { return tokens_.peek().is(":") || tokens_.peek().is("]") ? constant({}) : conditional(); }

  Expression bracketed(Expression subject) {
    Expression start = bound();
    if (tokens_.accept("]")) return indexed(std::move(subject), std::move(start));
    tokens_.expect(":");
    Expression stop = bound();
    Expression step = tokens_.accept(":") ? bound() : constant({});
    tokens_.expect("]");
    return node([subject = std::move(subject), start = std::move(start), stop = std::move(stop),
                 step = std::move(step)](Context& context) {
      return slice(subject(context), start(context), stop(context), step(context), context.budget);
    });
  }

  /// Calls `read` for each item up to `closing`.
  template <class Read>
  void separated(std::string_view closing, const Read& read) {
    while (!tokens_.accept(closing)) {
      read();
      if (!tokens_.accept(",")) return tokens_.expect(closing);
    }
  }

  Arguments arguments() {
    Arguments result;
    separated(")", [&] {
      if (!tokens_.peek(1).is("=")) return result.positional.push_back(conditional());
      std::string name = tokens_.take_name();
      tokens_.expect("=");
      result.named.emplace_back(std::move(name), conditional());
    });
    return result;
  }

  Expression list(std::vector<Expression> items, std::string_view closing) {
    separated(closing, [&] { items.push_back(conditional()); });
    return node([items = std::move(items)](Context& context) {
      List values;
      for (const Expression& item : items) values.push_back(item(context));
      return values;
    });
  }

  Expression mapping() {
    std::vector<std::pair<Expression, Expression>> entries;
    separated("}", [&] {
      Expression key = conditional();
      tokens_.expect(":");
      entries.emplace_back(std::move(key), conditional());
    });
    return node([entries = std::move(entries)](Context& context) {
      Mapping values;
      for (const auto& [key, value] : entries) {
        const Value name = key(context);
        context.budget.spend(name.weight(), values.size() + 1);
        auto place = std::ranges::find(values, name.as_string(), &Mapping::value_type::first);
        if (place == values.end()) place = values.emplace(place, name.as_string(), Value());
        place->second = value(context);
      }
      return values;
    });
  }

  Expression parenthesized() {
    if (tokens_.peek().is(")")) return list({}, ")");
    Expression first = conditional();
    if (tokens_.accept(",")) return list({std::move(first)}, ")");
    tokens_.expect(")");
    return first;
  }

  Expression integer() {
    const std::string& digits = tokens_.take().text;
    int64_t value = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    if (error != std::errc() || *end != '\0')
      tokens_.refuse(fmt::format("the number {} is not supported", quoted(digits)));
    return constant(value);
  }

  Expression primary() {
    if (tokens_.peek().kind == Kind::kInteger) return integer();
    if (tokens_.peek().kind == Kind::kString) {
      std::string text;
      while (tokens_.peek().kind == Kind::kString) text += tokens_.take().text;
      return constant(std::move(text));
    }
    if (tokens_.accept("(")) return parenthesized();
    if (tokens_.accept("[")) return list({}, "]");
    if (tokens_.accept("{")) return mapping();
    if (!accept_any({"true", "True"}).empty()) return constant(true);
    if (!accept_any({"false", "False"}).empty()) return constant(false);
    if (!accept_any({"none", "None"}).empty()) return constant({});
    if (!tokens_.peek().is_name()) tokens_.refuse_instead_of("a value");
    std::string name = tokens_.take_name();
    if (!tokens_.accept("(")) return node([name = std::move(name)](Context& context) { return context.lookup(name); });
    return node([name = std::move(name), given = arguments()](Context& context) {
      return call_function(given.evaluate(name, context));
    });
  }

  Tokens& tokens_;
  int depth_ = 0;
  int nodes_ = 0;
};

}  // namespace

Value Context::lookup(const std::string& name) const {
  for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
    if (const auto found = scope->find(name); found != scope->end()) return found->second;
  }
  return is_function(name) ? Value(Function()) : Value(Undefined{name});
}

Expression parse_expression(Tokens& tokens) { return Parser(tokens).conditional(); }

Expression parse_unconditional(Tokens& tokens) { return Parser(tokens).disjunction(); }

}  // namespace gradine::internal::jinja
