// treefold reduce OP FILE
#include <unistd.h>

#include "command.hpp"
#include "support/call_arguments.hpp"
#include "support/console.hpp"
#include "support/files.hpp"
#include "support/input.hpp"
#include "support/progress.hpp"
#include "support/tensor_text.hpp"
#include "support/text.hpp"
#include "treefold/tables.hpp"
#include "treefold/windowed.hpp"

namespace treefold::cli {
namespace {

class Reduce final : public Command {
 public:
  void declare(CLI::App& app) override {
    call_.declare(app);
    app.add_option("FILE", source_,
                   "An .npy, .npz or .safetensors file, an index.json, or a folder")
        ->required();
    declare_read_options(app, read_options_);
    app.add_option("-o,--output", outputs_, "Write the result; give it once for each result")
        ->type_name("OUT.npy");
    app.add_flag("--full", full_, "Print every element of a large result");
  }

  Status run(bool json) override {
    const ReduceOptions options = call_.load_options(read_options_);
    if (options.device) device_info(*options.device);  // Fails once, not for each tensor.
    io::Listing listing = std::move(list_inputs({&source_, 1}, read_options_)[0]);
    if (listing.tensors.empty() && listing.problems.empty()) refuse("there is nothing to reduce");
    if (!outputs_.empty()) {
      if (!listing.problems.empty()) return Status::BadInput;
      check_output_files(listing, json);
    }

    // The report starts with the first result, so that a failure to save it prints no JSON.
    bool report_is_open = false;
    const auto open_report = [&] {
      if (std::exchange(report_is_open, true)) return;
      open_object({{"op", to_string(call_.op())}}, "tensors");
    };
    ListPrinter reports;
    for (const io::StoredTensor& input : listing.tensors) {
      // The bar would erase the unfinished line of JSON from a terminal.
      const bool with_bar = !report_is_open || ::isatty(STDOUT_FILENO) == 0;
      const std::vector<Tensor> results = compute(input, options, with_bar, listing.problems);
      if (results.empty()) continue;
      save(results);
      if (json) {
        open_report();
        reports.next();
        print_report(input, results);
      } else if (outputs_.empty()) {
        print(listing.tensors.size() > 1 ? printable(input.name()) + " " : "", results);
      }
    }
    if (json) {
      open_report();
      reports.close();
      close_object({{"errors", problems_json(listing.problems)}});
      print_line();
    }
    return listing.problems.empty() ? Status::Done : Status::BadInput;
  }

 private:
  const std::vector<std::string_view>& result_names() const { return op_info(call_.op()).results; }

  void check_output_files(const io::Listing& listing, bool json) const {
    const std::vector<std::string> names(result_names().begin(), result_names().end());
    if (outputs_.size() != names.size()) {
      const std::string times = names.size() == 1   ? "once"
                                : names.size() == 2 ? "twice"
                                                    : "for each";
      refuse("{} has {} ({}); give -o {}", to_string(call_.op()),
             count_text(std::ssize(names), "result"), joined(names), times);
    }
    for (const std::string& output : outputs_) {
      if (output.ends_with(".npz") || output.ends_with(".safetensors")) {
        refuse("{}: results are written in the .npy format; name the file so", output);
      }
    }
    if (listing.tensors.size() > 1) {
      refuse("{} has {} tensors; for -o, choose one with --match", source_, listing.tensors.size());
    }
    std::vector<std::filesystem::path> inputs = call_.files();
    inputs.push_back(listing.tensors[0].file());
    inputs.insert(inputs.end(), listing.indexes.begin(), listing.indexes.end());
    check_outputs(std::vector<std::filesystem::path>(outputs_.begin(), outputs_.end()), inputs,
                  json);
  }

  /// On an error, adds it to `problems` and returns no results.
  std::vector<Tensor> compute(const io::StoredTensor& input, const ReduceOptions& options,
                              bool with_bar, std::vector<io::Problem>& problems) const {
    try {
      ProgressBar bar(input.spec().bytes());
      const auto count = [&](std::int64_t bytes) {
        if (with_bar) bar.advance(bytes, input.name());
      };
      return reduce_in_windows(call_.op(), input.map(), options, {.on_progress = count});
    } catch (const Error& error) {
      add_problem(problems, input, error);
      return {};
    }
  }

  void save(const std::vector<Tensor>& results) const {
    std::vector<io::NpyFile> files;
    for (std::size_t i = 0; i < outputs_.size(); ++i) files.push_back({outputs_[i], results[i]});
    io::save_npy(files);
  }

  /// A lone number is printed bare, for scripts.
  void print(const std::string& prefix, const std::vector<Tensor>& results) const {
    for (std::size_t i = 0; i < results.size(); ++i) {
      const TensorView& result = results[i];
      if (result.rank() > 0 || !prefix.empty() || results.size() > 1) {
        print_text(fmt::format("{}{}: ", prefix, result_names()[i]));
      }
      if (result.rank() > 0) print_line(spec_text(result.spec()));
      print_tensor(result, full_);
    }
  }

  void print_report(const io::StoredTensor& input, const std::vector<Tensor>& results) const {
    open_object({{"name", input.name()}, {"file", input.file().native()}}, "results");
    ListPrinter list;
    for (std::size_t i = 0; i < results.size(); ++i) {
      list.next();
      print_result_json(result_names()[i], results[i], outputs_.empty() ? "" : outputs_[i]);
    }
    list.close();
    close_object();
  }

  CallArguments call_;
  std::string source_;
  io::ReadOptions read_options_;
  std::vector<std::string> outputs_;
  bool full_ = false;
};

}  // namespace

std::unique_ptr<Command> make_reduce() { return std::make_unique<Reduce>(); }

}  // namespace treefold::cli
