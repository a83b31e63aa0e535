#include "backends/interp/interpreter.h"

#include <algorithm>
#include <cstring>

#include "ir/evaluate.h"
#include "ir/text.h"
#include "ir/walk.h"
#include "kernel/kernel.h"
#include "support/fail.h"

namespace gradine::internal {
namespace {

using Kind = Statement::Kind;

size_t width_of(const Node& node) { return node.shape().empty() ? 1 : node.shape()[0].value(); }

/// A node, and where its lanes and those of its operands are kept.
struct Instruction {
  struct Slot {
    size_t first;
    size_t width;
  };
  Node node;
  Slot result;
  std::vector<Slot> operands;
};

struct Code {
  Kind kind;
  std::vector<Instruction> instructions;  // those of the value, or of the stores with the stores last
  size_t counter;
  size_t value;
  std::vector<Code> body;
};

class Translator {
 public:
  std::vector<Code> translate(const Block& block) {
    std::vector<Code> codes;
    for (const Statement& statement : block) {
      Nodes order = topological_order(statement.value ? Nodes{statement.value} : statement.stores);
      std::ranges::stable_partition(order, [](const Node& node) { return !node.is(Op::kStore); });
      std::vector<Instruction> instructions;
      for (const Node& node : order) {
        if (node.is(Op::kBuffer) || node.is(Op::kRange)) continue;
        Instruction& instruction = instructions.emplace_back(Instruction{node, slot(node), {}});
        for (const Node& operand : node.operands()) instruction.operands.push_back(slot(operand));
      }
      codes.push_back({statement.kind, std::move(instructions), slot(statement.counter).first,
                       slot(statement.value).first, translate(statement.body)});
    }
    return codes;
  }

  Instruction::Slot slot(const Node& node) {
    if (!node || node.is(Op::kBuffer)) return {0, 1};
    const auto [entry, is_new] = slots_.try_emplace(node, size);
    if (is_new) size += width_of(node);
    return {entry->second, width_of(node)};
  }

  size_t size = 1;

 private:
  NodeMap<size_t> slots_;
};

struct Machine {
  void* const* buffers;
  const uint64_t* arguments;
  std::vector<Value> values;
  std::vector<std::vector<std::byte>> locals = {};
  std::vector<Value> operands = {};

  void run(const std::vector<Code>& codes) {
    for (const Code& code : codes) {
      for (const Instruction& instruction : code.instructions) {
        for (size_t lane = 0; lane < instruction.result.width; ++lane) {
          values[instruction.result.first + lane] = execute(instruction, lane);
        }
      }
      const int64_t value = values[code.value].bits;
      if (code.kind == Kind::kIf && value != 0) run(code.body);
      const int64_t end = code.kind == Kind::kLet ? value + 1 : value;
      for (int64_t step = code.kind == Kind::kLet ? value : 0; code.counter != 0 && step < end; ++step) {
        values[code.counter] = {step};
        run(code.body);
      }
    }
  }

  std::byte* address(const Node& buffer, int64_t index) {
    const auto [id, space, steady] = buffer.as<Storage>();
    if (index < 0 || index >= elements(buffer)) {
      fail("INTERP: an access to element {} of buffer {}, which has {}", index, id, elements(buffer));
    }
    return (space == Space::kGlobal ? static_cast<std::byte*>(buffers[id]) : locals[id].data()) +
           index * itemsize(buffer.dtype());
  }

  Value execute(const Instruction& instruction, size_t lane) {
    const Node& node = instruction.node;
    const auto& slots = instruction.operands;
    if (node.is(Op::kPack)) return values[slots[lane].first];
    if (node.is(Op::kShuffle)) {
      const auto pick = static_cast<size_t>(node.as<Integers>()[lane]);
      return values[pick < slots[0].width ? slots[0].first + pick : slots[1].first + pick - slots[0].width];
    }
    operands.clear();
    for (const auto& [first, width] : slots) operands.push_back(values[first + (width > 1 ? lane : 0)]);
    const auto place = [&] { return address(node[0], operands[1].bits + static_cast<int64_t>(lane)); };
    uint64_t bits = 0;
    switch (node.op()) {
      case Op::kConst: return node.as<Value>();
      case Op::kLane: return {static_cast<int64_t>(lane)};
      case Op::kArgument: return decode(arguments[node.as<Symbol>().id], node.dtype());
      case Op::kLoad:
        if (operands[2].bits == 0) return operands[3];
        std::memcpy(&bits, place(), itemsize(node.dtype()));
        return decode(bits, node.dtype());
      case Op::kStore:
        bits = encode(operands[2], node.dtype());
        if (operands[3].bits != 0) std::memcpy(place(), &bits, itemsize(node.dtype()));
        return {};
      default: return evaluate(node, operands);
    }
  }
};

class InterpretedProgram : public Program {
 public:
  explicit InterpretedProgram(const LoopNest& nest) : locals_(nest.locals) {
    Translator translator;
    code_ = translator.translate({{Kind::kLoop, nest.task, integer(nest.tasks()), nest.body}});
    slots_ = translator.size;
  }

  void launch(void* const* buffers, const uint64_t* arguments) const override {
    Machine machine{buffers, arguments, std::vector<Value>(slots_)};
    // Floats that are read before they are written come out as NaN.
    for (const Node& local : locals_) machine.locals.emplace_back(size_in_bytes(local), std::byte{0xFF});
    machine.run(code_);
  }

 private:
  Nodes locals_;
  std::vector<Code> code_;
  size_t slots_ = 0;
};

class Interpreter : public Device {
 public:
  Interpreter() : Device("INTERP") {}

  Target target() const override { return {.has_narrow_floats = true, .decomposed = {}}; }
  std::string render(const LoopNest& nest) const override { return to_text(nest.roots()); }
  std::unique_ptr<Program> compile(const LoopNest& nest, const Target& /*target*/, Caching /*caching*/) const override {
    return std::make_unique<InterpretedProgram>(nest);
  }
};

}  // namespace

std::unique_ptr<Device> open_interpreter(std::span<const std::string> options) {
  if (!options.empty()) fail<ValueError>("INTERP has no renderer '{}'", options[0]);
  return std::make_unique<Interpreter>();
}

}  // namespace gradine::internal
