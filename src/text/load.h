// Finds a tokeniser's files and reads them.
#pragma once

#include "text/parts.h"

namespace gradine::internal {

/// `model` is a name, a folder or a file. Beside a file that is not GGUF, its companions are read too.
TokenizerParts load_tokenizer(const std::string& model);

}  // namespace gradine::internal
