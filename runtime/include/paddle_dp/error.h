#pragma once

#include <stdexcept>

namespace paddle_dp {

/// The base of every exception that the library throws.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A call or a setting that cannot work as given. Nothing was changed.
class InvalidArgument : public Error {
 public:
  using Error::Error;
};

/// A file that is missing, damaged or of the wrong kind. The message starts with its path.
class FileError : public Error {
 public:
  using Error::Error;
};

/// Training whose numbers are no longer finite, or have blown up. The message says where it began and how to go on.
class Diverged : public Error {
 public:
  using Error::Error;
};

/// A device that is missing, out of memory or has failed.
class DeviceError : public Error {
 public:
  using Error::Error;
};

}  // namespace paddle_dp
