// Hashes that are the same in every process, build and release, so that they can be stored.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

namespace treefold {

/// XXH3 of 64 bits. Pass one hash as the `seed` of the next to cover several strings.
std::uint64_t stable_hash(std::string_view bytes, std::uint64_t seed = 0);

/// The same for numbers, which is quicker than printing them first.
std::uint64_t stable_hash(std::initializer_list<std::int64_t> numbers, std::uint64_t seed = 0);

inline constexpr std::size_t digest_length = 32;

/// XXH3 of 128 bits in hexadecimal: wide enough to stand for the bytes themselves.
std::string digest(std::string_view bytes);

}  // namespace treefold
