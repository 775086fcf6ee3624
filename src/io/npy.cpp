// The .npy format: a magic string, a version, a length, a Python dict, and the elements.
#include <algorithm>
#include <bit>
#include <charconv>

#include "core/fail.hpp"
#include "core/integers.hpp"
#include "io/formats.hpp"
#include "io/little_endian.hpp"
#include "io/npy_types.hpp"

namespace treefold::io {
namespace {

static_assert(std::endian::native == std::endian::little);

/// Reads the few Python literals that a header holds.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) { skip(0); }

  bool at_end() const { return rest_.empty(); }

  bool accept(std::string_view token) {
    if (!rest_.starts_with(token)) return false;
    skip(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) refuse(fmt::format("'{}'", token));
  }

  /// Moves past the comma after an item, which the last one may lack.
  void end_item(std::string_view closer) {
    if (!accept(",") && !rest_.starts_with(closer)) refuse(fmt::format("',' or '{}'", closer));
  }

  std::string_view string() {
    accept("u");  // Python 2 marked Unicode strings.
    const bool quoted = rest_.starts_with('\'') || rest_.starts_with('"');
    const std::size_t end = quoted ? rest_.find(rest_[0], 1) : rest_.npos;
    if (end == rest_.npos) refuse("a string");
    const std::string_view text = rest_.substr(1, end - 1);
    skip(end + 1);
    return text;
  }

  /// A string without its quotes, or the whole text of a list, which describes a record's fields.
  std::string_view type() {
    if (!rest_.starts_with('[')) return string();
    const std::string_view start = rest_;
    for (int depth = 0; !at_end();) {
      const char next = rest_[0];
      if (next == ']' && --depth == 0) {
        const std::string_view list = start.substr(0, start.size() - rest_.size() + 1);
        skip(1);
        return list;
      }
      depth += next == '[' ? 1 : 0;
      if (next == '\'' || next == '"') {
        string();
      } else {
        skip(1);
      }
    }
    refuse("']'");
  }

  bool boolean() {
    if (accept("True")) return true;
    if (!accept("False")) refuse("True or False");
    return false;
  }

  Dims shape() {
    Dims shape;
    for (expect("("); !accept(")"); end_item(")")) {
      if (shape.size() == max_rank) {
        fail(ErrorKind::InvalidFormat, "its rank is above the limit of {} axes", max_rank);
      }
      shape.push_back(length());
    }
    return shape;
  }

  [[noreturn]] void refuse(std::string_view expected) const {
    fail(ErrorKind::InvalidFormat, "bad .npy header: expected {} at \"{}\"", expected,
         rest_.substr(0, 24));
  }

 private:
  std::int64_t length() {
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc{} || value < 0) refuse("a length from 0 to 2^63 - 1");
    skip(end - rest_.data());
    accept("L");  // Python 2 marked long integers.
    return value;
  }

  void skip(std::size_t count) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n", count), rest_.size()));
  }

  std::string_view rest_;
};

NpyDict parse_dict(std::string_view text) {
  std::optional<std::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<Dims> shape;
  Scanner scanner(text);
  for (scanner.expect("{"); !scanner.accept("}"); scanner.end_item("}")) {
    const std::string_view key = scanner.string();
    scanner.expect(":");
    if (key == "descr" && !descr) {
      descr = scanner.type();
    } else if (key == "fortran_order" && !fortran_order) {
      fortran_order = scanner.boolean();
    } else if (key == "shape" && !shape) {
      shape = scanner.shape();
    } else {
      fail(ErrorKind::InvalidFormat, "bad .npy header: the key '{}' is unknown or repeated",
           key.substr(0, 40));
    }
  }
  if (!scanner.at_end()) scanner.refuse("the end");
  if (!descr || !fortran_order || !shape) {
    fail(ErrorKind::InvalidFormat, "bad .npy header: it needs descr, fortran_order and shape");
  }
  return {*descr, *fortran_order, *shape};
}

}  // namespace

Entry read_npy(std::string_view start, std::int64_t size, std::optional<DType> void_dtype) {
  if (!npy_magic.starts_with(start.substr(0, npy_magic.size()))) {
    fail(ErrorKind::InvalidFormat, "it is not an .npy array");
  }
  const std::uint64_t major = little_endian(start, 6, 1);
  const std::uint64_t minor = little_endian(start, 7, 1);
  if (major < 1 || major > 3 || minor != 0) {
    fail(ErrorKind::InvalidFormat, "unknown .npy version {}.{}; 1.0 to 3.0 are read", major, minor);
  }
  const std::size_t begin = major == 1 ? 10 : 12;
  const std::uint64_t length = little_endian(start, 8, begin - 8);
  if (length > max_npy_header_bytes) {
    fail(ErrorKind::InvalidFormat, "its header has {} bytes; the limit is {}", length,
         max_npy_header_bytes);
  }
  if (begin + length > start.size()) {
    fail(ErrorKind::InvalidFormat, "it is cut short: its header needs {} bytes, and it has {}",
         begin + length, start.size());
  }

  const NpyDict dict = parse_dict(start.substr(begin, length));
  const auto offset = static_cast<std::int64_t>(begin + length);
  Entry entry = npy_entry(dict, size - offset, void_dtype);
  entry.offset = offset;
  if (entry.spec.bytes() > size - entry.offset) {
    fail(ErrorKind::InvalidFormat, "it is cut short: {} {} needs {} bytes of data, and it has {}",
         entry.foreign ? entry.foreign->type : std::string(to_string(entry.spec.dtype)),
         to_string(dict.shape), entry.spec.bytes(), size - entry.offset);
  }
  return entry;
}

std::vector<Entry> read_npy_arrays(std::string_view bytes, const std::string& name,
                                   std::optional<DType> void_dtype) {
  std::vector<Entry> entries{read_npy(bytes, std::ssize(bytes), void_dtype)};
  entries[0].name = name;
  for (std::int64_t at = entries[0].end(); bytes.substr(at).starts_with(npy_magic);) {
    if (entries.size() == max_tensors_per_file) {
      fail(ErrorKind::InvalidFormat, "it has over {} arrays, the limit", max_tensors_per_file);
    }
    Entry& entry = entries.emplace_back();
    try {
      entry = read_npy(bytes.substr(at), std::ssize(bytes) - at, void_dtype);
      release(bytes.substr(at, entry.offset));
    } catch (const Error& error) {  // Where it ends is unknown, so it takes the rest of the file.
      entry = {.refusal = error, .spec = {DType::UInt8, {std::ssize(bytes) - at}}};
    }
    entry.name = fmt::format("{}#{}", name, entries.size());
    entry.offset += at;
    at = entry.end();
  }
  return entries;
}

std::string npy_header(const TensorSpec& spec) {
  constexpr std::int64_t preamble_bytes = 10;
  constexpr std::int64_t alignment = 64;
  const std::string shape = to_string(spec.shape);
  std::string dict = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 npy_descr(spec.dtype), shape.substr(1, shape.size() - 2),
                                 spec.shape.size() == 1 ? "," : "");
  const std::int64_t length =
      round_up(preamble_bytes + std::ssize(dict) + 1, alignment) - preamble_bytes;
  dict.resize(length - 1, ' ');
  return fmt::format("{}\1{}{}{}{}\n", npy_magic, '\0', static_cast<char>(length & 0xff),
                     static_cast<char>(length >> 8), dict);
}

}  // namespace treefold::io
