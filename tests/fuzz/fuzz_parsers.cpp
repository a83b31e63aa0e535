// libFuzzer's entry point for the parser that FUZZ_TARGET names. Refusing an input with a ValueError is correct, and
// anything else that ends a call is a fault.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>

#include "backends/amd/isa/assembly.h"
#include "io/display.h"
#include "io/idx.h"
#include "io/image.h"
#include "io/npy.h"
#include "io/safetensors.h"
#include "io/shards.h"
#include "io/torch.h"
#include "io/torch_values.h"
#include "onnx/model.h"
#include "onnx/support.h"
#include "text_targets.h"

namespace gradine::internal {
namespace {

using Input = std::span<const std::byte>;

/// In a block of the exact size, so that AddressSanitizer sees a read past the end.
Source in_memory(Input input) { return {Bytes{input, nullptr}, "input"}; }

/// For the parsers that take a path. It is in the working folder.
std::string in_file(Input input) {
  constexpr char kPath[] = "fuzz-input";
  static const int kFile = open(kPath, O_CREAT | O_WRONLY | O_CLOEXEC, 0600);
  const auto size = std::ssize(input);
  ensure(pwrite(kFile, input.data(), size, 0) == size && ftruncate(kFile, size) == 0, "the input is written");
  return kPath;
}

void load(const Contents& contents) {
  for (const StoredTensor& stored : contents.tensors) {
    ensure(stored.load().shape() == Shape(stored.sizes.begin(), stored.sizes.end()), "a tensor has its listed shape");
  }
}

/// Through the telling of formats, so the seeds decide which parser is reached.
void fuzz_any(Input input) { load(read_contents(in_memory(input))); }

void fuzz_json(Input input) {
  const std::string text = Json::parse(in_memory(input).view(), "input").dump();
  ensure(Json::parse(text, "output").dump() == text, "JSON reads back as it was written");
}

/// The one shard that can be found is the input itself.
void fuzz_index(Input input) {
  try {
    read_shards(Source::open(in_file(input)), [](const Source&) { return Contents{.tensors = {{"a"}, {"b"}}}; });
  } catch (const FileError& error) {
    ensure(error.code() != 0, "a shard that cannot be opened has a reason");
  }
}

/// The bytes are the pickle of a checkpoint, so that no mutation is spent on the frame around it.
void fuzz_pickle(Input input) {
  const Source source = in_memory(input);
  Cursor cursor(source);
  const Pickle pickle(source, cursor);
  TorchData data;
  for (const TorchStorage& storage : storages_of(pickle, source)) {
    data.storages[storage.key] = [part = source.part(0, storage.bytes(), "a storage")] { return part; };
    data.bytes += storage.bytes();
  }
  load({.tensors = resolve_calls(pickle, data, source)});
}

/// A mutation would seldom get past a header's checksum, so blocks that begin like one have it put right.
void fuzz_tar(Input input) {
  std::vector<char> bytes(input.size());
  std::ranges::transform(input, bytes.begin(), [](std::byte byte) { return static_cast<char>(byte); });
  for (size_t start = 0; start + 512 <= bytes.size(); start += 512) {
    const std::span<char> block(&bytes[start], 512);
    if (block[155] != ' ') continue;
    std::ranges::fill(block.subspan(148, 8), ' ');
    unsigned sum = 0;
    for (const unsigned char byte : block) sum += byte;
    std::snprintf(&block[148], 7, "%06o", sum);
  }
  extract(list_tar(in_memory(std::as_bytes(std::span(bytes)))));
}

/// The input is also in a file, where it can serve as its own external data.
void fuzz_onnx(Input input) {
  in_file(input);
  const onnx::Model model = onnx::read_model(in_memory(input), ".");
  for (const auto& [name, stored] : model.graph.initializers) {
    ensure(!stored.tensor || stored.tensor->shape() == Shape(stored.sizes.begin(), stored.sizes.end()),
           "an initializer has its listed shape");
  }
  for (const std::string& finding : onnx::unsupported_in(model))
    ensure(printable(finding) == finding, "what is unsupported is printable");
}

std::string joined_pieces(const rdna3::Assembly& assembly) {
  std::string code;
  for (const std::string& piece : assembly.pieces) code += piece;
  return code;
}

void check_round_trip(std::string_view code) {
  ensure(joined_pieces(rdna3::assemble(rdna3::disassemble(code))) == code, "a disassembly assembles back");
}

void fuzz_assembly(Input input) {
  const rdna3::Assembly assembly = rdna3::assemble(text_of(input));
  for (const auto& [offset, cause] : assembly.mistakes)
    ensure(offset <= input.size() && printable(cause) == cause, "a mistake has a place and a printable cause");
  check_round_trip(joined_pieces(assembly));
}

const std::map<std::string_view, void (*)(Input)> kTargets = {
    {"assembly", fuzz_assembly},
    {"disassembly", [](Input input) { check_round_trip(text_of(input)); }},
    {"gguf", fuzz_any},
    {"idx", [](Input input) { read_idx(in_file(input)); }},
    {"image", [](Input input) { read_image_header(in_memory(input)); }},
    {"index", fuzz_index},
    {"json", fuzz_json},
    {"npy", fuzz_any},
    {"onnx", fuzz_onnx},
    {"pickle", fuzz_pickle},
    {"safetensors", [](Input input) { load(read_safetensors(in_memory(input))); }},
    {"sentencepiece", fuzz_sentencepiece},
    {"tar", fuzz_tar},
    {"template", fuzz_template},
    {"tokenizer", fuzz_tokenizer_json},
    {"torch", [](Input input) { load(read_torch_contents(in_memory(input))); }},
    {"zip", [](Input input) { extract(list_zip(in_memory(input))); }},
};

auto chosen_target() {
  const char* name = std::getenv("FUZZ_TARGET");
  if (const auto found = kTargets.find(name != nullptr ? name : ""); found != kTargets.end()) return found->second;
  std::fputs("Set FUZZ_TARGET to one of:", stderr);
  for (const auto& target : kTargets) fmt::print(stderr, " {}", target.first);
  std::fputs("\n", stderr);
  std::_Exit(2);
}

}  // namespace
}  // namespace gradine::internal

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const auto kTarget = gradine::internal::chosen_target();
  try {
    kTarget(std::as_bytes(std::span(data, size)));
  } catch (const gradine::ValueError& error) {
    gradine::internal::ensure(gradine::internal::printable(error.what()) == error.what(), "a message is printable");
  }
  return 0;
}
