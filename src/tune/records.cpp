#include "tune/records.hpp"

#include <cmath>

#include "core/fail.hpp"
#include "core/hash.hpp"
#include "serial/field.hpp"

namespace treefold::tune {
namespace {

constexpr std::string_view bundle_format = "treefold-tuning";
constexpr std::uint64_t bundle_version = 1;
constexpr serial::Limits bundle_limits{.bytes = 16 << 20, .values = 1 << 20, .depth = 8};

/// About three days. Up to this, a time survives the trip through seconds, which the digest needs.
constexpr std::uint64_t max_nanoseconds = 1ULL << 48;

/// Past this, the records that were least recently used are deleted.
constexpr std::int64_t max_store_bytes = 64 << 20;

serial::Value to_value(std::span<const TuneRecord> records) {
  const auto nanoseconds = [](double seconds) {
    return serial::integer(std::llround(seconds * 1e9));
  };
  serial::Array list;
  for (const TuneRecord& record : records) {
    list.emplace_back(serial::Object{{"device", record.device},
                                     {"checksum", record.checksum},
                                     {"key", record.key},
                                     {"winner", std::uint64_t{record.winner}},
                                     {"name", record.name},
                                     {"ns", nanoseconds(record.seconds)},
                                     {"default_ns", nanoseconds(record.default_seconds)}});
  }
  return list;
}

TuneRecord to_record(const serial::Field& field) {
  const auto seconds = [&](const char* key) {
    return static_cast<double>(field[key].natural(max_nanoseconds)) * 1e-9;
  };
  return {field["device"].string(),  field["checksum"].string(), field["key"].string(),
          field["winner"].natural(), field["name"].string(),     seconds("ns"),
          seconds("default_ns")};
}

/// An entry of the store is a bundle of one record, so the two share a format and its version.
std::optional<TuneRecord> parse_entry(std::string_view text) {
  try {
    const std::vector<TuneRecord> records = parse_bundle(text);
    return records.size() == 1 ? std::optional(records[0]) : std::nullopt;
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

FileStore& record_store() {
  static FileStore store("tuning", max_store_bytes);
  return store;
}

std::string identity(const TuneRecord& record) {
  return record.device + "\n" + record.checksum + "\n" + record.key;
}

std::optional<TuneRecord> load_record(const std::string& identity) {
  const std::optional<std::string> text = record_store().read(identity);
  return text ? parse_entry(*text) : std::nullopt;
}

bool save_record(const TuneRecord& record) {
  return record_store().write(identity(record), to_bundle({&record, 1}));
}

std::vector<TuneRecord> all_records() {
  std::vector<TuneRecord> records;
  for (const FileStore::Entry& entry : record_store().entries()) {
    if (auto record = parse_entry(entry.value)) records.push_back(std::move(*record));
  }
  return records;
}

std::string to_bundle(std::span<const TuneRecord> records) {
  const serial::Value list = to_value(records);
  return to_json(serial::Value(serial::Object{{"format", std::string(bundle_format)},
                                              {"version", bundle_version},
                                              {"digest", digest(to_json(list))},
                                              {"records", list}})) +
         "\n";
}

std::vector<TuneRecord> parse_bundle(std::string_view text) {
  try {
    const serial::Value value = serial::parse_json(text, bundle_limits);
    const serial::Field bundle(value);
    if (bundle["format"].string() != bundle_format) {
      bundle["format"].refuse(fmt::format("expected \"{}\"", bundle_format));
    }
    if (const std::uint64_t version = bundle["version"].natural(); version != bundle_version) {
      bundle["version"].refuse(
          fmt::format("this release reads {}, not {}", bundle_version, version));
    }
    std::vector<TuneRecord> records;
    for (const serial::Field& item : bundle["records"].items()) records.push_back(to_record(item));
    if (bundle["digest"].string() != digest(to_json(to_value(records)))) {
      bundle["digest"].refuse("it does not match the records; export them again");
    }
    return records;
  } catch (const Error& error) {
    fail(ErrorKind::InvalidFormat, "cannot read the tuning bundle: {}", error.what());
  }
}

}  // namespace treefold::tune
