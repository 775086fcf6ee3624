// JSON and MessagePack as one kind of value. This folder alone includes the JSON library.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace treefold::serial {

struct Value;
struct Member;
using Array = std::vector<Value>;
using Object = std::vector<Member>;  ///< In the order written. No key is repeated.

/// An integer is an `int64_t` only if it is negative.
struct Value : std::variant<std::monostate, bool, std::uint64_t, std::int64_t, double, std::string,
                            Array, Object> {
  using variant::variant;
};

struct Member {
  std::string key;
  Value value;
};

inline Value integer(std::int64_t number) {
  return number < 0 ? Value(number) : Value(static_cast<std::uint64_t>(number));
}

/// What bounds the time and memory that a document can cost.
struct Limits {
  std::size_t bytes = 0;
  std::size_t values = 0;
  std::size_t depth = 0;
};

/// These throw `InvalidFormat` on bad syntax, a repeated key or anything past the limits.
Value parse_json(std::string_view text, const Limits& limits);
Value parse_msgpack(std::span<const std::uint8_t> bytes, const Limits& limits);

/// Without spaces. Throws `InvalidArgument` on a string that is not UTF-8.
std::string to_json(const Value& value);
std::vector<std::uint8_t> to_msgpack(const Value& value);

}  // namespace treefold::serial
