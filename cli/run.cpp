// treefold run PROGRAM --input NAME=FILE...
#include <filesystem>
#include <system_error>

#include "command.hpp"
#include "support/call_arguments.hpp"
#include "support/console.hpp"
#include "support/files.hpp"
#include "support/input.hpp"
#include "support/parsed_option.hpp"
#include "support/program_arguments.hpp"
#include "support/tensor_text.hpp"
#include "treefold/tensor_parallel.hpp"

namespace treefold::cli {
namespace {

/// Creates a folder and its parents, and removes the new ones again unless they are kept.
class NewFolders {
 public:
  explicit NewFolders(const std::filesystem::path& folder) {
    std::filesystem::path path;
    for (const std::filesystem::path& part : folder) {
      path /= part;
      std::error_code error;
      if (std::filesystem::create_directory(path, error)) created_.push_back(path);
      if (!error) continue;
      remove();
      refuse("{}: cannot create the folder: {}", path.native(), error.message());
    }
  }
  NewFolders(const NewFolders&) = delete;
  NewFolders& operator=(const NewFolders&) = delete;
  ~NewFolders() { remove(); }

  void keep() { created_.clear(); }

 private:
  void remove() {
    std::error_code ignored;
    for (; !created_.empty(); created_.pop_back())
      std::filesystem::remove(created_.back(), ignored);
  }

  std::vector<std::filesystem::path> created_;
};

class Run final : public Command {
 public:
  void declare(CLI::App& app) override {
    program_.declare(app);
    app.add_option("-i,--input", inputs_, "An input; FILE:TENSOR picks one of several")
        ->type_name("NAME=FILE");
    app.add_option("-o,--output", folder_, "Write each output there, as NAME.npy")
        ->type_name("DIR");
    add_parsed(app, "--void-dtype", read_options_.void_dtype, "The type of an .npy's raw bytes")
        ->type_name("TYPE");
    app.add_flag("--full", full_, "Print every element of a large output");
    declare_execution_options(app, options_);
    app.add_option("--chip-devices", chip_devices_,
                   "Run each chip on a thread and device of its own, or all on one device")
        ->type_name("LIST");
    app.add_flag("--mpi", mpi_, "Run each chip on the MPI rank of its number");
  }

  Status run(bool json) override {
    if (chip_devices_ && options_.device) refuse("give --device or --chip-devices, not both");
    const Program program = program_.load();
    options_.fuse = program_.fuse();
    const NamedViews inputs = load_inputs();
    if (!mpi_) {
      deliver(program,
              chip_devices_ ? run_on_chips(program, inputs, chip_devices(), options_)
                            : program.run(inputs, options_),
              json);
      return Status::Done;
    }
    Group group = Group::mpi_world();
    if (chip_devices_) options_.device = device_of_rank(group);
    const NamedTensors outputs = run_as_rank(program, inputs, group, options_);
    if (group.rank() == 0) deliver(program, outputs, json);
    return Status::Done;
  }

 private:
  /// Files are mapped, so a chip reads only the pages of its own slices.
  NamedViews load_inputs() {
    NamedViews views;
    input_files_ = {program_.file()};
    for (const std::string& input : inputs_) {
      const std::size_t equals = input.find('=');
      if (equals == std::string::npos) refuse("--input takes NAME=FILE, not '{}'", input);
      const std::string name = input.substr(0, equals);
      if (views.contains(name)) refuse("input '{}' is given twice", name);
      const io::StoredTensor stored = find_input(input.substr(equals + 1), read_options_);
      views[name] = mapped_.emplace_back(stored.map());
      input_files_.push_back(stored.file());
    }
    return views;
  }

  std::vector<Device> chip_devices() const {
    std::vector<Device> devices;
    for (const std::string_view name : split_list(*chip_devices_)) {
      devices.push_back(parse_device(name));
    }
    return devices;
  }

  Device device_of_rank(const Group& group) const {
    const std::vector<Device> devices = chip_devices();
    if (devices.size() == 1) return devices[0];
    if (std::ssize(devices) == group.size()) return devices[group.rank()];
    refuse("--chip-devices names {} devices, but there are {} ranks", devices.size(), group.size());
  }

  std::filesystem::path file_for(const std::string& name) const {
    return std::filesystem::path(*folder_) / (name + ".npy");
  }

  void save(const NamedTensors& outputs, bool json) const {
    std::vector<io::NpyFile> files;
    std::vector<std::filesystem::path> paths;
    for (const auto& [name, tensor] : outputs) {
      files.push_back({paths.emplace_back(file_for(name)), tensor});
    }
    NewFolders folders(*folder_);
    check_outputs(paths, input_files_, json);
    io::save_npy(files);
    folders.keep();
  }

  void deliver(const Program& program, const NamedTensors& outputs, bool json) const {
    if (folder_) save(outputs, json);
    if (json) return print_report(program, outputs);
    if (folder_) return;
    for (const auto& [name, spec] : program.outputs()) {
      print_line(name + ": " + spec_text(spec));
      print_tensor(outputs.at(name), full_);
    }
  }

  void print_report(const Program& program, const NamedTensors& outputs) const {
    open_object(Json::object(), "outputs");
    ListPrinter list;
    for (const auto& [name, spec] : program.outputs()) {
      list.next();
      print_result_json(name, outputs.at(name), folder_ ? file_for(name).native() : "");
    }
    list.close();
    close_object();
    print_line();
  }

  ProgramArguments program_;
  ProgramOptions options_;
  io::ReadOptions read_options_;
  std::vector<std::string> inputs_;
  std::vector<Tensor> mapped_;
  std::vector<std::filesystem::path> input_files_;
  std::optional<std::string> folder_;
  std::optional<std::string> chip_devices_;
  bool mpi_ = false;
  bool full_ = false;
};

}  // namespace

std::unique_ptr<Command> make_run() { return std::make_unique<Run>(); }

}  // namespace treefold::cli
