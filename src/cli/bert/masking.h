// Examples from text, real or synthetic. The text is cut into passages that each fill a sequence. Every epoch shuffles
// them, and splits, pairs and masks each one anew.
#pragma once

#include "cli/bert/examples.h"
#include "cli/bert/text_files.h"
#include "gradine/tokenizer.h"

namespace gradine::internal::bert {

/// `length` counts [CLS] and both [SEP]. If `held_out` has no files, passages from all over `text` are held out.
Data text_data(const TextFiles& text, const TextFiles& held_out, const Tokenizer& tokenizer, int64_t length,
               uint64_t seed);

/// A language with something to learn: each passage has one of a few topics, and each topic ranks the tokens in its own
/// way for Zipf's law.
Data synthetic_data(int64_t vocabulary_size, int64_t length, uint64_t seed);

}  // namespace gradine::internal::bert
