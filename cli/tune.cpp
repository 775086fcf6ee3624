// treefold tune OP [FILE] | --workloads FILE | --list | --clear | --export FILE | --import FILE
#include <algorithm>

#include "command.hpp"
#include "support/call_arguments.hpp"
#include "support/console.hpp"
#include "support/json.hpp"
#include "support/progress.hpp"
#include "support/table.hpp"
#include "support/text.hpp"
#include "support/text_file.hpp"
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
    candidates.push(Json::object({{"name", trial.name},
                                  {"schedule", trial.schedule},
                                  {"outcome", to_string(trial.outcome)},
                                  {"seconds", trial.seconds}}));
  }
  return Json::object({{"workload", workload.name()},
                       {"key", to_string(report.key)},
                       {"winner", report.winner},
                       {"bytes", report.bytes},
                       {"tuning_seconds", report.seconds},
                       {"stored", report.stored},
                       {"candidates", candidates}});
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
    records.push(Json::object({{"device", record.device},
                               {"checksum", record.checksum},
                               {"key", record.key},
                               {"winner", record.winner},
                               {"name", record.name},
                               {"seconds", record.seconds},
                               {"default_seconds", record.default_seconds}}));
    table.add_row({record.key, record.name, time_text(record.seconds),
                   time_text(record.default_seconds), record.checksum, record.device});
  }
  if (json) return print_json(Json::object({{"records", records}}));
  stored.empty() ? print_line("no stored tunings") : table.print();
}

void print_count(const char* verb, std::int64_t count, bool json) {
  if (json) return print_json(Json::object({{verb, count}}));
  print_line(fmt::format("{} {}", verb, count_text(count, "tuning")));
}

class Tune final : public Command {
 public:
  void declare(Arguments& arguments) override {
    Arguments of_call;
    call_.declare(of_call);
    input_.declare(of_call);
    // Only one of the forms has an OP, so note what is given, to refuse it in the others.
    for (Argument argument : of_call.list()) {
      if (argument.names == "--strategy" || argument.names == "--tune") continue;
      if (argument.count == Count::One) argument.count = Count::Optional;
      argument.store = [this, name = argument.names, store = argument.store](auto text) {
        given_.push_back(name);
        store(text);
      };
      arguments.add(argument);
    }
    arguments.option("--workloads", "FILE", "Tune each line of a JSON Lines file", workloads_);
    arguments.flag("--exhaustive", "Neither drop a candidate nor stop early", options_.exhaustive);
    arguments.flag("--no-store", "Show the times, and keep nothing", options_.store, false);
    arguments.flag("--list", "List the stored winners", list_);
    arguments.flag("--clear", "Remove the stored winners", clear_);
    arguments.option("--export", "FILE", "Write the stored winners as a bundle", export_);
    arguments.option("--import", "FILE", "Add a bundle to the stored winners", import_);
  }

  Status run(bool json) override {
    const bool has_op = std::ranges::count(given_, "OP") > 0;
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
    for (const std::string& name : given_) {
      if (!workloads_ || (name != "--device" && name != "--threads"))
        refuse("{} needs an OP", name);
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
      write_text(*export_, export_tunings());
      print_count("exported", std::ssize(stored_tunings()), json);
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
      reports.push(report_json(workloads[i], report));
      if (!json) print_report(workloads[i], report);
      all_stored &= report.stored;
      if (std::ranges::count(report.trials, TuneOutcome::WrongBits, &TuneTrial::outcome) > 0) {
        status = Status::Finding;
      }
    }
    if (json) print_json(Json::object({{"tunings", reports}}));
    if (options_.store && !all_stored) refuse("the winners could not be stored");
    return status;
  }

  CallArguments call_;
  LayoutArguments input_;
  std::vector<std::string> given_;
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
