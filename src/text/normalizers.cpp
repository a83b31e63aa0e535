#include <algorithm>

#include "text/pattern.h"
#include "text/stages.h"
#include "text/unicode.h"

namespace gradine::internal {
namespace {

constexpr std::pair<std::string_view, NormalForm> kForms[] = {
    {"NFD", NormalForm::kNfd}, {"NFC", NormalForm::kNfc}, {"NFKD", NormalForm::kNfkd}, {"NFKC", NormalForm::kNfkc}};

/// The ideographs that BERT takes as words of their own.
bool is_ideograph(char32_t code) {
  constexpr std::pair<char32_t, char32_t> kBlocks[] = {{0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},
                                                       {0x20000, 0x2A6DF}, {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF},
                                                       {0x2F800, 0x2FA1F}};
  return code >= 0x3400 &&
         std::ranges::any_of(kBlocks, [&](const auto& block) { return code >= block.first && code <= block.second; });
}

std::string without(std::string_view text, bool (*is_unwanted)(char32_t)) {
  return replaced(text, character_pattern(is_unwanted), "");
}

Normalizer bert_normalizer(const Json& step) {
  const bool cleans = step.get<bool>("clean_text", true);
  const bool parts_ideographs = step.get<bool>("handle_chinese_chars", true);
  const bool lowers = step.get<bool>("lowercase", true);
  const bool strips_accents = step.get<bool>("strip_accents", lowers);
  return [=](std::string_view text) {
    std::string result;
    result.reserve(text.size());
    for_each_character(text, [&](char32_t code, std::string_view bytes) {
      if (code >= ' ' && code < 0x7F) return append(result, code);
      if (cleans && (is_control(code) || code == kReplacement)) {
        if (code == '\t' || code == '\n' || code == '\r') result += ' ';
      } else if (cleans && is_space(code)) {
        result += ' ';
      } else if (parts_ideographs && is_ideograph(code)) {
        result.append(" ").append(bytes).append(" ");
      } else {
        result += bytes;
      }
    });
    if (strips_accents) result = without(normal_form(result, NormalForm::kNfd), is_nonspacing_mark);
    if (lowers) result = lowercase(result);
    return result;
  };
}

Normalizer read_step(const Json& step) {
  const std::string& type = step.get<std::string>("type");
  for (const auto& form : kForms) {
    if (type == form.first) return [form](std::string_view text) { return normal_form(text, form.second); };
  }
  if (type == "BertNormalizer") return bert_normalizer(step);
  if (type == "Lowercase") return lowercase;
  if (type == "StripAccents") return [](std::string_view text) { return without(text, is_mark); };
  if (type == "Prepend") {
    return [prefix = insertion(step, "prepend")](std::string_view text) {
      return text.empty() ? std::string() : prefix + std::string(text);
    };
  }
  if (type == "Replace") {
    return [pattern = read_pattern(step.at("pattern")), content = insertion(step, "content")](std::string_view text) {
      return replaced(text, pattern, content);
    };
  }
  if (type == "Strip") {
    return [left = step.get<bool>("strip_left"), right = step.get<bool>("strip_right")](std::string_view text) {
      if (left) text = without_leading(text, is_space);
      return std::string(right ? without_trailing(text, is_space) : text);
    };
  }
  refuse_step("normaliser", type);
}

}  // namespace

Normalizer read_normalizer(const Json& description) {
  std::vector<Normalizer> steps;
  for (const Json* step : steps_of(description, "normalizers")) steps.push_back(read_step(*step));
  return [steps](std::string_view text) {
    std::string result(text);
    for (const Normalizer& step : steps) {
      result = step(result);
      check_growth(text.size(), result.size());
    }
    return result;
  };
}

}  // namespace gradine::internal
