#include "text/byte_alphabet.h"
#include "text/pattern.h"
#include "text/stages.h"
#include "text/unicode.h"

namespace gradine::internal {
namespace {

using Tokens = std::vector<std::string>;
using Step = std::function<void(Tokens&, BrokenBytes)>;

std::string joined(const Tokens& tokens, std::string_view separator = "") {
  std::string text;
  for (const std::string& token : tokens) text.append(&token == tokens.data() ? "" : separator).append(token);
  return text;
}

void fuse(Tokens& tokens, BrokenBytes) { tokens = {joined(tokens)}; }

void byte_level(Tokens& tokens, BrokenBytes broken) {
  for (std::string& token : tokens) token = from_printable(token).value_or(token);
  fuse(tokens, broken);
}

void byte_fallback(Tokens& tokens, BrokenBytes broken) {
  Tokens result;
  for (size_t at = 0; at < tokens.size();) {
    std::string bytes;
    for (; at < tokens.size() && from_byte_token(tokens[at]); ++at) bytes += *from_byte_token(tokens[at]);
    if (bytes.empty()) {
      result.push_back(std::move(tokens[at++]));
    } else if (broken == BrokenBytes::kKeep || is_utf8(bytes)) {
      result.push_back(std::move(bytes));
    } else {
      result.insert(result.end(), bytes.size(), "\uFFFD");
    }
  }
  tokens = std::move(result);
}

Step word_piece(const Json& step) {
  return [prefix = step.get<std::string>("prefix", "##"), cleans = step.get<bool>("cleanup", true)](Tokens& tokens,
                                                                                                    BrokenBytes) {
    constexpr std::pair<std::string_view, std::string_view> kTidier[] = {
        {" .", "."},   {" ?", "?"},           {" !", "!"},   {" ,", ","},     {" ' ", "'"},   {" n't", "n't"},
        {" 'm", "'m"}, {" do not", " don't"}, {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"}};
    for (std::string& token : tokens) {
      if (&token != tokens.data()) token = token.starts_with(prefix) ? token.substr(prefix.size()) : " " + token;
      for (const auto& [loose, tidy] : kTidier) {
        if (cleans && token.find(loose) != std::string::npos) token = replaced(token, loose, tidy);
      }
    }
  };
}

Step metaspace(const Json& step) {
  return [mark = literal_pattern(step.get<std::string>("replacement")), prepends = prepend_scheme(step) != "never"](
             Tokens& tokens, BrokenBytes) {
    for (std::string& token : tokens) token = replaced(token, mark, prepends && &token == tokens.data() ? "" : " ");
  };
}

Step word_ends(const Json& step) {
  return [suffix = literal_pattern(step.get<std::string>("suffix"))](Tokens& tokens, BrokenBytes) {
    for (std::string& token : tokens) token = replaced(token, suffix, &token == &tokens.back() ? "" : " ");
  };
}

Step replace(const Json& step) {
  return
      [pattern = read_pattern(step.at("pattern")), content = insertion(step, "content")](Tokens& tokens, BrokenBytes) {
        for (std::string& token : tokens) {
          const size_t valid = valid_prefix(token);
          token = replaced(std::string_view(token).substr(0, valid), pattern, content) + token.substr(valid);
        }
      };
}

Step strip(const Json& step) {
  return [content = step.get<std::string>("content"), start = step.get<int64_t>("start"),
          stop = step.get<int64_t>("stop")](Tokens& tokens, BrokenBytes) {
    if (content.empty()) return;
    for (std::string& token : tokens) {
      std::string_view kept = token;
      for (int64_t count = 0; count < start && kept.starts_with(content); ++count) kept.remove_prefix(content.size());
      for (int64_t count = 0; count < stop && kept.ends_with(content); ++count) kept.remove_suffix(content.size());
      token = std::string(kept);
    }
  };
}

Step read_step(const Json& step) {
  const std::string& type = step.get<std::string>("type");
  if (type == "ByteLevel") return byte_level;
  if (type == "ByteFallback") return byte_fallback;
  if (type == "Fuse") return fuse;
  if (type == "WordPiece") return word_piece(step);
  if (type == "Metaspace") return metaspace(step);
  if (type == "BPEDecoder") return word_ends(step);
  if (type == "Replace") return replace(step);
  if (type == "Strip") return strip(step);
  refuse_step("decoder", type);
}

size_t total_size(const Tokens& tokens) {
  size_t size = 0;
  for (const std::string& token : tokens) size += token.size();
  return size;
}

}  // namespace

TokenDecoder read_decoder(const Json& description) {
  std::vector<Step> steps;
  for (const Json* step : steps_of(description, "decoders")) steps.push_back(read_step(*step));
  return [steps, separator = description.is<std::nullptr_t>() ? " " : ""](Tokens tokens, BrokenBytes broken) {
    const size_t original = total_size(tokens);
    for (const Step& step : steps) {
      step(tokens, broken);
      check_growth(original, total_size(tokens));
    }
    const std::string bytes = joined(tokens, separator);
    return broken == BrokenBytes::kKeep ? bytes : repaired(bytes);
  };
}

}  // namespace gradine::internal
