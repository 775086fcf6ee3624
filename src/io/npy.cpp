// The .npy format: a magic string, a version, a length, a Python dict, and the elements.
#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

#include "core/fail.hpp"
#include "core/integers.hpp"
#include "io/formats.hpp"
#include "io/little_endian.hpp"

namespace treefold::io {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "\x93NUMPY";

/// By `DType`. NumPy lacks bfloat16 and float8; theirs are the codes that ml_dtypes writes.
constexpr std::array<std::string_view, all_dtypes.size()> type_codes{
    "f8", "f4", "f2", "V2", "V1", "f1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1"};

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
    const bool quoted = rest_.starts_with('\'') || rest_.starts_with('"');
    const std::size_t end = quoted ? rest_.find(rest_[0], 1) : rest_.npos;
    if (end == rest_.npos) refuse("a string");
    const std::string_view text = rest_.substr(1, end - 1);
    skip(end + 1);
    return text;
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

[[noreturn]] void refuse_type(std::string_view code) {
  constexpr std::array<std::pair<char, std::string_view>, 7> kinds{{{'c', "complex"},
                                                                    {'f', "long double"},
                                                                    {'U', "text"},
                                                                    {'S', "bytes"},
                                                                    {'M', "datetime"},
                                                                    {'m', "timedelta"},
                                                                    {'V', "raw bytes"}}};
  if (code.starts_with('O')) {
    fail(ErrorKind::InvalidType,
         "it holds pickled Python objects, which can run code when loaded; if you trust it, load "
         "it with allow_pickle=True and save arrays of numbers with numpy.save");
  }
  const auto* kind = std::ranges::find_if(kinds, [&](auto k) { return code.starts_with(k.first); });
  fail(ErrorKind::InvalidType, "unsupported type '{}' ({})", code.substr(0, 40),
       kind == kinds.end() ? "unknown" : kind->second);
}

DType parse_type(std::string_view code, std::optional<DType> void_dtype) {
  if (void_dtype && code == fmt::format("V{}", size_of(*void_dtype))) return *void_dtype;
  if (code == "V1") {
    fail(ErrorKind::InvalidType,
         "its type 'V1' stands for any one-byte type that NumPy lacks; name it with the void-dtype "
         "option, for example as float8_e4m3fn");
  }
  for (const DType type : all_dtypes) {
    if (code == type_codes[static_cast<int>(type)] || code == to_string(type)) return type;
  }
  refuse_type(code);
}

Entry parse_dict(std::string_view text, std::optional<DType> void_dtype) {
  std::optional<std::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<Dims> shape;
  Scanner scanner(text);
  for (scanner.expect("{"); !scanner.accept("}"); scanner.end_item("}")) {
    const std::string_view key = scanner.string();
    scanner.expect(":");
    if (key == "descr" && !descr) {
      if (scanner.accept("[")) fail(ErrorKind::InvalidType, "unsupported type: a structured array");
      descr = scanner.string();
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
  const bool has_order = descr->find_first_of("<>|=") == 0;
  const DType type = parse_type(descr->substr(has_order ? 1 : 0), void_dtype);
  return {.spec = {type, *shape},
          .fortran_order = *fortran_order,
          .byte_swapped = descr->starts_with('>') && size_of(type) > 1};
}

}  // namespace

Entry read_npy(std::string_view start, std::int64_t size, std::optional<DType> void_dtype) {
  if (!magic.starts_with(start.substr(0, magic.size()))) {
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

  Entry entry = parse_dict(start.substr(begin, length), void_dtype);
  entry.offset = static_cast<std::int64_t>(begin + length);
  if (entry.spec.bytes() > size - entry.offset) {
    fail(ErrorKind::InvalidFormat, "it is cut short: {} {} needs {} bytes of data, and it has {}",
         to_string(entry.spec.dtype), to_string(entry.spec.shape), entry.spec.bytes(),
         size - entry.offset);
  }
  return entry;
}

std::string npy_header(const TensorSpec& spec) {
  constexpr std::int64_t preamble_bytes = 10;
  constexpr std::int64_t alignment = 64;
  const std::string shape = to_string(spec.shape);
  const bool orderless = size_of(spec.dtype) == 1 && !is_float(spec.dtype);
  std::string dict =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  orderless ? '|' : '<', type_codes[static_cast<int>(spec.dtype)],
                  shape.substr(1, shape.size() - 2), spec.shape.size() == 1 ? "," : "");
  const std::int64_t length =
      round_up(preamble_bytes + std::ssize(dict) + 1, alignment) - preamble_bytes;
  dict.resize(length - 1, ' ');
  return fmt::format("{}\1{}{}{}{}\n", magic, '\0', static_cast<char>(length & 0xff),
                     static_cast<char>(length >> 8), dict);
}

}  // namespace treefold::io
