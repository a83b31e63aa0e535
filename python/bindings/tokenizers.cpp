#include "bindings/define.h"
#include "gradine/tokenizer.h"

namespace gradine::bindings {
namespace {

using Turns = std::vector<std::pair<std::string_view, std::string_view>>;

/// For text, in which None is a mistake and not the empty string, and which may come as UTF-8 bytes.
std::string_view text_of(nb::handle text) {
  if (!PyBytes_Check(text.ptr())) return from_python<std::string_view>(text);
  return {PyBytes_AsString(text.ptr()), static_cast<size_t>(PyBytes_Size(text.ptr()))};
}

}  // namespace

void bind_tokenizers(nb::module_& module) {
  const nb::class_<Tokenizer> tokenizer_class(module, "Tokenizer");
  const nb::class_<TextStream> stream_class(module, "TextStream");

  define(module, "load",
         [](const std::string& model) { return nb::cast(run(Gil::kRelease, [&] { return Tokenizer(model); })); });
  define(module, "encode", [](nb::handle self, nb::handle text, bool add_special) {
    const Tokenizer& tokenizer = nb::cast<const Tokenizer&>(self);
    const std::string_view bytes = text_of(text);
    return run(Gil::kRelease, [&] { return tokenizer.encode(bytes, add_special); });
  });
  define(module, "decode", [](nb::handle self, const std::vector<int32_t>& ids, bool skip_special) {
    return nb::cast<const Tokenizer&>(self).decode(ids, skip_special);
  });
  define(module, "size", [](nb::handle self) { return nb::cast<const Tokenizer&>(self).size(); });
  define(module, "id",
         [](nb::handle self, std::string_view token) { return nb::cast<const Tokenizer&>(self).id(token); });
  define(module, "bos", [](nb::handle self) { return nb::cast<const Tokenizer&>(self).bos(); });
  define(module, "end_tokens", [](nb::handle self) { return nb::cast<const Tokenizer&>(self).end_tokens(); });

  define(module, "chat_prompt", [](nb::handle self, const Turns& turns) {
    const Tokenizer& tokenizer = nb::cast<const Tokenizer&>(self);
    std::vector<Message> messages;
    for (const auto& [role, content] : turns) messages.push_back({std::string(role), std::string(content)});
    return run(Gil::kRelease, [&] { return tokenizer.chat_prompt(messages); });
  });

  define(module, "stream", [](nb::handle self, const std::vector<int32_t>& prompt) {
    return nb::cast(TextStream(nb::cast<const Tokenizer&>(self), prompt));
  });
  define(module, "push", [](nb::handle stream, int32_t id) { return nb::cast<TextStream&>(stream).push(id); });
  define(module, "finish", [](nb::handle stream) { return nb::cast<TextStream&>(stream).finish(); });
}

}  // namespace gradine::bindings
