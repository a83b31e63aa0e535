// Unpacking deflate and gzip into memory, which grows with what comes out and never with what a header claims.
#pragma once

#include "io/source.h"

namespace gradine::internal {

/// Refuses an archive that would unpack to far more than any real one of its size.
void check_unpacked_size(const Source& archive, uint64_t bytes);

/// The first `bytes` of a bare deflate stream, or all if it has fewer.
Source inflate_start(const Source& packed, int64_t bytes);
/// A bare deflate stream, which must give exactly `bytes` with that CRC-32.
Source inflate_checked(const Source& packed, int64_t bytes, uint32_t checksum);

inline bool is_gzip(const Source& source) { return source.view().starts_with("\x1F\x8B\x08"); }
Source gunzip(const Source& packed);

}  // namespace gradine::internal
