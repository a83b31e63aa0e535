// Running other programs, such as compilers.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gradine::internal {

/// The path of the first of `names` that is an executable file, or is one in PATH.
std::optional<std::string> find_program(const std::vector<std::string>& names);

/// Runs `command`, with no shell, and gives what it printed. Throws an Error with that unless it succeeds.
std::string run_program(const std::vector<std::string>& command);

/// A private folder, which is removed with its contents.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::string& path() const { return folder_; }
  std::string path(std::string_view name) const;
  /// Gives the file's path.
  std::string write(std::string_view name, std::string_view contents) const;
  std::string read(std::string_view name) const;

 private:
  std::string folder_;
};

}  // namespace gradine::internal
