#include "codegen/c_family.h"

#include <fmt/format.h>

#include <algorithm>

#include "codegen/c_registers.h"
#include "codegen/c_speller.h"
#include "kernel/matrix_unit.h"
#include "support/arithmetic.h"
#include "support/fail.h"

namespace gradine::internal {
namespace {

using Kind = Instruction::Kind;

/// An expression that is longer gets a name.
constexpr size_t kLongestInlined = 48;

int64_t bytes_in_scratch(const Memory& memory) {
  return memory.space == Space::kScratch ? round_up(memory.bytes(), 64) : 0;
}

std::string memory_name(const Memory& memory, size_t position) {
  constexpr std::string_view kStems[] = {"data", "scratch", "tile", "shared"};  // by Space
  return fmt::format("{}{}", memory.image_width != 0 ? "image" : kStems[static_cast<int>(memory.space)], position);
}

/// How each value is used.
struct Uses {
  int count = 0;
  /// Its one use is in its own scope, and spells it once.
  bool may_inline = false;
  /// Positions in the code: of its last use, and of the first instruction after it that neither computes nor loads.
  int last = -1;
  int next_effect = -1;
};

std::vector<Uses> find_uses(const Listing& listing) {
  std::vector<Uses> uses(listing.values.size());
  std::vector<int> scope_of_use(uses.size());
  std::vector<int> scopes{-1};
  int next_effect = static_cast<int>(listing.code.size());
  for (int position = static_cast<int>(listing.code.size()) - 1; position >= 0; --position) {
    const Instruction& instruction = listing.code[position];
    const Kind kind = instruction.kind;
    if (kind == Kind::kEnd) scopes.push_back(position);
    if (kind == Kind::kLoop || kind == Kind::kIf) scopes.pop_back();
    if (kind == Kind::kCompute || kind == Kind::kLoad) {
      Uses& own = uses[instruction.result];
      if (own.count == 0) continue;
      own.may_inline = own.may_inline && scope_of_use[instruction.result] == scopes.back();
      own.next_effect = next_effect;
    } else {
      next_effect = position;
    }
    const bool is_masked_access = instruction.memory >= 0 && instruction.operands.size() == 3;
    const bool spells_once =
        kind == Kind::kCompute ? listing.width(instruction.result) == 1 : kind == Kind::kIf || instruction.memory >= 0;
    for (const ValueId operand : instruction.operands) {
      uses[operand].may_inline =
          ++uses[operand].count == 1 && spells_once && !(is_masked_access && access_width(listing, instruction) > 1);
      uses[operand].last = std::max(uses[operand].last, position);
      scope_of_use[operand] = scopes.back();
    }
  }
  return uses;
}

class CRenderer {
 public:
  CRenderer(const Listing& listing, const Dialect& dialect)
      : listing_(listing), dialect_(dialect), speller_(dialect), uses_(find_uses(listing)), values_(uses_.size()) {
    for (int position = 0; position < std::ssize(listing.memories); ++position) {
      names_.push_back(memory_name(listing.memories[position], position));
      registers_.push_back(CRegisters::split(listing, position, names_.back()));
    }
  }

  std::string render(std::string_view name) {
    open(fill_pattern(dialect_.entry,
                      {{"name", name}, {"parameters", parameters()}, {"workers", std::to_string(listing_.workers)}}));
    for (int position = 0; position < std::ssize(listing_.memories); ++position) declare(position);
    if (!dialect_.task_loop.empty())
      open(fill_pattern(dialect_.task_loop, {{"count", std::to_string(listing_.grid[0])}}));
    for (const std::optional<CRegisters>& registers : registers_) {
      if (registers) declare(*registers);
    }
    for (const Instruction& instruction : listing_.code) emit(instruction);
    while (depth_ > 0) close();
    return dialect_.preamble + speller_.definitions() + "\n" + body_;
  }

 private:
  void line(std::string_view text) {
    while (!text.empty()) {
      const size_t length = std::min(text.find('\n'), text.size());
      body_.append(2 * depth_, ' ').append(text.substr(0, length)) += '\n';
      text.remove_prefix(std::min(length + 1, text.size()));
    }
  }
  void statement(const std::string& text) { line(text + ";"); }
  void open(const std::string& head) {
    line(head + " {");
    ++depth_;
  }
  void close() {
    --depth_;
    line("}");
  }

  const std::string& space_of(const Memory& memory) const {
    if (memory.space == Space::kRegister) return dialect_.private_space;
    return memory.space == Space::kShared ? dialect_.shared_space : dialect_.global_space;
  }

  std::string pointer_type(const Memory& memory) {
    const bool is_constant = memory.space == Space::kGlobal && !memory.is_written && !memory.is_toggled;
    return fmt::format("{}{}{}*", space_of(memory), is_constant ? "const " : "", speller_.memory_type(memory.dtype));
  }

  std::string about_memory(std::string_view pattern, int position) {
    const Memory& memory = listing_.memories[position];
    return fill_pattern(pattern, {{"name", names_[position]},
                                  {"position", std::to_string(position)},
                                  {"id", std::to_string(memory.id)},
                                  {"count", std::to_string(memory.elements)},
                                  {"T", speller_.type(memory.dtype)},
                                  {"pointer", pointer_type(memory)}});
  }

  std::string parameters() {
    std::vector<std::string> list;
    const std::span<const Memory> bindings = listing_.bindings();
    for (int position = 0; position < std::ssize(bindings); ++position) {
      const bool is_image = bindings[position].image_width != 0;
      list.push_back(about_memory(is_image ? dialect_.image_parameter : dialect_.buffer_parameter, position));
    }
    for (size_t number = 0; number < listing_.words.size(); ++number)
      list.push_back(fill_pattern(dialect_.word_parameter, {{"number", std::to_string(number)}}));
    if (!listing_.words.empty()) {
      list.push_back(fill_pattern(dialect_.words_parameter, {{"count", std::to_string(listing_.words.size())},
                                                             {"position", std::to_string(bindings.size())}}));
    }
    list.push_back(dialect_.last_parameters);
    std::erase(list, "");
    return fmt::format("{}", fmt::join(list, list.size() > 1 ? ",\n    " : ""));
  }

  void declare(int position) {
    const Memory& memory = listing_.memories[position];
    if (memory.space == Space::kGlobal) {
      if (memory.image_width == 0 && !dialect_.buffer_statement.empty())
        statement(about_memory(dialect_.buffer_statement, position));
    } else if (memory.space == Space::kShared) {
      statement(about_memory(dialect_.shared_array, position));
    } else if (memory.space == Space::kScratch) {
      statement(fmt::format("{0} {1} = ({0})({2} + {3})", pointer_type(memory), names_[position], dialect_.scratch,
                            scratch_offset_));
      scratch_offset_ += bytes_in_scratch(memory);
    } else if (!registers_[position]) {
      statement(about_memory("$T $name[$count] = {0}", position));
    }
  }

  /// An element may be written and never read, and a masked write reads what was there.
  void declare(const CRegisters& registers) {
    for (const auto& [first, variable] : registers.variables()) {
      const CExpression zero = speller_.widened(speller_.literal({}, variable.dtype), variable.width);
      statement(fmt::format("{} __attribute__((unused)) = {}", declaration(variable), zero.text));
    }
  }

  /// Names a value, which is yet to be declared.
  const CExpression& name(ValueId id, char initial = 'v') {
    return values_[id] = {initial + std::to_string(id), listing_.dtype(id), listing_.width(id)};
  }
  std::string declaration(const CExpression& variable) {
    return speller_.type(variable.dtype, variable.width) + " " + variable.text;
  }
  void define(ValueId id, const std::string& text) {
    if (uses_[id].count != 0) statement(fmt::format("const {} = {}", declaration(name(id)), text));
  }

  void emit(const Instruction& instruction) {
    CExpressions operands;
    for (const ValueId operand : instruction.operands) operands.push_back(values_[operand]);
    const ValueId result = instruction.result;
    const auto applied = [&](std::string_view pattern) {
      return speller_.apply(pattern, listing_.dtype(result), listing_.width(result), operands).text;
    };
    const std::string number = std::to_string(instruction.number);
    switch (instruction.kind) {
      case Kind::kCompute: return compute(instruction, operands);
      case Kind::kGroup:
        return define(result, applied(fill_pattern(dialect_.group, {{"number", number},
                                                                    {"letter", instruction.number == 0 ? "x" : "y"}})));
      case Kind::kWorker: return define(result, applied(dialect_.worker));
      case Kind::kLoad: return load(instruction, operands);
      case Kind::kStore: return store(instruction, operands);
      case Kind::kToggle:
        return statement(
            access(dialect_.toggle, instruction, operands[0], {operands[1]}, listing_.width(instruction.operands[1])));
      case Kind::kReadImage:
        operands.insert(operands.begin(), {names_[instruction.memory]});
        return define(result, applied(dialect_.read_image));
      case Kind::kLoop:
        line(dialect_.loop_pragma);
        name(result, 'k');
        return open(fmt::format("for ({0} = 0; {1} < {2}; ++{1})", declaration(values_[result]), values_[result].text,
                                operands[0].operand()));
      case Kind::kIf: return open(fmt::format("if ({})", operands[0].text));
      case Kind::kEnd: return close();
      case Kind::kBarrier: return statement(dialect_.barrier);
      case Kind::kExchange: operands.push_back({number}); return define(result, applied(dialect_.exchange));
      case Kind::kMatrix: return multiply(instruction, operands);
      case Kind::kPrefetch: return;
    }
  }

  bool is_one_variable(const Instruction& access) const {
    const auto& registers = registers_[access.memory];
    return registers && registers->whole(constant_index(access), access_width(listing_, access)) != nullptr;
  }

  bool is_float_vector(ValueId id) const { return listing_.width(id) > 1 && is_float(listing_.dtype(id)); }

  /// Whether the last use of a value is in the first store after it, which reads all of it before writing.
  bool ends_in_next_store(ValueId id) const {
    if (uses_[id].last != uses_[id].next_effect) return false;
    const Instruction& effect = listing_.code[uses_[id].last];
    return effect.kind == Kind::kStore && effect.operands.size() == 2 &&
           (!registers_[effect.memory] || is_one_variable(effect));
  }

  void compute(const Instruction& instruction, const CExpressions& operands) {
    const ValueId id = instruction.result;
    if (uses_[id].count == 0) return;
    const CExpression value = expression(instruction, operands);
    // Floats keep their own statements, so that they are not contracted.
    const bool is_index =
        value.width == 1 && (value.dtype == DType::kBool || (is_int(value.dtype) && itemsize(value.dtype) >= 4));
    if ((listing_.values[id].is(Op::kConst) && value.width == 1) ||
        (is_index && uses_[id].may_inline && value.text.size() <= kLongestInlined) ||
        (is_float_vector(id) && uses_[id].count == 1 && ends_in_next_store(id))) {
      values_[id] = value;
    } else {
      define(id, value.text);
    }
  }

  CExpression expression(const Instruction& instruction, const CExpressions& operands) {
    const Node& node = listing_.values[instruction.result];
    const int width = listing_.width(instruction.result);
    switch (node.op()) {
      case Op::kConst: return speller_.widened(speller_.literal(node.as<Value>(), node.dtype()), width);
      case Op::kArgument:
        return {fill_pattern(dialect_.word, {{"number", std::to_string(instruction.number)},
                                             {"half", std::to_string(listing_.words[instruction.number])}}),
                node.dtype()};
      case Op::kLane: {
        CExpressions lanes;
        for (int i = 0; i < width; ++i) lanes.push_back(speller_.literal({i}, node.dtype()));
        return speller_.pack(lanes);
      }
      case Op::kPack: return speller_.pack(operands);
      case Op::kShuffle: return speller_.shuffle(operands[0], operands.back(), operands[0].width, node.as<Integers>());
      default: return speller_.elementwise(node.op(), node.dtype(), width, operands);
    }
  }

  /// `pattern` on a pointer to the element at `index`, and then `rest`.
  std::string access(std::string_view pattern, const Instruction& instruction, const CExpression& index,
                     CExpressions rest, int width) {
    const Memory& memory = listing_.memories[instruction.memory];
    rest.insert(rest.begin(), {names_[instruction.memory] + (index.text == "0" ? "" : " + " + index.operand())});
    return speller_.apply(fill_pattern(pattern, {{"space", space_of(memory)}}), memory.dtype, width, rest).text;
  }

  std::string element(const Instruction& instruction, std::string_view index) const {
    return fmt::format("{}[{}]", names_[instruction.memory], index);
  }

  int64_t constant_index(const Instruction& instruction) const {
    return listing_.values[instruction.operands[0]].as<Value>().bits;
  }

  CExpression read(const Instruction& instruction, const CExpression& index, int width) {
    if (const auto& registers = registers_[instruction.memory])
      return registers->read(speller_, constant_index(instruction), width);
    return {width == 1 ? element(instruction, index.text) : access(dialect_.load_vector, instruction, index, {}, width),
            listing_.memories[instruction.memory].dtype, width};
  }

  void write(const Instruction& instruction, const CExpression& index, const CExpression& value) {
    if (const auto& registers = registers_[instruction.memory]) {
      for (const std::string& text : registers->write(speller_, constant_index(instruction), value)) statement(text);
    } else {
      statement(value.width == 1 ? element(instruction, index.text) + " = " + value.text
                                 : access(dialect_.store_vector, instruction, index, {value}, value.width));
    }
  }

  /// Does `whole` if every lane of `mask` is on, and otherwise `single`, which uses `lane`, for those that are.
  void under_mask(const CExpression& mask, const std::function<void()>& whole, const std::string& single) {
    open(fmt::format("if ({})", speller_.all_lanes(mask)));
    whole();
    --depth_;
    open("} else");
    line(dialect_.loop_pragma);
    statement(
        fmt::format("for (int lane = 0; lane < {}; ++lane) if ({}[lane]) {}", mask.width, mask.operand(), single));
    close();
  }

  void load(const Instruction& instruction, const CExpressions& operands) {
    const ValueId id = instruction.result;
    if (uses_[id].count == 0) return;
    const int width = listing_.width(id);
    const DType dtype = listing_.dtype(id);
    const CExpression& index = operands[0];
    const CExpression plain = read(instruction, index, width);
    // A variable needs no copy if nothing is written while its value is in use.
    if (operands.size() == 1 && is_float_vector(id) && is_one_variable(instruction) &&
        (uses_[id].last < uses_[id].next_effect || ends_in_next_store(id))) {
      values_[id] = plain;
      return;
    }
    if (operands.size() == 1) return define(id, plain.text);

    const CExpression& mask = operands[1];
    const CExpression other = speller_.widened(operands[2], width);
    if (mask.width == 1) return define(id, speller_.apply("$0 ? $1 : $2", dtype, width, {mask, plain, other}).text);
    if (registers_[instruction.memory])
      return define(id, speller_.elementwise(Op::kWhere, dtype, width, {mask, plain, other}).text);
    if (const std::string better = speller_.special({Op::kLoad, dtype, dtype, width}); !better.empty())
      return define(id, access(better, instruction, index, {mask, other}, width));
    const CExpression& result = name(id);
    statement(declaration(result) + " = " + other.text);
    under_mask(
        mask, [&] { statement(result.text + " = " + plain.text); },
        result.text + "[lane] = " + element(instruction, index.operand() + " + lane"));
  }

  void store(const Instruction& instruction, const CExpressions& operands) {
    const CExpression& index = operands[0];
    const CExpression& value = operands[1];
    const int width = value.width;
    if (operands.size() == 2) return write(instruction, index, value);

    const CExpression& mask = operands[2];
    if (registers_[instruction.memory]) {
      const CExpression old = read(instruction, index, width);
      return write(instruction, index, speller_.elementwise(Op::kWhere, value.dtype, width, {mask, value, old}));
    }
    if (const std::string better = speller_.special({Op::kStore, value.dtype, value.dtype, width}); !better.empty())
      return statement(access(better, instruction, index, {mask, value}, width));
    under_mask(
        mask, [&] { write(instruction, index, value); },
        element(instruction, index.operand() + " + lane") + " = " + value.operand() + "[lane]");
  }

  void multiply(const Instruction& instruction, const CExpressions& operands) {
    ensure(static_cast<bool>(dialect_.matrix), "a dialect can spell its target's matrix units");
    const MatrixUnit& unit = *instruction.unit;
    CMatrixRegisters registers;
    auto next = operands.begin();
    for (int i = 0; i < unit.a.registers(); ++i) registers.a.push_back((next++)->operand());
    for (int i = 0; i < unit.b.registers(); ++i) registers.b.push_back((next++)->operand());
    for (int i = 0; i < unit.c.registers(); ++i) {
      registers.c.push_back((next++)->operand());
      registers.result.push_back(name(instruction.result + i).text);
    }
    statement(fmt::format("{} {}", speller_.type(DType::kFloat32), fmt::join(registers.result, ", ")));
    line(dialect_.matrix(unit, registers));
  }

  const Listing& listing_;
  const Dialect& dialect_;
  CSpeller speller_;
  std::vector<Uses> uses_;
  CExpressions values_;
  // These two go by memory.
  std::vector<std::string> names_;
  std::vector<std::optional<CRegisters>> registers_;
  int64_t scratch_offset_ = 0;
  std::string body_;
  size_t depth_ = 0;
};

}  // namespace

std::string render_c(const Listing& listing, const Dialect& dialect, std::string_view name) {
  return CRenderer(listing, dialect).render(name);
}

int64_t scratch_bytes(const Listing& listing) {
  int64_t bytes = 0;
  for (const Memory& memory : listing.memories) bytes += bytes_in_scratch(memory);
  return bytes;
}

}  // namespace gradine::internal
