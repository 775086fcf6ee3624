#include "diff_records.hpp"

#include <filesystem>
#include <fstream>
#include <optional>
#include <vector>

#include "support/console.hpp"
#include "support/json_output.hpp"
#include "support/text.hpp"

namespace treefold::cli {
namespace {

constexpr std::string_view record_marker = "\"treefold_record\"";
constexpr int record_version = 1;

struct RecordedResult {
  std::string dtype;
  std::vector<std::int64_t> shape;
  std::string hash;

  friend bool operator==(const RecordedResult&, const RecordedResult&) = default;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RecordedResult, dtype, shape, hash)

struct RecordedOp {
  std::string op;
  std::string module;
  bool backward = false;
  std::vector<RecordedResult> results;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RecordedOp, op, module, backward, results)

class RecordReader {
 public:
  explicit RecordReader(const std::string& path) : path_(path), file_(path) {
    if (!file_) refuse("{}: cannot be opened", path);
    if (!is_record(path)) {
      refuse("{} is not a record of same_bits, so it cannot be compared with one", path);
    }
    const auto version =
        read_line([](const nlohmann::json& line) { return line.at("treefold_record").get<int>(); });
    if (version != record_version) {
      refuse("{} is a record of version {}; this Treefold reads version {}", path,
             version.value_or(0), record_version);
    }
  }

  /// Nothing at the end of the file.
  std::optional<RecordedOp> next() {
    return read_line([](const nlohmann::json& line) { return line.get<RecordedOp>(); });
  }

 private:
  template <typename Convert>
  auto read_line(const Convert& convert) -> std::optional<decltype(convert(nlohmann::json()))> {
    for (std::string text; std::getline(file_, text);) {
      ++lines_;
      if (text.find_first_not_of(" \t\r") == std::string::npos) continue;
      try {
        return convert(nlohmann::json::parse(text));
      } catch (const nlohmann::json::exception& error) {
        refuse("{}, line {}: {}", path_, lines_, error.what());
      }
    }
    if (file_.bad()) refuse("{}: cannot be read after line {}", path_, lines_);
    return std::nullopt;
  }

  std::string path_;
  std::ifstream file_;
  std::int64_t lines_ = 0;
};

/// A module's name does not count, since wrapping a model changes it.
bool are_alike(const RecordedOp& a, const RecordedOp& b) {
  return a.op == b.op && a.results == b.results;
}

std::string op_text(const RecordedOp& op) {
  return fmt::format("{} {}{}", op.op, op.module.empty() ? "outside any module" : "in " + op.module,
                     op.backward ? ", backward" : "");
}

std::string results_text(const std::optional<RecordedOp>& op) {
  if (!op) return "the record has ended";
  std::vector<std::string> results;
  for (const auto& [dtype, shape, hash] : op->results) {
    results.push_back(fmt::format("{} {} {}", dtype, Json(shape).dump(), hash));
  }
  return op_text(*op) + ": " + joined(results);
}

Json op_json(const std::optional<RecordedOp>& op) {
  return op ? Json(nlohmann::json(*op)) : Json();
}

}  // namespace

bool is_record(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  // The marker is the first key, after a brace and perhaps a byte-order mark or a space.
  std::string start(record_marker.size() + 5, '\0');
  std::ifstream(path).read(start.data(), std::ssize(start));
  return start.find(record_marker) != std::string::npos;
}

Status diff_records(const std::string& path_a, const std::string& path_b, bool json) {
  RecordReader reader_a(path_a);
  RecordReader reader_b(path_b);
  std::int64_t alike = 0;
  std::optional<RecordedOp> a = reader_a.next();
  std::optional<RecordedOp> b = reader_b.next();
  for (; a && b && are_alike(*a, *b); ++alike) {
    a = reader_a.next();
    b = reader_b.next();
  }
  const bool equal = !a && !b;
  if (json) {
    print_json({{"equal", equal}, {"equal_ops", alike}, {"a", op_json(a)}, {"b", op_json(b)}});
  } else if (equal) {
    print_line("equal: " + count_text(alike, "op"));
  } else {
    print_line(printable(fmt::format("first difference, after {}: {}",
                                     count_text(alike, "equal op"), op_text(a ? *a : *b))));
    print_line(printable("A: " + results_text(a)));
    print_line(printable("B: " + results_text(b)));
  }
  return equal ? Status::Done : Status::Finding;
}

}  // namespace treefold::cli
