// `gradine asm` and `gradine disasm`: between LLVM's syntax and machine code for RDNA3.
#include "backends/amd/isa/assembly.h"

#include <elf.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/command.h"
#include "io/display.h"
#include "io/source.h"
#include "support/fail_file.h"

namespace gradine::internal {
namespace {

constexpr std::string_view kStandardStream = "-";
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

struct Settings {
  std::string input;
  std::string output{kStandardStream};
  bool hex = false;
  bool words = false;
};

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

/// Read and not mapped, so that a pipe will do.
Source read_input(const std::string& path) {
  const bool is_standard = path == kStandardStream;
  const std::string name = is_standard ? "stdin" : printable(path);
  const File opened(is_standard ? nullptr : std::fopen(path.c_str(), "rb"), std::fclose);
  std::FILE* file = is_standard ? stdin : opened.get();
  if (file == nullptr) fail_file(name, "open it");
  const auto bytes = std::make_shared<std::string>();
  char block[1 << 16];
  while (const size_t count = std::fread(block, 1, sizeof(block), file)) bytes->append(block, count);
  if (std::ferror(file) != 0) fail_file(name, "read it");
  return {Bytes{std::as_bytes(std::span(*bytes)), bytes}, name};
}

void write_output(const std::string& path, std::string_view bytes) {
  if (path == kStandardStream) return print_now(bytes);
  const File file(std::fopen(path.c_str(), "wb"), std::fclose);
  if (!file || std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size() || std::fflush(file.get()) != 0)
    fail_file(printable(path), "write it");
}

std::string_view text_of(const Source& source) {
  std::string_view text = source.view();
  if (text.find('\0') != std::string_view::npos) source.refuse("it is not UTF-8 text: it has a zero byte");
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  return text;
}

/// As a compiler reports them: the place, the cause, the line, and a caret.
[[noreturn]] void report(const Source& source, std::span<const rdna3::Mistake> mistakes) {
  constexpr size_t kLongestShown = 200;
  const std::string_view text = text_of(source);
  size_t line = 1;
  size_t start = 0;
  size_t at = 0;
  for (const auto& [offset, cause] : mistakes) {
    for (; at < offset; ++at) {
      if (text[at] != '\n' && (text[at] != '\r' || text.substr(at, 2) == "\r\n")) continue;
      ++line;
      start = at + 1;
    }
    fmt::print(stderr, "{}:{}:{}: error: {}\n", source.name(), line, offset - start + 1, cause);
    if (offset - start > kLongestShown) continue;
    std::string shown(text.substr(start, std::min(text.find_first_of("\r\n", start) - start, kLongestShown)));
    std::ranges::replace(shown, '\t', ' ');
    fmt::print(stderr, "  {}\n  {:>{}}\n", printable(shown), '^',
               printable(shown.substr(0, offset - start)).size() + 1);
  }
  source.refuse("{} error{}", mistakes.size(), mistakes.size() == 1 ? "" : "s");
}

std::string to_hex(std::string_view bytes) {
  std::vector<std::string> items;
  for (uint32_t word = 0; bytes.size() >= sizeof(word); bytes.remove_prefix(sizeof(word))) {
    std::memcpy(&word, bytes.data(), sizeof(word));
    items.push_back(fmt::format("{:08x}", word));
  }
  for (const unsigned char byte : bytes) items.push_back(fmt::format("{:02x}", byte));
  return fmt::format("{}\n", fmt::join(items, " "));
}

/// Words as llvm-objdump prints them, or bytes as llvm-mc does.
std::string from_hex(const Source& source) {
  constexpr std::string_view kSeparators = " \t\r\n,[]";
  const std::string_view text = text_of(source);
  std::string bytes;
  for (size_t at = text.find_first_not_of(kSeparators); at < text.size();) {
    const std::string_view item = text.substr(at, text.find_first_of(kSeparators, at) - at);
    const std::string_view digits = item.substr(item.starts_with("0x") || item.starts_with("0X") ? 2 : 0);
    uint32_t value = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), value, 16).ptr;
    if ((digits.size() != 2 && digits.size() != 8) || end != digits.data() + digits.size()) {
      const std::string cause = "expected a word of 8 hexadecimal digits or a byte of 2, not " + internal::quoted(item);
      report(source, std::vector<rdna3::Mistake>{{at, cause}});
    }
    bytes.append(reinterpret_cast<const char*>(&value), digits.size() / 2);
    at = text.find_first_not_of(kSeparators, at + item.size());
  }
  return bytes;
}

/// Its executable sections, one after another.
std::string code_of_object(const Source& source) {
  // gfx1100 to gfx1103 and gfx11-generic, as the low byte of e_flags numbers them.
  constexpr uint8_t kProcessors[] = {0x41, 0x46, 0x47, 0x44, 0x54};
  const auto file = Cursor(source).next<Elf64_Ehdr>("the ELF header");
  if (file.e_ident[EI_CLASS] != ELFCLASS64 || file.e_machine != EM_AMDGPU)
    source.refuse("it is an ELF file, but not for an AMD GPU");
  if (std::ranges::count(kProcessors, static_cast<uint8_t>(file.e_flags)) == 0)
    source.refuse("it is for another AMD GPU than RDNA3's gfx1100 to gfx1103");
  std::string code;
  Cursor sections(source, static_cast<int64_t>(file.e_shoff));
  for (int i = 0; i < file.e_shnum; ++i) {
    const auto section = sections.next<Elf64_Shdr>("a section's header");
    if (section.sh_type != SHT_PROGBITS || (section.sh_flags & SHF_EXECINSTR) == 0) continue;
    code += source.view(static_cast<int64_t>(section.sh_offset), static_cast<int64_t>(section.sh_size), "the code");
    if (std::ssize(code) > source.size()) source.refuse("its sections overlap");
  }
  if (code.empty()) source.refuse("it has no section of code");
  return code;
}

void run_assembler(const Settings& settings) {
  const Source source = read_input(settings.input);
  const rdna3::Assembly assembly = rdna3::assemble(text_of(source));
  if (!assembly.mistakes.empty()) report(source, assembly.mistakes);
  if (!settings.hex && settings.output == kStandardStream && isatty(STDOUT_FILENO) != 0)
    fail<UsageError>("machine code is not for a terminal: give --hex or --output");
  std::string output;
  for (const std::string& piece : assembly.pieces) output += settings.hex ? to_hex(piece) : piece;
  write_output(settings.output, output);
}

void run_disassembler(const Settings& settings) {
  const Source source = read_input(settings.input);
  const std::string code = settings.hex                        ? from_hex(source)
                           : source.view().starts_with(ELFMAG) ? code_of_object(source)
                                                               : std::string(source.view());
  using rdna3::Annotation;
  write_output(settings.output, disassemble(code, settings.words ? Annotation::kOffsetsAndWords : Annotation::kNone));
}

}  // namespace

void add_assembly(Command root) {
  const auto settings = std::make_shared<Settings>();
  const Option output{"-o,--output", &settings->output, "FILE", "Where to write, or - for stdout"};
  root.add("asm", "Assemble LLVM's syntax into machine code for RDNA3 (gfx1100, waves of 32)",
           "echo 'v_add_f32 v0, 1.0, v1' | gradine asm --hex -",
           {{"FILE", &settings->input, "", "Assembly, or - for stdin"},
            output,
            {"--hex", &settings->hex, "", "Write a line of hexadecimal words for each instruction, not raw bytes"}},
           [settings] { run_assembler(*settings); });
  root.add("disasm", "Disassemble machine code for RDNA3 into LLVM's syntax", "echo 060002f2 | gradine disasm --hex -",
           {{"FILE", &settings->input, "", "Raw bytes or an ELF code object, or - for stdin"},
            output,
            {"--hex", &settings->hex, "", "Read text: words of 8 hexadecimal digits, or bytes of 2"},
            {"--words", &settings->words, "", "Add each instruction's offset and words, as a comment"}},
           [settings] { run_disassembler(*settings); });
}

}  // namespace gradine::internal
