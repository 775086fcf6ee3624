// treefold tune OP [FILE] | --workloads FILE | --list | --clear | --export FILE | --import FILE
#include <algorithm>

#include "command.hpp"
#include "support/call_arguments.hpp"
#include "support/console.hpp"
#include "support/files.hpp"
#include "support/json_output.hpp"
#include "support/progress.hpp"
#include "support/table.hpp"
#include "support/text.hpp"
#include "support/workloads.hpp"
#include "treefold/tuning.hpp"

namespace treefold::cli {
namespace {

constexpr std::size_t max_file_bytes = 16 << 20;
constexpr int steps_per_workload = 100;

std::string time_text(double seconds) { return fmt::format("{:.2f} us", seconds * 1e6); }

Json report_json(const Workload& workload, const TuneReport& report) {
  Json candidates = Json::array();
  for (const TuneTrial& trial : report.trials) {
    candidates.push_back(Json{{"name", trial.name},
                              {"schedule", trial.schedule},
                              {"outcome", to_string(trial.outcome)},
                              {"seconds", or_null(trial.seconds)}});
  }
  return Json{{"workload", workload.name()},      {"key", to_string(report.key)},
              {"winner", report.winner},          {"bytes", report.bytes},
              {"tuning_seconds", report.seconds}, {"stored", report.stored},
              {"candidates", candidates}};
}

void print_report(const Workload& workload, const TuneReport& report) {
  print_line(fmt::format("{}: tuned in {:.2f} s{}", workload.name(), report.seconds,
                         report.stored ? "" : ", not stored"));
  Table table({{"#", Align::Right},
               {"candidate"},
               {"time", Align::Right},
               {"GB/s", Align::Right},
               {"outcome"},
               {"schedule"}});
  for (std::size_t index = 0; index < report.trials.size(); ++index) {
    const auto& [name, schedule, outcome, seconds] = report.trials[index];
    if (outcome == TuneOutcome::Duplicate || outcome == TuneOutcome::Illegal) continue;
    const auto gigabytes = static_cast<double>(report.bytes) * 1e-9;
    table.add_row({std::to_string(index), name, seconds ? time_text(*seconds) : "",
                   seconds ? fmt::format("{:.1f}", gigabytes / *seconds) : "",
                   std::string(to_string(outcome)), schedule});
  }
  table.print();
  print_line();
}

void list_store(bool json) {
  Json records = Json::array();
  Table table({{"key"},
               {"winner"},
               {"time", Align::Right},
               {"default", Align::Right},
               {"checksum"},
               {"device"}});
  const std::vector<TuneRecord> stored = stored_tunings();
  for (const TuneRecord& record : stored) {
    records.push_back(Json{{"device", record.device},
                           {"checksum", record.checksum},
                           {"key", record.key},
                           {"winner", record.winner},
                           {"name", record.name},
                           {"seconds", record.seconds},
                           {"default_seconds", record.default_seconds}});
    table.add_row({record.key, record.name, time_text(record.seconds),
                   time_text(record.default_seconds), record.checksum, record.device});
  }
  if (json) return print_json(Json{{"records", records}});
  stored.empty() ? print_line("no stored tunings") : table.print();
}

void print_count(const char* verb, std::int64_t count, bool json) {
  if (json) return print_json(Json{{verb, count}});
  print_line(fmt::format("{} {}", verb, count_text(count, "tuning")));
}

class Tune final : public Command {
 public:
  void declare(CLI::App& app) override {
    call_.declare(app);
    input_.declare(app);
    for (const char* chosen_by_tuning : {"--strategy", "--tune"}) {
      app.remove_option(app.get_option(chosen_by_tuning));
    }
    op_ = app.get_option("OP")->required(false);
    call_options_ = app.get_options();

    app.add_option("--workloads", workloads_, "Tune each line of a JSON Lines file")
        ->type_name("FILE");
    app.add_flag("--exhaustive", options_.exhaustive, "Neither drop a candidate nor stop early");
    app.add_flag_callback(
        "--no-store", [this] { options_.store = false; }, "Show the times, and keep nothing");
    app.add_flag("--list", list_, "List the stored winners");
    app.add_flag("--clear", clear_, "Remove the stored winners");
    app.add_option("--export", export_, "Write the stored winners as a bundle")->type_name("FILE");
    app.add_option("--import", import_, "Add a bundle to the stored winners")->type_name("FILE");
  }

  Status run(bool json) override {
    const bool has_op = op_->count() > 0;
    const std::array forms{has_op, workloads_.has_value(), list_,
                           clear_, export_.has_value(),    import_.has_value()};
    if (std::ranges::count(forms, true) != 1) {
      refuse("give one of: an OP, --workloads, --list, --clear, --export or --import");
    }
    const ReduceOptions options = call_.load_options(input_.read_options());
    if (has_op) {
      const Tensor input = input_.load();
      return tune({{call_.op(), input, with_stand_ins(call_.op(), input, options)}}, json);
    }
    for (const CLI::Option* option : call_options_) {
      const std::string name = option->get_name();
      const bool suits_workloads = workloads_ && (name == "--device" || name == "--threads");
      if (option->count() > 0 && !suits_workloads) refuse("{} needs an OP", name);
    }
    if (workloads_)
      return tune(parse_workloads(read_text(*workloads_, max_file_bytes), *workloads_, options),
                  json);
    manage_store(json);
    return Status::Done;
  }

 private:
  static std::int64_t import_bundle(const std::string& path) {
    const std::string text = read_text(path, max_file_bytes);
    try {
      return import_tunings(text);
    } catch (const Error& error) {
      refuse("{}: {}", path, error.what());
    }
  }

  void manage_store(bool json) const {
    if (list_) list_store(json);
    if (clear_) print_count("removed", clear_tunings(), json);
    if (import_) print_count("imported", import_bundle(*import_), json);
    if (export_) {
      check_outputs(std::array{std::filesystem::path(*export_)}, {}, json);
      const bool silent = is_standard_output(*export_);
      io::save_bytes(*export_, export_tunings());
      if (!silent) print_count("exported", std::ssize(stored_tunings()), json);
    }
  }

  Status tune(const std::vector<Workload>& workloads, bool json) const {
    std::vector<ReduceOps> sets;  // All are checked before any is tuned.
    sets.reserve(workloads.size());
    for (const auto& [op, input, options] : workloads) sets.emplace_back(op, input, options);

    Status status = Status::Done;
    bool all_stored = true;
    Json reports = Json::array();
    ProgressBar bar(std::ssize(workloads) * steps_per_workload);
    for (std::size_t i = 0; i < sets.size(); ++i) {
      TuneOptions options = options_;
      options.on_progress = [&, done = 0](double fraction) mutable {
        const int now = static_cast<int>(fraction * steps_per_workload);
        bar.advance(now - std::exchange(done, now), workloads[i].name());
      };
      const TuneReport report = sets[i].tune(options);
      bar.erase();
      reports.push_back(report_json(workloads[i], report));
      if (!json) print_report(workloads[i], report);
      all_stored &= report.stored;
      if (std::ranges::count(report.trials, TuneOutcome::WrongBits, &TuneTrial::outcome) > 0) {
        status = Status::Finding;
      }
    }
    if (json) print_json(Json{{"tunings", reports}});
    if (options_.store && !all_stored) refuse("the winners could not be stored");
    return status;
  }

  CallArguments call_;
  LayoutArguments input_;
  const CLI::Option* op_ = nullptr;
  std::vector<CLI::Option*> call_options_;  ///< Only the form with an OP takes these.
  TuneOptions options_;
  std::optional<std::string> workloads_;
  std::optional<std::string> export_;
  std::optional<std::string> import_;
  bool list_ = false;
  bool clear_ = false;
};

}  // namespace

std::unique_ptr<Command> make_tune() { return std::make_unique<Tune>(); }

}  // namespace treefold::cli
