#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "backends/amd/isa/assembly.h"
#include "backends/amd/isa/instruction.h"

namespace gradine::internal::rdna3 {
namespace {

struct Line {
  int64_t word = 0;
  int words = 1;
  std::string text;
  std::optional<int64_t> target = {};  // the word that it branches to
  bool is_target = false;
};

std::string label_at(int64_t word) { return fmt::format("label_{:04x}", word * 4); }

std::vector<Line> lines_of(std::span<const uint32_t> words) {
  std::vector<Line> lines;
  for (int64_t at = 0; at < std::ssize(words); at += lines.back().words) {
    const std::optional<Decoded> decoded = decode(words.subspan(at));
    if (!decoded) {
      lines.push_back({at, 1, fmt::format(".long {:#010x}", words[at])});
      continue;
    }
    lines.push_back({at, decoded->words, to_string(*decoded)});
    if (decoded->instruction.opcode->immediate == Immediate::kBranch)
      lines.back().target = at + 1 + static_cast<int16_t>(decoded->instruction.immediate);
  }
  return lines;
}

/// A branch out of the code, or into the middle of an instruction, keeps its number.
void name_targets(std::vector<Line>& lines) {
  for (Line& line : lines) {
    if (!line.target) continue;
    const auto target = std::ranges::lower_bound(lines, *line.target, {}, &Line::word);
    if (target == lines.end() || target->word != *line.target) continue;
    target->is_target = true;
    line.text = line.text.substr(0, line.text.rfind(' ') + 1) + label_at(target->word);
  }
}

}  // namespace

std::string disassemble(std::string_view code, Annotation annotation) {
  std::vector<uint32_t> words(code.size() / 4);
  if (!words.empty()) std::memcpy(words.data(), code.data(), words.size() * 4);
  std::vector<Line> lines = lines_of(words);
  name_targets(lines);

  std::string text;
  for (const Line& line : lines) {
    if (line.is_target) text += label_at(line.word) + ":\n";
    if (annotation == Annotation::kNone) {
      text += fmt::format("  {}\n", line.text);
      continue;
    }
    text += fmt::format("  {:64} // {:04x}:", line.text, line.word * 4);
    for (const uint32_t word : std::span(words).subspan(line.word, line.words)) text += fmt::format(" {:08x}", word);
    text += '\n';
  }
  for (const unsigned char byte : code.substr(words.size() * 4)) text += fmt::format("  .byte {:#04x}\n", byte);
  return text;
}

}  // namespace gradine::internal::rdna3
