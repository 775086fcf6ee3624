#include "serial/field.hpp"

#include <algorithm>
#include <array>

#include "core/fail.hpp"

namespace treefold::serial {

template <typename Kind>
const Kind& Field::as(std::string_view expected) const {
  constexpr std::array kinds{
      "null",     "a boolean", "an integer", "a negative number", "a floating-point number",
      "a string", "an array",  "an object"};
  if (!is<Kind>()) refuse(fmt::format("expected {}, found {}", expected, kinds[value_->index()]));
  return std::get<Kind>(*value_);
}

bool Field::boolean() const { return as<bool>("true or false"); }
const std::string& Field::string() const { return as<std::string>("a string"); }
const Object& Field::members() const { return as<Object>("an object"); }

std::uint64_t Field::natural(std::uint64_t most) const {
  const auto number = as<std::uint64_t>("an integer from 0 to 2^64 - 1");
  if (number > most) refuse(fmt::format("{} is too large; the most is {}", number, most));
  return number;
}

std::int64_t Field::length() const {
  return static_cast<std::int64_t>(natural(std::numeric_limits<std::int64_t>::max()));
}

Dims Field::shape() const {
  const std::size_t rank = as<Array>("an array").size();
  if (rank > max_rank) refuse(fmt::format("it has {} axes; the limit is {}", rank, max_rank));
  Dims shape;
  for (const Field& item : items()) shape.push_back(item.length());
  return shape;
}

std::vector<Field> Field::items() const {
  std::vector<Field> fields;
  for (const Value& item : as<Array>("an array")) {
    fields.emplace_back(item, fmt::format("{}[{}]", path_, fields.size()));
  }
  return fields;
}

std::vector<Field> Field::items(std::size_t count) const {
  const std::size_t found = as<Array>("an array").size();
  if (found != count) refuse(fmt::format("expected {} items, found {}", count, found));
  return items();
}

Field Field::operator[](const Member& member) const {
  return Field(member.value,
               fmt::format("{}{}{:.200}", path_, path_.empty() ? "" : ".", member.key));
}

std::optional<Field> Field::find(std::string_view key) const {
  for (const Member& member : members()) {
    if (member.key == key) return (*this)[member];
  }
  return std::nullopt;
}

Field Field::operator[](std::string_view key) const {
  std::optional<Field> field = find(key);
  if (!field) refuse(fmt::format("the field \"{}\" is missing", key));
  return *std::move(field);
}

void Field::allow_only(std::span<const std::string_view> keys) const {
  for (const Member& member : members()) {
    if (std::find(keys.begin(), keys.end(), member.key) == keys.end()) {
      refuse(fmt::format("unknown field \"{:.200}\"", member.key));
    }
  }
}

std::pair<std::string_view, Field> Field::tagged() const {
  const Object& object = members();
  if (object.size() != 1) refuse(fmt::format("expected one field, found {}", object.size()));
  return {object[0].key, (*this)[object[0]]};
}

void Field::refuse(std::string_view cause) const {
  fail(ErrorKind::InvalidFormat, "{}{}{}", path_, path_.empty() ? "" : ": ", cause);
}

}  // namespace treefold::serial
