// treefold reduce OP FILE
#include "command.hpp"
#include "support/call_arguments.hpp"
#include "support/console.hpp"
#include "support/input.hpp"
#include "support/progress.hpp"
#include "support/tensor_text.hpp"
#include "support/text.hpp"
#include "treefold/windowed.hpp"

namespace treefold::cli {
namespace {

class Reduce final : public Command {
 public:
  void declare(Arguments& arguments) override {
    call_.declare(arguments);
    arguments.positional("FILE", "An .npy, .npz or .safetensors file, an index.json, or a folder",
                         source_);
    declare_read_options(arguments, read_options_);
    arguments.option("-o,--output", "OUT.npy", "Write the result; give it once for each result",
                     outputs_);
    arguments.flag("--full", "Print every element of a large result", full_);
  }

  Status run(bool json) override {
    const ReduceOptions options = call_.load_options(read_options_);
    if (options.device) device_info(*options.device);  // Fails once, not for each tensor.
    io::Listing listing = std::move(list_inputs({&source_, 1}, read_options_)[0]);
    if (listing.tensors.empty() && listing.problems.empty()) refuse("there is nothing to reduce");
    if (!outputs_.empty()) {
      if (!listing.problems.empty()) return Status::BadInput;
      check_outputs(listing.tensors.size());
    }

    Json reports = Json::array();
    for (const io::StoredTensor& input : listing.tensors) {
      std::vector<Tensor> results;
      try {
        ProgressBar bar(input.spec().bytes());
        const auto count = [&](std::int64_t bytes) { bar.advance(bytes, input.name()); };
        results = reduce_in_windows(call_.op(), input.map(), options, {.on_progress = count});
      } catch (const Error& error) {
        add_problem(listing.problems, input, error);
        continue;
      }
      save(results);
      if (json) {
        reports.push(describe(input, results));
      } else if (outputs_.empty()) {
        print(listing.tensors.size() > 1 ? printable(input.name()) + " " : "", results);
      }
    }
    if (json) {
      print_json(Json::object({{"op", to_string(call_.op())},
                               {"tensors", reports},
                               {"errors", problems_json(listing.problems)}}));
    }
    return listing.problems.empty() ? Status::Done : Status::BadInput;
  }

 private:
  void check_outputs(std::size_t inputs) const {
    const std::vector<std::string> names = result_names(call_.op());
    if (outputs_.size() != names.size()) {
      refuse(
          "{} has {}; give -o {}", to_string(call_.op()), count_text(std::ssize(names), "result"),
          names.size() == 1 ? "once" : fmt::format("twice: for {}, then {}", names[0], names[1]));
    }
    for (const std::string& output : outputs_) {
      if (output == "-") refuse("-o takes a file; for standard output, name /dev/stdout");
      if (output.ends_with(".npz") || output.ends_with(".safetensors")) {
        refuse("{}: results are written in the .npy format; name the file so", output);
      }
    }
    if (inputs > 1) refuse("{} has {} tensors; for -o, choose one with --match", source_, inputs);
  }

  void save(const std::vector<Tensor>& results) const {
    std::vector<io::NpyFile> files;
    for (std::size_t i = 0; i < outputs_.size(); ++i) files.push_back({outputs_[i], results[i]});
    io::save_npy(files);
  }

  /// A lone number is printed bare, for scripts.
  void print(const std::string& prefix, const std::vector<Tensor>& results) const {
    const std::vector<std::string> names = result_names(call_.op());
    for (std::size_t i = 0; i < results.size(); ++i) {
      const TensorView& result = results[i];
      std::string label = prefix + names[i] + ": ";
      if (result.rank() > 0) {
        label += spec_text(result.spec()) + "\n";
      } else if (prefix.empty() && results.size() == 1) {
        label.clear();
      }
      print_line(label + tensor_text(result, full_));
    }
  }

  Json describe(const io::StoredTensor& input, const std::vector<Tensor>& results) const {
    const std::vector<std::string> names = result_names(call_.op());
    Json list = Json::array();
    for (std::size_t i = 0; i < results.size(); ++i) {
      Json result = spec_json(results[i].view().spec()).set("name", names[i]);
      if (outputs_.empty()) {
        result.set("data", elements_json(results[i]));
      } else {
        result.set("file", outputs_[i]);
      }
      list.push(result);
    }
    return Json::object(
        {{"name", input.name()}, {"file", input.file().native()}, {"results", list}});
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
