#include "host/guest_code.h"

#include <sys/stat.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "support/disk_cache.h"
#include "support/environment.h"
#include "support/fail.h"
#include "support/process.h"

namespace gradine::mock {

using internal::fail;

std::string guest_file(std::string_view path) {
  const std::string full_path = fmt::format("{}/{}", GRADINE_MOCK_SOURCES, path);
  const std::ifstream file(full_path);
  if (!file) fail("cannot read {}: the mocks need the source tree that they were built from", full_path);
  std::ostringstream text;
  text << file.rdbuf();
  return text.str();
}

std::string run_tool(std::string_view tool, const std::string& options, const std::vector<InputFile>& inputs) {
  const std::optional<std::string> path = internal::find_program({fmt::format("{}-19", tool), std::string(tool)});
  struct stat version{};
  if (!path || stat(path->c_str(), &version) != 0) fail("the mocks need {}: install clang-19 and lld-19", tool);

  std::string key = fmt::format("mock {} {} {} {}", *path, version.st_size, version.st_mtime, options);
  for (const auto& [name, contents] : inputs) key += fmt::format("\n{} {}\n{}", name, contents.size(), contents);
  if (std::optional<std::string> cached = internal::cache_load(key)) return *std::move(cached);

  const internal::TemporaryFolder folder;
  std::vector<std::string> command{*path, "-o", folder.path("output")};
  for (const auto& [name, contents] : inputs) command.push_back(folder.write(name, contents));
  std::istringstream words(options);
  for (std::string word; words >> word;) command.push_back(word);
  internal::run_program(command);
  std::string output = folder.read("output");
  internal::cache_store(key, output);
  return output;
}

}  // namespace gradine::mock
