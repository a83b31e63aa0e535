// zip and tar. Listing one checks where every member lies, and unpacks none of a zip's.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "gradine/state.h"
#include "io/source.h"

namespace gradine::internal {

struct ArchiveMember {
  std::string name;
  int64_t bytes = 0;
  /// Gives at least so many of its first bytes. Empty for a tar's folders, symbolic links and devices.
  std::function<Source(int64_t)> open_start;
  /// For a hard link, the place in the list of the member that it is another name for.
  std::optional<size_t> original;

  /// What is not compressed stays in the file.
  Source open() const { return open_start(bytes); }
};

using Archive = std::vector<ArchiveMember>;

bool is_zip(const Source& source);
/// Also zip64. A member that is encrypted, or is neither stored nor deflated, is refused when it is opened.
Archive list_zip(const Source& source);

bool is_tar(const Source& source);
/// Version 7, ustar, GNU and pax. One that is gzipped is unpacked into memory.
Archive list_tar(const Source& source);

/// The bytes of each member that has any, as uint8.
nn::State extract(const Archive& archive);

}  // namespace gradine::internal
