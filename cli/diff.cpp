// treefold diff A B
#include <algorithm>
#include <array>
#include <map>

#include "command.hpp"
#include "support/console.hpp"
#include "support/each_tensor.hpp"
#include "support/input.hpp"
#include "support/scalar_text.hpp"
#include "support/table.hpp"
#include "support/tensor_text.hpp"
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

/// By name, in the order of A and then of B. An .npy file gives its tensor no name of its own, so
/// it is paired with any lone tensor, as is one that was chosen as PATH:NAME.
std::vector<Pair> pair_up(const io::Listing& a, const io::Listing& b, bool pair_lone_tensors) {
  if (pair_lone_tensors && a.tensors.size() == 1 && b.tensors.size() == 1) {
    return {{a.tensors.data(), b.tensors.data()}};
  }
  std::vector<Pair> pairs;
  pairs.reserve(a.tensors.size());
  std::map<std::string_view, std::size_t> places;
  for (const io::StoredTensor& tensor : a.tensors) {
    places[tensor.name()] = pairs.size();
    pairs.push_back({.a = &tensor});
  }
  for (const io::StoredTensor& tensor : b.tensors) {
    const auto place = places.find(tensor.name());
    (place != places.end() ? pairs[place->second] : pairs.emplace_back()).b = &tensor;
  }
  return pairs;
}

bool names_one_tensor(const std::string& source) {
  std::error_code ignored;
  return source.ends_with(".npy") || !std::filesystem::exists(source, ignored);
}

/// Whether a tensor that the listing lacks could be in a part that could not be read.
bool may_hide(const io::Listing& listing, const std::string& name) {
  return std::ranges::any_of(listing.problems, [&](const io::Problem& problem) {
    return !problem.tensor || problem.tensor == name;
  });
}

Json describe(const Pair& pair) {
  const auto side = [](const io::StoredTensor* tensor) {
    return tensor != nullptr ? spec_json(tensor->spec()).set("file", tensor->file().native())
                             : Json();
  };
  const Difference found = pair.difference.value_or(Difference{});
  const auto if_compared = [&](const Json& value) { return pair.difference ? value : Json(); };
  return Json::object({{"name", pair.name()},
                       {"status", outcome_names[static_cast<int>(pair.outcome)]},
                       {"a", side(pair.a)},
                       {"b", side(pair.b)},
                       {"differing", if_compared(found.differing)},
                       {"with_nan", if_compared(found.with_nan)},
                       {"max_abs", if_compared(scalar_json(found.max_abs))},
                       {"max_ulp", if_compared(found.max_ulp)},
                       {"first", found.first}});
}

std::vector<std::string> cells_of(const Pair& pair) {
  std::string spec = spec_text((pair.a != nullptr ? pair.a : pair.b)->spec());
  if (pair.outcome == Outcome::Shape || pair.outcome == Outcome::Type) {
    spec += " -> " + spec_text(pair.b->spec());
  }
  std::vector<std::string> cells{pair.name(), spec, outcome_text(static_cast<int>(pair.outcome))};
  if (const auto& found = pair.difference; found && found->first) {
    const bool has_numbers = found->differing > found->with_nan;
    cells.insert(cells.end(),
                 {std::to_string(found->differing), std::to_string(found->with_nan),
                  has_numbers ? scalar_text(found->max_abs) : "-",
                  has_numbers ? std::to_string(found->max_ulp) : "-", to_string(*found->first)});
  }
  return cells;
}

class Diff final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.positional("A", "A tensor file, an index.json or a folder", source_a_);
    arguments.positional("B", "Another", source_b_);
    declare_read_options(arguments, read_options_);
    arguments.option("--threads", "N", "The most threads to use", threads_);
  }

  Status run(bool json) override {
    std::vector<io::Listing> both = list_inputs(std::array{source_a_, source_b_}, read_options_);
    a_ = std::move(both[0]);
    b_ = std::move(both[1]);
    problems_ = a_.problems;
    problems_.insert(problems_.end(), b_.problems.begin(), b_.problems.end());
    pairs_ = pair_up(
        a_, b_, problems_.empty() && (names_one_tensor(source_a_) || names_one_tensor(source_b_)));
    compare_all();

    if (json) {
      print_report();
    } else if (!pairs_.empty()) {
      print_table();
    }
    if (!problems_.empty()) return Status::BadInput;
    return all_equal() ? Status::Done : Status::Finding;
  }

 private:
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
    if (pair.a->spec().shape != pair.b->spec().shape) return Outcome::Shape;
    if (pair.a->spec().dtype != pair.b->spec().dtype) return Outcome::Type;
    const Difference& found =
        pair.difference.emplace(difference(pair.a->map(), pair.b->map(), windows));
    return found.differing == 0 ? Outcome::Equal : Outcome::Differs;
  }

  bool all_equal() const {
    return problems_.empty() && counts_[static_cast<int>(Outcome::Equal)] == pairs_.size();
  }

  void print_report() const {
    Json total = Json::object();
    for (std::size_t i = 0; i < counts_.size(); ++i) total.set(outcome_names[i], counts_[i]);
    print_json(
        "tensors", pairs_.size(), [this](std::size_t i) { return describe(pairs_[i]); },
        Json::object(
            {{"equal", all_equal()}, {"total", total}, {"errors", problems_json(problems_)}}));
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
    print_line(summary);
  }

  std::string source_a_;
  std::string source_b_;
  io::ReadOptions read_options_;
  int threads_ = 0;

  io::Listing a_;
  io::Listing b_;
  std::vector<Pair> pairs_;
  std::array<std::size_t, outcome_names.size()> counts_{};
  std::vector<io::Problem> problems_;
};

}  // namespace

std::unique_ptr<Command> make_diff() { return std::make_unique<Diff>(); }

}  // namespace treefold::cli
