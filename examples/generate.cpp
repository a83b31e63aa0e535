// Continues a text with GPT-2, and prints it as it comes.
//
//     generate [TEXT]
#include <gradine/models/language_model.h>

#include <exception>
#include <iostream>

int main(int argc, char** argv) try {
  const std::string prompt = argc > 1 ? argv[1] : "The sea is";
  const gradine::models::LanguageModel model("openai-community/gpt2");
  std::cout << prompt;
  model.generate(prompt, {.tokens = 40, .top_k = 40}, [](std::string_view text) { std::cout << text << std::flush; });
  std::cout << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
