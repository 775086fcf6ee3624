// treefold diff A B
#include <algorithm>
#include <array>
#include <map>

#include "command.hpp"
#include "diff_records.hpp"
#include "support/console.hpp"
#include "support/each_tensor.hpp"
#include "support/input.hpp"
#include "support/parsed_option.hpp"
#include "support/table.hpp"
#include "support/text.hpp"
#include "treefold/audit.hpp"

namespace treefold::cli {
namespace {

enum class Outcome : std::uint8_t { Equal, Differs, Shape, Type, OnlyInA, OnlyInB, Unreadable };

/// By `Outcome`.
constexpr std::array<std::string_view, 7> outcome_names{
    "equal", "differs", "shape_differs", "type_differs", "only_in_a", "only_in_b", "unreadable"};

std::string outcome_text(std::size_t outcome) {
  constexpr std::array texts{"equal",     "differs",   "shape differs", "type differs",
                             "only in A", "only in B", "unreadable"};
  return texts.at(outcome);
}

struct Pair {
  const io::StoredTensor* a = nullptr;
  const io::StoredTensor* b = nullptr;
  Outcome outcome = Outcome::Unreadable;
  std::optional<Difference> difference;

  const std::string& name() const { return (a != nullptr ? a : b)->name(); }
};

/// The first tensor of A with the first of B, and so on.
std::vector<Pair> pair_by_position(const io::Listing& a, const io::Listing& b) {
  std::vector<Pair> pairs(std::max(a.tensors.size(), b.tensors.size()));
  for (std::size_t i = 0; i < a.tensors.size(); ++i) pairs[i].a = &a.tensors[i];
  for (std::size_t i = 0; i < b.tensors.size(); ++i) pairs[i].b = &b.tensors[i];
  return pairs;
}

/// In the order of A, and then of B.
std::vector<Pair> pair_by_name(const io::Listing& a, const io::Listing& b) {
  std::vector<Pair> pairs;
  pairs.reserve(a.tensors.size());
  std::map<std::string_view, std::size_t> places;
  for (const io::StoredTensor& tensor : a.tensors) {
    places[tensor.name()] = pairs.size();
    pairs.push_back({.a = &tensor});
  }
  for (const io::StoredTensor& tensor : b.tensors) {
    const auto place = places.extract(tensor.name());
    (place ? pairs[place.mapped()] : pairs.emplace_back()).b = &tensor;
  }
  return pairs;
}

bool is_npy_file(const std::string& source) {
  std::error_code ignored;
  return source.ends_with(".npy") && std::filesystem::is_regular_file(source, ignored);
}

/// An .npy file gives its array no name of its own, and PATH:GLOB picks a tensor by its name.
bool name_is_irrelevant(const std::string& source) {
  std::error_code ignored;
  return is_npy_file(source) || !std::filesystem::exists(source, ignored);
}

/// Whether a tensor that the listing lacks could be in a part that could not be read.
bool may_hide(const io::Listing& listing, const std::string& name) {
  return std::ranges::any_of(listing.problems, [&](const io::Problem& problem) {
    return !problem.tensor || problem.tensor == name;
  });
}

/// Of a foreign type only the bits are compared, so there are no distances.
bool has_distances(const Pair& pair) { return pair.difference && !pair.a->is_foreign(); }

Json pair_json(const Pair& pair) {
  const auto side = [](const io::StoredTensor* tensor) {
    if (tensor == nullptr) return Json();
    return Json{{"dtype", tensor->type_name()},
                {"shape", tensor->shape()},
                {"file", tensor->file().native()}};
  };
  const Difference found = pair.difference.value_or(Difference{});
  const auto if_measured = [&](const Json& value) { return has_distances(pair) ? value : Json(); };
  return Json{{"name", pair.name()},
              {"status", outcome_names[static_cast<int>(pair.outcome)]},
              {"a", side(pair.a)},
              {"b", side(pair.b)},
              {"differing", pair.difference ? Json(found.differing) : Json()},
              {"with_nan", if_measured(found.with_nan)},
              {"max_abs", if_measured(scalar_json(found.max_abs))},
              {"max_ulp", if_measured(found.max_ulp)},
              {"first", or_null(found.first)}};
}

std::vector<std::string> cells_of(const Pair& pair) {
  const auto type_and_shape = [](const io::StoredTensor* tensor) {
    return fmt::format("{} {}", tensor->type_name(), to_string(tensor->shape()));
  };
  std::string spec = type_and_shape(pair.a != nullptr ? pair.a : pair.b);
  if (pair.outcome == Outcome::Shape || pair.outcome == Outcome::Type) {
    spec += " -> " + type_and_shape(pair.b);
  }
  std::vector<std::string> cells{pair.name(), spec, outcome_text(static_cast<int>(pair.outcome))};
  if (const auto& found = pair.difference; found && found->first) {
    const bool has_numbers = has_distances(pair) && found->differing > found->with_nan;
    cells.insert(cells.end(),
                 {std::to_string(found->differing),
                  has_distances(pair) ? std::to_string(found->with_nan) : "-",
                  has_numbers ? scalar_text(found->max_abs) : "-",
                  has_numbers ? std::to_string(found->max_ulp) : "-", to_string(*found->first)});
  }
  return cells;
}

class Diff final : public Command {
 public:
  void declare(CLI::App& app) override {
    app.add_option("A", source_a_, "A tensor file, an index.json, a folder or a record")
        ->required();
    app.add_option("B", source_b_, "Another")->required();
    declare_read_options(app, read_options_);
    add_parsed(app, "--threads", threads_, "The most threads to use")->type_name("N");
  }

  Status run(bool json) override {
    if (is_record(source_a_) || is_record(source_b_)) {
      return diff_records(source_a_, source_b_, json);
    }
    std::vector<io::Listing> both = list_inputs(std::array{source_a_, source_b_}, read_options_);
    a_ = std::move(both[0]);
    b_ = std::move(both[1]);
    problems_ = a_.problems;
    problems_.insert(problems_.end(), b_.problems.begin(), b_.problems.end());
    skipped_ = a_.skipped;
    skipped_.insert(skipped_.end(), b_.skipped.begin(), b_.skipped.end());
    pairs_ = pairs_by_position() ? pair_by_position(a_, b_) : pair_by_name(a_, b_);
    compare_all();

    if (json) {
      print_report();
    } else if (!pairs_.empty() || problems_.empty()) {
      print_table();
    }
    if (!problems_.empty()) return Status::BadInput;
    return all_equal() ? Status::Done : Status::Finding;
  }

 private:
  bool pairs_by_position() const {
    if (is_npy_file(source_a_) && is_npy_file(source_b_)) return true;
    return problems_.empty() && a_.tensors.size() == 1 && b_.tensors.size() == 1 &&
           (name_is_irrelevant(source_a_) || name_is_irrelevant(source_b_));
  }

  /// The pairs start with the tensors of A, in their order.
  void compare_all() {
    const auto errors = for_each_tensor(a_.tensors, threads_, [&](std::size_t i, auto& windows) {
      pairs_[i].outcome = compare(pairs_[i], windows);
    });
    for (std::size_t i = 0; i < pairs_.size(); ++i) {
      Pair& pair = pairs_[i];
      if (pair.a == nullptr) {
        pair.outcome = may_hide(a_, pair.name()) ? Outcome::Unreadable : Outcome::OnlyInB;
      } else if (const std::optional<Error>& error = errors[i]) {
        add_problem(problems_, is_about(*error, *pair.b) ? *pair.b : *pair.a, *error);
      }
      ++counts_[static_cast<int>(pair.outcome)];
    }
  }

  Outcome compare(Pair& pair, const WindowOptions& windows) const {
    if (pair.b == nullptr) {
      return may_hide(b_, pair.name()) ? Outcome::Unreadable : Outcome::OnlyInA;
    }
    if (pair.a->shape() != pair.b->shape()) return Outcome::Shape;
    if (pair.a->type_name() != pair.b->type_name()) return Outcome::Type;
    const Difference& found = pair.difference.emplace(difference(*pair.a, *pair.b, windows));
    return found.differing == 0 ? Outcome::Equal : Outcome::Differs;
  }

  bool all_equal() const {
    return problems_.empty() && counts_[static_cast<int>(Outcome::Equal)] == pairs_.size();
  }

  void print_report() const {
    Json total = Json::object();
    for (std::size_t i = 0; i < counts_.size(); ++i)
      total[std::string(outcome_names[i])] = counts_[i];
    open_object(Json::object(), "tensors");
    ListPrinter list;
    for (const Pair& pair : pairs_) list.add(pair_json(pair));
    list.close();
    close_object({{"equal", all_equal()},
                  {"total", total},
                  {"errors", problems_json(problems_)},
                  {"skipped", skipped_json(skipped_)}});
    print_line();
  }

  void print_table() const {
    Table table({{"tensor"},
                 {"type and shape"},
                 {"status"},
                 {"differing", Align::Right},
                 {"with nan", Align::Right},
                 {"max abs", Align::Right},
                 {"max ulp", Align::Right},
                 {"first"}});
    for (const Pair& pair : pairs_) table.add_row(cells_of(pair));
    table.print();
    std::string summary;
    for (std::size_t i = 0; i < counts_.size(); ++i) {
      if (counts_[i] == 0) continue;
      summary += fmt::format("{}{}: {}", summary.empty() ? "" : ", ", outcome_text(i), counts_[i]);
    }
    print_line((pairs_.empty() ? "no tensors" : summary) + gaps_text(problems_, skipped_));
  }

  std::string source_a_;
  std::string source_b_;
  io::ReadOptions read_options_{.foreign_types = true};
  int threads_ = 0;

  io::Listing a_;
  io::Listing b_;
  std::vector<Pair> pairs_;
  std::array<std::size_t, outcome_names.size()> counts_{};
  std::vector<io::Problem> problems_;
  std::vector<io::Skipped> skipped_;
};

}  // namespace

std::unique_ptr<Command> make_diff() { return std::make_unique<Diff>(); }

}  // namespace treefold::cli
