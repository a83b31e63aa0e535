// Instructions as text. It copes with illegal ones, since errors quote them.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "backends/amd/isa/instruction.h"
#include "backends/amd/isa/syntax.h"

namespace gradine::internal::rdna3 {
namespace {

using Texts = std::vector<std::string>;

std::string joined(const Texts& texts, std::string_view separator) {
  std::string all;
  for (const std::string& text : texts) (all += all.empty() ? "" : separator) += text;
  return all;
}

std::string register_text(uint16_t code, int count) {
  const auto range = [&](std::string_view bank, int first) {
    return count == 1 ? fmt::format("{}{}", bank, first) : fmt::format("{}[{}:{}]", bank, first, first + count - 1);
  };
  if (code >= kFirstVector) return range("v", code - kFirstVector);
  if (code < kScalarRegisters) return range("s", code);
  if (code >= kFirstTrapRegister && code < kNull) return range("ttmp", code - kFirstTrapRegister);
  std::string_view name = count == 2 ? name_of(code, kRegisterPairs) : "";
  if (name.empty()) name = name_of(code, kSingleRegisters);
  if (name.empty()) name = name_of(code, kSizelessRegisters);
  return name.empty() ? fmt::format("<code {}>", code) : std::string(name);
}

std::string inline_text(uint16_t code, const OperandType& type) {
  constexpr const char* kFloats[] = {"0.5", "-0.5", "1.0", "-1.0", "2.0", "-2.0", "4.0", "-4.0", "0.15915494"};
  if (code < kOneHalf) return std::to_string(static_cast<int32_t>(inline_value(code, OperandType{})));
  if (type.repeats_constants) return fmt::format("{:#x}", inline_value(code, type));
  return type.bits == 64 && code == kOneOverTwoPi ? "0.15915494309189532" : kFloats[code - kOneHalf];
}

/// Whether the assembler would make something else of a literal's plain number.
bool needs_marking(uint32_t bits, const OperandType& type) {
  if (is_narrow(type) && bits > 0xffff) return true;
  if (type.kind == OperandKind::kLiteral) return false;
  if (bits <= 64) return true;
  if (type.number == Number::kInteger && (is_narrow(type) || type.bits == 64)) return false;
  return !constant(type.bits == 64 ? uint64_t{bits} << 32 : bits, type)->is_literal();
}

std::string literal_text(const Operand& operand, const OperandType& type) {
  const uint32_t bits = operand.literal;
  const auto integer = static_cast<int32_t>(bits);
  const bool extends_sign = type.kind == OperandKind::kLiteral || (type.number == Number::kInteger && integer < -16);
  if (is_narrow(type) && extends_sign && integer >= -0x8000 && integer < 0) return std::to_string(integer);
  // LLVM negates a double only if it is written as one.
  const auto twice = std::bit_cast<double>(uint64_t{bits} << 32);
  if (type.bits == 64 && (operand.neg || operand.abs) && std::isfinite(twice) && !needs_marking(bits, type))
    return fmt::format("{:#}", twice);
  return needs_marking(bits, type) ? fmt::format("lit({:#x})", bits) : fmt::format("{:#x}", bits);
}

std::string operand_text(const Instruction& instruction, int index) {
  const Opcode& opcode = *instruction.opcode;
  const OperandType& type = opcode.operands[index];
  const Operand& operand = instruction.operands[index];
  if (operand.code == kNull && can_be_off(opcode, type)) return "off";
  const bool is_number = operand.is_literal() || operand.is_inline_constant();
  std::string text = !is_number             ? register_text(operand.code, register_count(instruction, index))
                     : operand.is_literal() ? literal_text(operand, type)
                                            : inline_text(operand.code, type);
  if (operand.is_vector() && names_halves(opcode, type)) text += operand.high ? ".h" : ".l";
  if (operand.abs) text = '|' + text + '|';
  if (!operand.neg || !shows_sign(opcode, type)) return text;
  return is_number && !operand.abs ? "neg(" + text + ')' : '-' + text;
}

/// Empty if the parts cannot say it.
std::string parts_text(uint16_t immediate, std::span<const ImmediatePart> parts) {
  const bool has_names = !parts[0].names.empty();
  Texts unusual;
  uint64_t covered = 0;
  for (const ImmediatePart& part : parts) {
    const uint32_t value = part.field.get(immediate);
    covered |= part.field.put(value);
    if (value == part.usual()) continue;
    if (has_names && name_of(value, part.names).empty()) return "";
    unusual.push_back(has_names ? fmt::format("{}({})", part.name, name_of(value, part.names))
                                : fmt::format("{}({})", part.name, value));
  }
  return covered == immediate ? joined(unusual, has_names ? " | " : " ") : "";
}

std::string hardware_register_text(uint16_t immediate) {
  const uint32_t id = kHardwareRegisterId.get(immediate);
  const uint32_t first = kHardwareRegisterFirstBit.get(immediate);
  const uint32_t size = kHardwareRegisterSizeLessOne.get(immediate) + 1;
  std::string name(name_of(id, kHardwareRegisters));
  if (name.empty()) name = std::to_string(id);
  return first == 0 && size == 32 ? fmt::format("hwreg({})", name)
                                  : fmt::format("hwreg({}, {}, {})", name, first, size);
}

std::string immediate_text(Immediate kind, uint16_t immediate) {
  if (kind == Immediate::kHardwareRegister) return hardware_register_text(immediate);
  if (kind == Immediate::kMessage && !name_of(immediate, kMessages).empty())
    return fmt::format("sendmsg({})", name_of(immediate, kMessages));
  if (kind == Immediate::kBranch) return std::to_string(static_cast<int16_t>(immediate));
  if (!parts_of(kind).empty()) {
    if (std::string text = parts_text(immediate, parts_of(kind)); !text.empty()) return text;
  }
  return kind == Immediate::kBits || immediate > 64 ? fmt::format("{:#x}", immediate) : std::to_string(immediate);
}

Texts operand_texts(const Instruction& instruction, bool is_in_pair) {
  const Opcode& opcode = *instruction.opcode;
  Texts texts;
  for (int i = 0; i < opcode.operand_count; ++i) {
    const OperandType& type = opcode.operands[i];
    const bool is_null = instruction.operands[i].code == kNull;
    if (is_null && is_flat(opcode.format) && type.is_destination) continue;
    if (is_in_pair && type.kind == OperandKind::kLaneMask && instruction.operands[i].code == kVccLo) continue;
    const bool is_plain_offset = is_null && type.slot == Slot::kOffset;
    texts.push_back(is_plain_offset ? fmt::format("{:#x}", instruction.offset) : operand_text(instruction, i));
  }
  if (opcode.immediate != Immediate::kNone && (opcode.immediate != Immediate::kOptional || instruction.immediate != 0))
    texts.insert(immediate_leads(opcode) ? texts.begin() : texts.end(),
                 immediate_text(opcode.immediate, instruction.immediate));
  return texts;
}

std::string list_text(std::string_view name, uint32_t bits, int count, int bits_each = 1) {
  Texts items;
  for (int i = 0; i < count; ++i) items.push_back(std::to_string(Field{i * bits_each, bits_each}.get(bits)));
  return fmt::format("{}:[{}]", name, joined(items, ","));
}

/// LLVM has no op_sel for v_cndmask_b16, so it gets one only for a half that .h cannot name.
bool repeats_halves_in_op_sel(const Instruction& instruction) {
  return instruction.opcode->operands[3].kind != OperandKind::kLaneMask ||
         std::ranges::any_of(instruction.operands, [](const Operand& of) { return of.high && !of.is_vector(); });
}

void add_lists(const Instruction& instruction, Texts& texts) {
  const Opcode& opcode = *instruction.opcode;
  const int first_source = std::max(opcode.find(Slot::kSource0), 0);
  const int sources = opcode.operand_count - first_source;
  const auto bits_of = [&](bool Operand::* flag) {
    uint32_t bits = 0;
    for (int i = 0; i < sources; ++i) bits |= (instruction.operands[first_source + i].*flag ? 1 : 0) << i;
    return bits;
  };
  const auto add = [&](std::string_view name, uint32_t bits, int count, uint32_t usual = 0) {
    if (bits != usual) texts.push_back(list_text(name, bits, count));
  };
  if (opcode.format == Format::kVop3p) {
    add("op_sel", bits_of(&Operand::high) | instruction.op_sel, sources);
    add("op_sel_hi", bits_of(&Operand::op_sel_hi), sources, usual_op_sel_hi(opcode) ? (1 << sources) - 1 : 0);
    if (!shows_sign(opcode, opcode.operands[1])) add("neg_lo", bits_of(&Operand::neg), sources);
    add("neg_hi", bits_of(&Operand::neg_hi), sources);
  } else if (opcode.has(Trait::kOpSel)) {
    add("op_sel", instruction.op_sel, 2);
  } else if (!is_short(shortest_format(instruction)) && repeats_halves_in_op_sel(instruction)) {
    const int place = op_sel_place_of_destination(opcode);
    const bool has_destination = first_source > 0;
    const uint32_t destination = has_destination && instruction.operands[0].high ? 1 << place | 1 << sources : 0;
    add("op_sel", bits_of(&Operand::high) | destination, has_destination ? place + 1 : sources);
  }
}

void add_dpp(const Dpp& dpp, Texts& texts) {
  if (dpp.kind == Dpp::Kind::kDpp8) {
    texts.push_back(list_text("dpp8", dpp.control, 8, 3));
  } else {
    if (dpp.control < kRowControls[0].base) texts.push_back(list_text("quad_perm", dpp.control, 4, 2));
    for (const auto& [name, base, least, most] : kRowControls) {
      if (dpp.control >= base + least && dpp.control <= base + most)
        texts.push_back(most == 0 ? std::string(name) : fmt::format("{}:{}", name, dpp.control - base));
    }
    texts.push_back(fmt::format("row_mask:{:#x} bank_mask:{:#x}", dpp.row_mask, dpp.bank_mask));
  }
  if (dpp.bound_ctrl) texts.emplace_back("bound_ctrl:1");
  if (dpp.fetch_inactive) texts.emplace_back("fi:1");
}

void add_modifiers(const Instruction& instruction, Texts& texts) {
  constexpr const char* kOmods[] = {"", "mul:2", "mul:4", "div:2"};
  const Opcode& opcode = *instruction.opcode;
  const auto add = [&](bool is_set, std::string text) {
    if (is_set) texts.push_back(std::move(text));
  };
  if (const int scalar_offset = opcode.find(Slot::kOffset); scalar_offset >= 0) {
    add(instruction.offset != 0 && instruction.operands[scalar_offset].code != kNull,
        fmt::format("offset:{:#x}", instruction.offset));
  } else if (instruction.offset != 0) {
    texts.push_back(fmt::format("offset{}:{}", opcode.has(Trait::kTwoOffsets) ? "0" : "", instruction.offset));
  }
  add(instruction.offset1 != 0, "offset1:" + std::to_string(instruction.offset1));
  add(instruction.glc, "glc");
  add(instruction.slc, "slc");
  add(instruction.dlc, "dlc");
  add(instruction.gds, "gds");
  if (is_vector_alu(opcode.format)) add_lists(instruction, texts);
  add(instruction.clamp, "clamp");
  add(instruction.omod != 0, kOmods[instruction.omod % 4]);
  if (instruction.dpp.kind != Dpp::Kind::kNone) add_dpp(instruction.dpp, texts);
}

std::string_view suffix(const Instruction& instruction) {
  const Opcode& opcode = *instruction.opcode;
  const Format format = shortest_format(instruction);
  if (instruction.dpp.kind != Dpp::Kind::kNone)
    return format == Format::kVopc ? "" : is_short(format) ? "_dpp" : "_e64_dpp";
  if (!is_short(opcode.format) || opcode.long_number < 0) return "";
  return !is_short(format) ? "_e64" : opcode.operand_count > 0 ? "_e32" : "";
}

std::string instruction_text(const Instruction& instruction, bool is_in_pair) {
  const std::string_view name = instruction.opcode->name;
  Texts texts = {is_in_pair ? fmt::format("v_dual{}", name.substr(1)) : fmt::format("{}{}", name, suffix(instruction))};
  if (const Texts operands = operand_texts(instruction, is_in_pair); !operands.empty())
    texts.push_back(joined(operands, ", "));
  add_modifiers(instruction, texts);
  return joined(texts, " ");
}

}  // namespace

std::string to_string(const Instruction& instruction) { return instruction_text(instruction, false); }

std::string to_string(const Decoded& decoded) {
  if (!decoded.second) return to_string(decoded.instruction);
  return instruction_text(decoded.instruction, true) + " :: " + instruction_text(*decoded.second, true);
}

}  // namespace gradine::internal::rdna3
