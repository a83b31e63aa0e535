#include "gradine/tokenizer.h"

#include <algorithm>
#include <utility>

#include "support/fail.h"
#include "text/formats.h"
#include "text/jinja/template.h"
#include "text/load.h"
#include "text/unicode.h"

namespace gradine {

using namespace internal;

Tokenizer::Tokenizer(const std::string& model) {
  TokenizerParts parts = load_tokenizer(model);
  parts.name = model;
  parts_ = std::make_shared<const TokenizerParts>(std::move(parts));
}

std::vector<int32_t> Tokenizer::encode(std::string_view text, bool add_special) const {
  return parts_->encode(text, add_special);
}

std::string Tokenizer::decode(std::span<const int32_t> ids, bool skip_special) const {
  std::vector<std::string> tokens;
  for (const int32_t id : ids) {
    if (id < 0 || id >= size()) fail<IndexError>("decode: the id {} is not among the {} tokens", id, size());
    const std::string_view token = parts_->token(id);
    if (!token.empty() && !(skip_special && parts_->special.contains(id))) tokens.emplace_back(token);
  }
  return parts_->decoder(std::move(tokens), BrokenBytes::kReplace);
}

int32_t Tokenizer::size() const { return parts_->size(); }

std::optional<int32_t> Tokenizer::id(std::string_view token) const { return parts_->id(token); }

std::optional<int32_t> Tokenizer::bos() const {
  const auto found = parts_->roles.find("bos_token");
  return found == parts_->roles.end() ? std::nullopt : std::optional(found->second);
}

std::vector<int32_t> Tokenizer::end_tokens() const {
  std::vector<int32_t> named;
  for (const char* role : {"eos_token", "eot_token", "eom_token"}) parts_->append_role(role, named);
  std::set<int32_t> ids(named.begin(), named.end());
  for (const int32_t id : parts_->special) {
    if (is_end_token(parts_->token(id))) ids.insert(id);
  }
  return {ids.begin(), ids.end()};
}

std::string Tokenizer::chat_prompt(const std::vector<Message>& messages) const {
  jinja::List turns;
  for (const auto& [role, content] : messages) {
    check_utf8(role, "chat_prompt: a message's role");
    check_utf8(content, "chat_prompt: a message");
    turns.emplace_back(jinja::Mapping{{"role", role}, {"content", content}});
  }
  jinja::Mapping variables = {
      {"messages", turns}, {"add_generation_prompt", true}, {"tools", jinja::Value()}, {"documents", jinja::Value()}};
  for (const auto& [role, id] : parts_->roles) variables.emplace_back(role, repaired(parts_->token(id)));
  try {
    const std::optional<std::string> source = parts_->chat_template ? parts_->chat_template() : std::nullopt;
    if (source) return jinja::render(*source, variables);
  } catch (const ValueError& error) {
    fail<ValueError>("{}: the chat template: {}", parts_->name, error.what());
  }
  fail<ValueError>("{} has no chat template; it can continue a text, but chat needs an instruction-tuned model",
                   parts_->name);
}

TextStream::TextStream(const Tokenizer& tokenizer, std::span<const int32_t> prompt) : parts_(tokenizer.parts_) {
  for (const int32_t id : prompt) push(id);
}

std::string TextStream::push(int32_t id) {
  if (parts_->token(id).empty() || parts_->special.contains(id)) return {};
  // Decoders treat a text's first token differently, so a token's text is what it adds to that of the one before.
  std::vector<std::string> tokens;
  if (previous_) tokens.emplace_back(parts_->token(*previous_));
  const size_t before = parts_->decoder(tokens, BrokenBytes::kKeep).size();
  tokens.emplace_back(parts_->token(id));
  const std::string both = parts_->decoder(std::move(tokens), BrokenBytes::kKeep);
  held_.append(both, std::min(before, both.size()));
  previous_ = id;

  const size_t whole = held_.size() - incomplete_suffix(held_);
  std::string text = repaired(std::string_view(held_).substr(0, whole));
  held_.erase(0, whole);
  return text;
}

std::string TextStream::finish() {
  previous_.reset();
  return repaired(std::exchange(held_, {}));
}

}  // namespace gradine
