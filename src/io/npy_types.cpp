// A `descr` is a byte order and a code: a letter for the kind and a size, as in "<f4". NumPy writes
// only that form, but it reads C's type letters and names too, and other writers rely on it.
#include "io/npy_types.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "core/fail.hpp"

namespace treefold::io {
namespace {

std::string code_of(DType type) {
  switch (type) {
    case DType::BFloat16: return "V2";
    case DType::Float8E4M3FN: return "V1";
    case DType::Float8E5M2: return "f1";
    case DType::Bool: return "b1";
    default: break;
  }
  const char kind = is_float(type) ? 'f' : is_signed_integer(type) ? 'i' : 'u';
  return fmt::format("{}{}", kind, size_of(type));
}

/// The code that an alias stands for on 64-bit Linux. Anything else is returned as it is.
std::string_view without_alias(std::string_view name) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 14> aliases{{
      {"b1", " ? bool_ "},
      {"i1", " b byte "},
      {"u1", " B ubyte "},
      {"i2", " h short "},
      {"u2", " H ushort "},
      {"i4", " i intc "},
      {"u4", " I uintc "},
      {"i8", " l q n p int int_ intp long longlong "},
      {"u8", " L Q N P uint uintp ulong ulonglong "},
      {"f2", " e half "},
      {"f4", " f single "},
      {"f8", " d float double "},
      {"c8", " F complex64 csingle "},
      {"c16", " D complex complex128 cdouble "},
  }};
  if (name.find(' ') != name.npos) return name;
  for (const auto& [code, words] : aliases) {
    if (words.find(fmt::format(" {} ", name)) != words.npos) return code;
  }
  return name;
}

/// A family of NumPy's types that has members with no `DType`.
struct Kind {
  char letter;
  std::string_view name;
  bool may_hold_floats;
};

constexpr std::array<Kind, 7> kinds{{{'c', "complex", true},
                                     {'f', "long double", true},
                                     {'V', "raw bytes", true},
                                     {'U', "text", false},
                                     {'S', "bytes", false},
                                     {'M', "datetime", false},
                                     {'m', "timedelta", false}}};

Error refusal_of(std::string_view code, std::string_view kind) {
  if (code == "V1") {
    return {ErrorKind::InvalidType,
            "its type 'V1' stands for any one-byte type that NumPy lacks; name it with the "
            "void-dtype option, for example as float8_e4m3fn"};
  }
  return {ErrorKind::InvalidType, fmt::format("unsupported type '{:.40}' ({})", code, kind)};
}

/// An array of which only the bytes are known. Their order is made a part of the type's name, since
/// equal bytes in two orders are not equal arrays.
Entry opaque_entry(const NpyDict& dict, std::int64_t room, std::string_view refusal) {
  const std::string type = fmt::format("{}{}", dict.descr, dict.fortran_order ? " (Fortran)" : "");
  return foreign_entry({type, dict.shape}, DType::UInt8, room,
                       {ErrorKind::InvalidType, std::string(refusal)});
}

Entry foreign_array(const NpyDict& dict, std::string_view code, std::int64_t room) {
  if (code.starts_with('['))
    return opaque_entry(dict, room, "unsupported type: a structured array");
  if (code.starts_with('O')) {
    return opaque_entry(dict, room,
                        "it holds pickled Python objects, which can run code when loaded; if you "
                        "trust it, load it with allow_pickle=True and save arrays of numbers with "
                        "numpy.save");
  }
  const auto* kind =
      std::ranges::find_if(kinds, [&](Kind k) { return code.starts_with(k.letter); });
  std::int32_t size = 0;
  if (kind == kinds.end() ||
      std::from_chars(code.data() + 1, code.data() + code.size(), size).ec != std::errc{} ||
      size < 0) {
    throw refusal_of(code, "unknown");
  }

  // The size of text counts characters of four bytes. `word` is what the byte order applies to.
  const std::int64_t bytes = kind->letter == 'U' ? std::int64_t{4} * size : size;
  DType word = DType::UInt8;
  if (kind->letter == 'U' || code == "c8") word = DType::UInt32;
  if (code.starts_with("M8") || code.starts_with("m8") || code == "c16") word = DType::UInt64;
  if (bytes % size_of(word) != 0) throw refusal_of(code, "unknown");

  // Where there are no words to swap, another byte order is another type.
  const bool big_endian = dict.descr.starts_with('>');
  std::string type(big_endian && word == DType::UInt8 ? dict.descr : code);
  if (code == "c8" || code == "c16") type = fmt::format("complex{}", 8 * bytes);
  Entry entry = foreign_entry({type, dict.shape, 8 * bytes, {}, kind->may_hold_floats}, word, 0,
                              refusal_of(code, kind->name));
  entry.fortran_order = dict.fortran_order;
  entry.byte_swapped = big_endian && word != DType::UInt8;
  return entry;
}

std::optional<DType> dtype_of(std::string_view code, std::optional<DType> void_dtype) {
  if (void_dtype && code == fmt::format("V{}", size_of(*void_dtype))) return void_dtype;
  if (code == "V1") return std::nullopt;
  for (const DType type : all_dtypes) {
    if (code == code_of(type) || code == to_string(type)) return type;
  }
  return std::nullopt;
}

}  // namespace

Entry npy_entry(const NpyDict& dict, std::int64_t room, std::optional<DType> void_dtype) {
  const bool has_order = dict.descr.find_first_of("<>|=") == 0;
  const std::string_view code = without_alias(dict.descr.substr(has_order ? 1 : 0));
  const std::optional<DType> type = dtype_of(code, void_dtype);
  if (!type) return foreign_array(dict, code, room);
  return {.spec = {*type, dict.shape},
          .fortran_order = dict.fortran_order,
          .byte_swapped = dict.descr.starts_with('>') && size_of(*type) > 1};
}

std::string npy_descr(DType type) {
  return (size_of(type) == 1 && !is_float(type) ? "|" : "<") + code_of(type);
}

}  // namespace treefold::io
