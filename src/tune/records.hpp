// The stored winners, and *bundles*: JSON files of winners, which users move between machines.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/file_store.hpp"
#include "treefold/tuning.hpp"

namespace treefold::tune {

FileStore& record_store();

/// The record's device, checksum and key, as its key in the store.
std::string identity(const TuneRecord& record);

std::optional<TuneRecord> load_record(const std::string& identity);

/// Returns whether it was stored.
bool save_record(const TuneRecord& record);

std::vector<TuneRecord> all_records();

std::string to_bundle(std::span<const TuneRecord> records);

/// Throws `InvalidFormat`.
std::vector<TuneRecord> parse_bundle(std::string_view text);

}  // namespace treefold::tune
