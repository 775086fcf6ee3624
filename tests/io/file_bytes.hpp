// Files made by hand, so that they can be wrong.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace treefold::test {

inline std::string little_endian(std::uint64_t value, int size) {
  return {reinterpret_cast<const char*>(&value), static_cast<std::size_t>(size)};
}

inline std::string npy_bytes(const std::string& dict, const std::string& data = "") {
  return "\x93NUMPY" + little_endian(2, 2) + little_endian(dict.size(), 4) + dict + data;
}

inline std::string npy_dict(const std::string& descr, const std::string& shape,
                            bool fortran = false) {
  return "{'descr': " + descr + ", 'fortran_order': " + (fortran ? "True" : "False") +
         ", 'shape': " + shape + "}";
}

inline std::string safetensors_bytes(const std::string& members, const std::string& data) {
  return little_endian(members.size() + 2, 8) + "{" + members + "}" + data;
}

/// One member of a safetensors header.
inline std::string member(const std::string& name, const std::string& type,
                          const std::string& shape, const std::string& offsets) {
  return '"' + name + R"(":{"dtype":")" + type + R"(","shape":)" + shape + R"(,"data_offsets":)" +
         offsets + "}";
}

}  // namespace treefold::test
