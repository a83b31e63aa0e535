// The bytes that a parser reads: a file, a tensor, or a part of either. Every access is checked against their size, and
// a refusal is a ValueError that begins with their name.
#pragma once

#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "gradine/disk.h"
#include "support/fail.h"

namespace gradine::internal {

class Source {
 public:
  static Source open(const std::string& path) { return {map_file(path), path}; }
  /// `bytes` may have any shape and dtype. Without a name, it takes its file's.
  Source(const Tensor& bytes, std::string name = {});  // NOLINT(google-explicit-constructor): it is one
  /// Memory that does not change, and lasts as long as its keeper.
  Source(Bytes memory, std::string name);

  const std::string& name() const { return name_; }
  const Tensor& bytes() const { return bytes_; }
  int64_t size() const { return std::ssize(view_); }
  std::string_view view() const { return view_; }
  bool is_in_file() const;

  // `what` names the thing that is wanted, as in "the header" or "tensor 'bias'".
  std::string_view view(int64_t offset, int64_t count, std::string_view what) const;
  /// Its name is "this name: what".
  Source part(int64_t offset, int64_t count, std::string_view what) const;
  /// The row-major, little-endian elements at `offset`. In a file they stay there, unless they are bools.
  Tensor tensor(int64_t offset, const std::vector<int64_t>& sizes, DType dtype, std::string_view what) const;
  /// The product of `sizes`. It refuses a negative size, more than 64 of them, and a product that might overflow.
  int64_t count_elements(const std::vector<int64_t>& sizes, std::string_view what) const;

  template <class... Arguments>
  [[noreturn]] void refuse(fmt::format_string<Arguments...> format, Arguments&&... arguments) const {
    fail<ValueError>("{}: {}", name_, fmt::format(format, std::forward<Arguments>(arguments)...));
  }
  /// For bytes that do not begin as `expected`, such as "a GGUF file", does. It says what they are instead if it can
  /// tell: nothing, a Git LFS pointer or a web page.
  [[noreturn]] void refuse_as_not(std::string_view expected) const;

 private:
  Tensor bytes_;
  std::string name_;
  Bytes memory_;
  std::string_view view_;
};

/// Reads a source from front to back.
class Cursor {
 public:
  explicit Cursor(const Source& source, int64_t offset = 0) : source_(source), offset_(offset) {}

  int64_t offset() const { return offset_; }
  int64_t left() const { return source_.size() - offset_; }
  std::string_view take(int64_t count, std::string_view what) {
    const std::string_view taken = source_.view(offset_, count, what);
    offset_ += count;
    return taken;
  }
  /// A little-endian number.
  template <class Number>
  Number next(std::string_view what) {
    Number number;
    std::memcpy(&number, take(sizeof number, what).data(), sizeof number);
    return number;
  }

 private:
  const Source& source_;
  int64_t offset_;
};

/// Runs `work`, and puts `name` before any ValueError of its, which does not know where its subject came from.
template <class Work>
auto naming(std::string_view name, const Work& work) {
  try {
    return work();
  } catch (const ValueError& error) {
    fail<ValueError>("{}: {}", name, error.what());
  }
}

}  // namespace gradine::internal
