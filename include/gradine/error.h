// The exceptions that Gradine throws. After any of them the library still works and no tensor has lost its value.
#pragma once

#include <stdexcept>
#include <string>

namespace gradine {

/// The base of all of them. Python sees a RuntimeError.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// An argument has the wrong shape or value.
class ValueError : public Error {
 public:
  using Error::Error;
};

/// An axis or an index is out of range.
class IndexError : public Error {
 public:
  using Error::Error;
};

/// An argument has the wrong dtype or kind.
class TypeError : public Error {
 public:
  using Error::Error;
};

/// A device cannot supply the memory that was asked for.
class MemoryError : public Error {
 public:
  using Error::Error;
};

/// The system refused to open, read or write a file. Python sees an OSError of the matching kind.
class FileError : public Error {
 public:
  FileError(const std::string& message, int code) : Error(message), code_(code) {}
  /// The value of errno.
  int code() const { return code_; }

 private:
  int code_;
};

}  // namespace gradine
