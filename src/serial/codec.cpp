#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/fail.hpp"
#include "serial/value.hpp"

namespace treefold::serial {
namespace {

using Json = nlohmann::ordered_json;

/// Drops the library's "[json.exception.NAME] ", and the unbounded input that it may quote.
std::string_view cause_of(const Json::exception& error) {
  const std::string_view message = error.what();
  return message.substr(message.find("] ") + 2, 200);
}

/// Builds a value from the parser's events, so that the limits hold while it parses.
class Builder {
 public:
  Builder(std::string_view format, const Limits& limits) : format_(format), limits_(limits) {}

  bool null() { return add({}); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(integer(value)); }
  bool number_unsigned(std::uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  bool binary(Json::binary_t& /*value*/) { refuse("binary and extension values are not used"); }

  bool start_array(std::size_t /*size*/) { return open(Array{}); }
  bool start_object(std::size_t /*size*/) { return open(Object{}); }
  bool end_array() { return close(); }

  bool key(std::string& key) {
    std::get<Object>(open_.back()).push_back({std::move(key), {}});
    return true;
  }

  bool end_object() {
    std::vector<std::string_view> keys;
    for (const Member& member : std::get<Object>(open_.back())) keys.emplace_back(member.key);
    std::sort(keys.begin(), keys.end());
    const auto repeated = std::adjacent_find(keys.begin(), keys.end());
    if (repeated != keys.end()) refuse(fmt::format("the key \"{:.200}\" is repeated", *repeated));
    return close();
  }

  bool parse_error(std::size_t /*at*/, const std::string& /*token*/, const Json::exception& error) {
    refuse(cause_of(error));
  }

  Value parse(std::string_view bytes, Json::input_format_t format) && {
    if (bytes.size() > limits_.bytes) {
      refuse(fmt::format("it has {} bytes; the limit is {}", bytes.size(), limits_.bytes));
    }
    Json::sax_parse(bytes.data(), bytes.data() + bytes.size(), this, format);
    return std::move(root_);
  }

 private:
  [[noreturn]] void refuse(std::string_view cause) const {
    fail(ErrorKind::InvalidFormat, "bad {}: {}", format_, cause);
  }

  bool open(Value container) {
    if (open_.size() == limits_.depth) {
      refuse(fmt::format("it nests more than {} levels deep", limits_.depth));
    }
    open_.push_back(std::move(container));
    return true;
  }

  bool close() {
    Value container = std::move(open_.back());
    open_.pop_back();
    return add(std::move(container));
  }

  bool add(Value value) {
    if (++count_ > limits_.values) refuse(fmt::format("it has over {} values", limits_.values));
    if (open_.empty()) {
      root_ = std::move(value);
    } else if (auto* array = std::get_if<Array>(&open_.back())) {
      array->push_back(std::move(value));
    } else {
      std::get<Object>(open_.back()).back().value = std::move(value);
    }
    return true;
  }

  std::string_view format_;
  Limits limits_;
  std::vector<Value> open_;
  std::size_t count_ = 0;
  Value root_;
};

struct ToNlohmann {
  Json operator()(const Value& value) const {
    return std::visit(*this, static_cast<const Value::variant&>(value));
  }
  Json operator()(std::monostate /*null*/) const { return nullptr; }
  Json operator()(const Array& array) const {
    Json result = Json::array();
    for (const Value& item : array) result.push_back((*this)(item));
    return result;
  }
  Json operator()(const Object& object) const {
    Json result = Json::object();
    for (const Member& member : object) result[member.key] = (*this)(member.value);
    return result;
  }
  Json operator()(const auto& scalar) const { return scalar; }
};

}  // namespace

Value parse_json(std::string_view text, const Limits& limits) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    fail(ErrorKind::InvalidFormat, "bad JSON: the text is UTF-16; save it as UTF-8");
  }
  // The library would take a NUL for the end of the text, and ignore what follows.
  if (const std::size_t at = text.substr(0, limits.bytes).find('\0'); at != text.npos) {
    fail(ErrorKind::InvalidFormat, "bad JSON: byte {} is a NUL", at);
  }
  return Builder("JSON", limits).parse(text, Json::input_format_t::json);
}

Value parse_msgpack(std::span<const std::uint8_t> bytes, const Limits& limits) {
  const std::string_view chars(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return Builder("MessagePack", limits).parse(chars, Json::input_format_t::msgpack);
}

std::string to_json(const Value& value) {
  try {
    return ToNlohmann{}(value).dump();
  } catch (const Json::exception& error) {
    fail(ErrorKind::InvalidArgument, "cannot write JSON: {}", cause_of(error));
  }
}

std::vector<std::uint8_t> to_msgpack(const Value& value) {
  return Json::to_msgpack(ToNlohmann{}(value));
}

}  // namespace treefold::serial
