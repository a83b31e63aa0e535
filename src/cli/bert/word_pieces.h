// Learning a WordPiece vocabulary from text.
#pragma once

#include <cstdint>
#include <string>

#include "cli/bert/text_files.h"

namespace gradine::internal::bert {

/// The contents of an uncased vocab.txt with at most `size` tokens: BERT's five marks, the text's characters, and then
/// what comes of joining the most frequent pair of neighbours again and again, while one occurs twice.
std::string learn_word_pieces(const TextFiles& text, int64_t size);

}  // namespace gradine::internal::bert
