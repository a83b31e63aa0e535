// The exceptions that Gradine throws. After any of them the library still works and no tensor has lost its value.
#pragma once

#include <stdexcept>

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

}  // namespace gradine
