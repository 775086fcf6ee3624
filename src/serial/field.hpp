#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "serial/value.hpp"
#include "treefold/dims.hpp"

namespace treefold::serial {

/// A value with its path from the root, such as "records[2].key". If the value is not of the
/// kind that an accessor wants, that throws `InvalidFormat` and names the path. The value must
/// outlive the field.
class Field {
 public:
  explicit Field(const Value& value, std::string path = {})
      : value_(&value), path_(std::move(path)) {}

  template <typename Kind>
  bool is() const {
    return std::holds_alternative<Kind>(*value_);
  }

  bool boolean() const;
  const std::string& string() const;
  std::uint64_t natural(std::uint64_t most = std::numeric_limits<std::uint64_t>::max()) const;
  std::int64_t length() const;  ///< An integer from 0 to 2^63 - 1.
  Dims shape() const;

  std::vector<Field> items() const;
  std::vector<Field> items(std::size_t count) const;

  const Object& members() const;
  Field operator[](const Member& member) const;
  Field operator[](std::string_view key) const;
  std::optional<Field> find(std::string_view key) const;

  /// Refuses an object with any other key.
  void allow_only(std::span<const std::string_view> keys) const;

  /// The key and value of an object with one member, which is how a choice of forms is written.
  std::pair<std::string_view, Field> tagged() const;

  /// Throws `InvalidFormat`, with the path before `cause`.
  [[noreturn]] void refuse(std::string_view cause) const;

 private:
  template <typename Kind>
  const Kind& as(std::string_view expected) const;

  const Value* value_;
  std::string path_;
};

}  // namespace treefold::serial
