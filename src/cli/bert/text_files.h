// Plain text to train on: UTF-8 with or without a byte order mark, and any line ends.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace gradine::internal::bert {

class TextFiles {
 public:
  /// Each is a file, or a folder whose files are taken at any depth, in the order of their names. In a folder, hidden
  /// and empty files are passed over, as are a second link to a file and the folders of runs.
  explicit TextFiles(const std::vector<std::string>& given);

  const std::vector<std::string>& paths() const { return paths_; }
  /// For messages.
  const std::string& name() const { return name_; }

 private:
  std::vector<std::string> paths_;
  std::string name_;
};

/// Gives a file's text in parts that end between words. It refuses a file that is not UTF-8 text, and says what it is.
void read_text(const std::string& path, const std::function<void(std::string_view)>& take);

}  // namespace gradine::internal::bert
