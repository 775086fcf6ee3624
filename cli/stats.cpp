// treefold stats PATH...
#include <algorithm>
#include <array>

#include "command.hpp"
#include "stats_text.hpp"
#include "support/console.hpp"
#include "support/each_tensor.hpp"
#include "support/input.hpp"
#include "support/parsed_option.hpp"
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

class Stats final : public Command {
 public:
  void declare(CLI::App& app) override {
    app.add_option("PATH", paths_, "Tensor files, index.json files or folders")->required();
    declare_read_options(app, read_options_);
    app.add_option("--fail-on", condition_lists_, "Exit with status 1 if a tensor has these")
        ->type_name("nan,inf,all-zero");
    add_parsed(app, "--threads", threads_, "The most threads to use")->type_name("N");
  }

  Status run(bool json) override {
    for (const std::string& list : condition_lists_) choose_conditions(list);
    measure(list_all());
    if (is_gate() && tensors_.empty() && problems_.empty()) fail_gate(paths_[0]);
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
  bool is_gate() const { return !condition_lists_.empty(); }

  /// A checkpoint with nothing in it has no NaN, but it must not pass for sound.
  void fail_gate(const std::filesystem::path& file) {
    const Error error(ErrorKind::InvalidFormat, file.string() + ": it has no tensor to check");
    report(error.what());
    problems_.push_back({file, std::nullopt, error});
  }

  void choose_conditions(std::string_view list) {
    for (const std::string_view name : split_list(list)) {
      const auto* found = std::ranges::find(conditions, name, &Condition::name);
      if (found == conditions.end())
        refuse("--fail-on: unknown condition '{}'; use nan, inf or all-zero", name);
      fail_on_[found - conditions.begin()] = true;
    }
  }

  std::vector<io::StoredTensor> list_all() {
    std::vector<io::StoredTensor> all;
    for (io::Listing& listing : list_inputs(paths_, read_options_)) {
      std::ranges::move(listing.tensors, std::back_inserter(all));
      std::ranges::move(listing.problems, std::back_inserter(problems_));
      std::ranges::move(listing.skipped, std::back_inserter(skipped_));
      for (const std::filesystem::path& file : listing.empty_files) {
        if (is_gate()) fail_gate(file);
      }
    }
    return all;
  }

  void measure(const std::vector<io::StoredTensor>& tensors) {
    std::vector<std::optional<Statistics>> figures(tensors.size());
    const auto errors = for_each_tensor(tensors, threads_, [&](std::size_t i, auto& windows) {
      figures[i] = statistics(tensors[i], windows);
    });
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      const io::StoredTensor& tensor = tensors[i];
      if (const std::optional<Error>& error = errors[i]) {
        add_problem(problems_, tensor, *error);
      } else if (figures[i]) {
        figures_.push_back(*figures[i]);
        tensors_.push_back(tensor);
      } else {
        skipped_.push_back({tensor.file(), tensor.name(),
                            fmt::format("its type, {}, is not numeric", tensor.type_name())});
      }
    }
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

  std::string describe(std::size_t i) const {
    const io::StoredTensor& tensor = tensors_[i];
    const Statistics& figures = figures_[i];
    const std::vector<std::string_view> findings = findings_of(figures);
    return fmt::format(
        R"({{"name": {}, "file": {}, "dtype": {}, "shape": {}, {}, "first_bad": {}, "findings": {}}})",
        json_string(tensor.name()), json_string(tensor.file().native()),
        json_string(tensor.type_name()), to_string(tensor.shape()), figure_members(figures),
        figures.first_bad ? to_string(*figures.first_bad) : "null",
        findings.empty() ? "[]" : json_text(findings));
  }

  void print_report() const {
    open_object(Json::object(), "tensors");
    ListPrinter list;
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      list.next();
      print_text(describe(i));
    }
    list.close();
    print_text(fmt::format(R"(, "total": {{"tensors": {}, "bytes": {}, {}}})", tensors_.size(),
                           total_bytes(tensors_), figure_members(total_of(figures_))));
    close_object({{"errors", problems_json(problems_)}, {"skipped", skipped_json(skipped_)}});
    print_line();
  }

  void print_table() const {
    std::vector<Column> columns{{"tensor"}, {"shape"}, {"type"}};
    for (const char* title : {"nan", "inf", "zeros"}) columns.push_back({title, Align::Right});
    for (const char* title : figure_names) columns.push_back({title, Align::Right});
    columns.push_back({"first bad"});

    Table table(columns);
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      const io::StoredTensor& tensor = tensors_[i];
      const std::string file = paths_.size() > 1 ? tensor.file().string() + ":" : "";
      table.add_row(with_figure_cells(
          {file + tensor.name(), to_string(tensor.shape()), std::string(tensor.type_name())},
          figures_[i]));
    }
    const Statistics total = total_of(figures_);
    table.add_row(with_figure_cells({"total", "", ""}, total));
    table.print();
    print_line(fmt::format("{}, {}, {}{}", count_text(std::ssize(tensors_), "tensor"),
                           count_text(total.elements, "element"), bytes_text(total_bytes(tensors_)),
                           gaps_text(problems_, skipped_)));
  }

  std::vector<std::string> paths_;
  io::ReadOptions read_options_{.foreign_types = true};
  std::vector<std::string> condition_lists_;
  std::array<bool, conditions.size()> fail_on_{};
  int threads_ = 0;

  std::vector<io::StoredTensor> tensors_;  ///< Those that were read, each with its `figures_`.
  std::vector<Statistics> figures_;
  std::vector<io::Problem> problems_;
  std::vector<io::Skipped> skipped_;
};

}  // namespace

std::unique_ptr<Command> make_stats() { return std::make_unique<Stats>(); }

}  // namespace treefold::cli
