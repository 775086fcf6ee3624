#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace treefold {

enum class ErrorKind : std::uint8_t {
  InvalidArgument,    ///< A shape, size or option that the call cannot take.
  InvalidAxis,        ///< An axis that is out of range or repeated.
  InvalidType,        ///< An element type that the call cannot take.
  InvalidFormat,      ///< Text or bytes that are not what they claim to be.
  Io,                 ///< The operating system refused to read or write a file.
  OutOfMemory,        ///< The host or a device has too little memory.
  Unavailable,        ///< A device or optional library is missing, or cannot keep the promise.
  PlanesUnavailable,  ///< The strategy asks for planes on a device that has none.
  ImprecisePlaneDim,  ///< The strategy asks for planes on a device whose plane width varies.
  Mismatch,           ///< Ranks or partial states disagree about what they reduce.
  Timeout,            ///< A rank did not arrive by the deadline.
  Backend,            ///< A driver, compiler or transport failed.
};

/// What every Treefold function throws. The message names the cause and the offending value.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace treefold
