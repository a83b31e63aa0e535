// Unpacking deflate and gzip into memory, which grows with what comes out and never with what a header claims.
#pragma once

#include "io/source.h"

namespace gradine::internal {

/// How many bytes an archive of `bytes` may unpack to.
constexpr int64_t most_unpacked(int64_t bytes) { return (int64_t{4} << 30) + 100 * bytes; }

/// A bare deflate stream, which must give exactly `bytes` with that CRC-32.
Source inflate_checked(const Source& packed, int64_t bytes, uint32_t checksum);

inline bool is_gzip(const Source& source) { return source.view().starts_with("\x1F\x8B\x08"); }
Source gunzip(const Source& packed);

}  // namespace gradine::internal
