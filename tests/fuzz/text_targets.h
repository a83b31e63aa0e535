// The fuzz targets for tokenisers and chat templates.
#pragma once

#include <span>

#include "support/fail.h"
#include "text/formats.h"
#include "text/jinja/template.h"
#include "text/unicode.h"

namespace gradine::internal {

inline std::string_view text_of(std::span<const std::byte> input) {
  return {reinterpret_cast<const char*>(input.data()), input.size()};
}

inline void exercise(const TokenizerParts& parts) {
  std::vector<std::string> tokens;
  for (const int32_t id : parts.encode("<s>ab  Ab's\n12 é\u0323語😀 [CLS]a </s>", true)) {
    ensure(id >= 0 && id < parts.size(), "an id is in the vocabulary");
    tokens.emplace_back(parts.token(id));
  }
  ensure(is_utf8(parts.decoder(tokens, BrokenBytes::kReplace)), "decoded text is UTF-8");
}

inline void fuzz_tokenizer_json(std::span<const std::byte> input) {
  exercise(read_tokenizer_json(Json::parse(text_of(input), "input")));
}

inline void fuzz_sentencepiece(std::span<const std::byte> input) { exercise(read_sentencepiece(text_of(input), {})); }

inline void fuzz_template(std::span<const std::byte> input) {
  const jinja::Value message = jinja::Mapping{{"role", std::string("user")}, {"content", std::string(" é a\n")}};
  const std::string text = jinja::render(text_of(input), {{"messages", jinja::List{message, message}}});
  ensure(is_utf8(text), "a prompt is UTF-8");
}

}  // namespace gradine::internal
