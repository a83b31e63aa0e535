// A decoder's configuration, from GGUF's metadata or from config.json. What would change the results and is not
// supported is a ValueError that names it.
#pragma once

#include "io/json.h"
#include "models/decoder.h"

namespace gradine::internal {

/// The vocabulary is left for the embedding to tell.
DecoderConfig config_from_gguf(const Json& metadata);
DecoderConfig config_from_json(const Json& json);

}  // namespace gradine::internal
