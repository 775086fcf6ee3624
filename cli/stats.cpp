// treefold stats PATH...
#include <algorithm>
#include <array>

#include "command.hpp"
#include "support/console.hpp"
#include "support/each_tensor.hpp"
#include "support/input.hpp"
#include "support/scalar_text.hpp"
#include "support/table.hpp"
#include "support/text.hpp"
#include "treefold/audit.hpp"

namespace treefold::cli {
namespace {

struct Condition {
  std::string_view name;
  bool (*holds)(const Statistics&);
};

constexpr std::array<Condition, 3> conditions{{
    {"nan", [](const Statistics& s) { return s.nans > 0; }},
    {"inf", [](const Statistics& s) { return s.infinities > 0; }},
    {"all-zero", [](const Statistics& s) { return s.elements > 0 && s.zeros == s.elements; }},
}};

constexpr std::array<const char*, 6> figure_names{"min", "max", "absmax", "mean", "std", "norm"};

std::array<Scalar, figure_names.size()> figures_of(const Statistics::Finite& finite) {
  return {finite.min, finite.max, finite.absmax, finite.mean, finite.std, finite.norm};
}

Json with_figures(Json object, const Statistics& figures) {
  object.set("elements", figures.elements)
      .set("nan", figures.nans)
      .set("inf", figures.infinities)
      .set("zeros", figures.zeros);
  for (std::size_t i = 0; i < figure_names.size(); ++i) {
    object.set(figure_names[i],
               figures.finite ? scalar_json(figures_of(*figures.finite)[i]) : Json());
  }
  return object;
}

std::vector<std::string> with_figures(std::vector<std::string> cells, const Statistics& figures) {
  for (const std::int64_t count : {figures.nans, figures.infinities, figures.zeros}) {
    cells.push_back(std::to_string(count));
  }
  for (std::size_t i = 0; i < figure_names.size(); ++i) {
    cells.push_back(figures.finite ? scalar_text(figures_of(*figures.finite)[i]) : "-");
  }
  cells.push_back(figures.first_bad ? to_string(*figures.first_bad) : "");
  return cells;
}

class Stats final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.positional("PATH", "Tensor files, index.json files or folders", paths_);
    declare_read_options(arguments, read_options_);
    arguments.add({"--fail-on", "nan,inf,all-zero", "Exit with status 1 if a tensor has these",
                   Count::Any, [this](std::string_view list) { choose_conditions(list); }});
    arguments.option("--threads", "N", "The most threads to use", threads_);
  }

  Status run(bool json) override {
    measure(list_all());
    if (json) {
      print_report();
    } else if (!tensors_.empty() || problems_.empty()) {
      print_table();
    }
    const bool found = report_findings();
    if (!problems_.empty()) return Status::BadInput;
    return found ? Status::Finding : Status::Done;
  }

 private:
  void choose_conditions(std::string_view list) {
    if (list.empty()) refuse("give nan, inf or all-zero");
    for (const std::string_view name : split_list(list)) {
      const auto* found = std::ranges::find(conditions, name, &Condition::name);
      if (found == conditions.end())
        refuse("unknown condition '{}'; use nan, inf or all-zero", name);
      fail_on_[found - conditions.begin()] = true;
    }
  }

  std::vector<io::StoredTensor> list_all() {
    std::vector<io::StoredTensor> all;
    for (io::Listing& listing : list_inputs(paths_, read_options_)) {
      std::ranges::move(listing.tensors, std::back_inserter(all));
      std::ranges::move(listing.problems, std::back_inserter(problems_));
    }
    return all;
  }

  void measure(const std::vector<io::StoredTensor>& tensors) {
    figures_.resize(tensors.size());
    const auto errors = for_each_tensor(tensors, threads_, [&](std::size_t i, auto& windows) {
      figures_[i] = statistics(tensors[i].map(), windows);
    });
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      if (const std::optional<Error>& error = errors[i]) {
        add_problem(problems_, tensors[i], *error);
      } else {
        figures_[tensors_.size()] = figures_[i];
        tensors_.push_back(tensors[i]);
      }
    }
    figures_.resize(tensors_.size());
  }

  std::vector<std::string_view> findings_of(const Statistics& figures) const {
    std::vector<std::string_view> names;
    for (std::size_t i = 0; i < conditions.size(); ++i) {
      if (fail_on_[i] && conditions[i].holds(figures)) names.push_back(conditions[i].name);
    }
    return names;
  }

  bool report_findings() const {
    bool found = false;
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      for (const std::string_view name : findings_of(figures_[i])) {
        report(fmt::format("{}: tensor '{}' fails on {}", tensors_[i].file().native(),
                           tensors_[i].name(), name));
        found = true;
      }
    }
    return found;
  }

  Json describe(std::size_t i) const {
    const io::StoredTensor& tensor = tensors_[i];
    const Json identity = Json::object({{"name", tensor.name()},
                                        {"file", tensor.file().native()},
                                        {"dtype", to_string(tensor.spec().dtype)},
                                        {"shape", tensor.spec().shape}});
    return with_figures(identity, figures_[i])
        .set("first_bad", figures_[i].first_bad)
        .set("findings", findings_of(figures_[i]));
  }

  void print_report() const {
    const Json size =
        Json::object({{"tensors", tensors_.size()}, {"bytes", total_bytes(tensors_)}});
    print_json(
        "tensors", tensors_.size(), [this](std::size_t i) { return describe(i); },
        Json::object({{"total", with_figures(size, total_of(figures_))},
                      {"errors", problems_json(problems_)}}));
  }

  void print_table() const {
    std::vector<Column> columns{{"tensor"}, {"shape"}, {"type"}};
    for (const char* title : {"nan", "inf", "zeros"}) columns.push_back({title, Align::Right});
    for (const char* title : figure_names) columns.push_back({title, Align::Right});
    columns.push_back({"first bad"});

    Table table(columns);
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      const auto& [type, shape] = tensors_[i].spec();
      const std::string file = paths_.size() > 1 ? tensors_[i].file().string() + ":" : "";
      table.add_row(
          with_figures({file + tensors_[i].name(), to_string(shape), std::string(to_string(type))},
                       figures_[i]));
    }
    const Statistics total = total_of(figures_);
    table.add_row(with_figures({"total", "", ""}, total));
    table.print();
    print_line(fmt::format("{}, {}, {}", count_text(std::ssize(tensors_), "tensor"),
                           count_text(total.elements, "element"),
                           bytes_text(total_bytes(tensors_))));
  }

  std::vector<std::string> paths_;
  io::ReadOptions read_options_;
  std::array<bool, conditions.size()> fail_on_{};
  int threads_ = 0;

  std::vector<io::StoredTensor> tensors_;  ///< Those that were read, each with its `figures_`.
  std::vector<Statistics> figures_;
  std::vector<io::Problem> problems_;
};

}  // namespace

std::unique_ptr<Command> make_stats() { return std::make_unique<Stats>(); }

}  // namespace treefold::cli
