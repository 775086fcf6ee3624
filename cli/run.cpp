// treefold run PROGRAM --input NAME=FILE...
#include <filesystem>
#include <system_error>

#include "command.hpp"
#include "support/console.hpp"
#include "support/input.hpp"
#include "support/program_arguments.hpp"
#include "support/tensor_text.hpp"
#include "treefold/tensor_parallel.hpp"

namespace treefold::cli {
namespace {

class Run final : public Command {
 public:
  void declare(Arguments& arguments) override {
    program_.declare(arguments);
    arguments.option("-i,--input", "NAME=FILE", "An input; FILE:TENSOR picks one of several",
                     inputs_);
    arguments.option("-o,--output", "DIR", "Write each output there, as NAME.npy", folder_);
    arguments.option("--void-dtype", "TYPE", "The type of an .npy's raw bytes",
                     read_options_.void_dtype);
    arguments.flag("--full", "Print every element of a large output", full_);
    arguments.option("--device", "DEVICE", "cpu, cuda[:N] or opencl[:N]", options_.device);
    arguments.option("--chip-devices", "LIST",
                     "Run each chip on a thread and device of its own, or all on one device",
                     chip_devices_);
    arguments.flag("--mpi", "Run each chip on the MPI rank of its number", mpi_);
    arguments.option("--strategy", "NAME", "unit, plane, shared or shared-plane",
                     options_.strategy);
    arguments.option("--threads", "N", "The most CPU threads to use", options_.threads);
    arguments.option("--tune", "MODE", "off, cached or on", options_.tune);
  }

  Status run(bool json) override {
    if (chip_devices_ && options_.device) refuse("give --device or --chip-devices, not both");
    const Program program = program_.load();
    options_.fuse = program_.fuse();
    const NamedViews inputs = load_inputs();
    if (!mpi_) {
      report(program,
             chip_devices_ ? run_on_chips(program, inputs, chip_devices(), options_)
                           : program.run(inputs, options_),
             json);
      return Status::Done;
    }
    Group group = Group::mpi_world();
    if (chip_devices_) options_.device = device_of_rank(group);
    const NamedTensors outputs = run_as_rank(program, inputs, group, options_);
    if (group.rank() == 0) report(program, outputs, json);
    return Status::Done;
  }

 private:
  /// Files are mapped, so a chip reads only the pages of its own slices.
  NamedViews load_inputs() {
    NamedViews views;
    for (const std::string& input : inputs_) {
      const std::size_t equals = input.find('=');
      if (equals == std::string::npos) refuse("--input takes NAME=FILE, not '{}'", input);
      const std::string name = input.substr(0, equals);
      if (views.contains(name)) refuse("input '{}' is given twice", name);
      views[name] = mapped_.emplace_back(find_input(input.substr(equals + 1), read_options_).map());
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

  void save(const NamedTensors& outputs) const {
    std::error_code error;
    std::filesystem::create_directories(*folder_, error);
    if (error) throw Error(ErrorKind::Io, fmt::format("{}: {}", *folder_, error.message()));
    std::vector<io::NpyFile> files;
    for (const auto& [name, tensor] : outputs) files.push_back({file_for(name), tensor});
    io::save_npy(files);
  }

  void report(const Program& program, const NamedTensors& outputs, bool json) const {
    if (folder_) save(outputs);
    Json list = Json::array();
    for (const auto& [name, spec] : program.outputs()) {
      const Tensor& tensor = outputs.at(name);
      if (json && folder_) {
        list.push(spec_json(spec).set("name", name).set("file", file_for(name).native()));
      } else if (json) {
        list.push(spec_json(spec).set("name", name).set("data", elements_json(tensor)));
      } else if (!folder_) {
        print_line(name + ": " + spec_text(spec));
        print_line(tensor_text(tensor, full_));
      }
    }
    if (json) print_json(Json::object({{"outputs", list}}));
  }

  ProgramArguments program_;
  ProgramOptions options_;
  io::ReadOptions read_options_;
  std::vector<std::string> inputs_;
  std::vector<Tensor> mapped_;
  std::optional<std::string> folder_;
  std::optional<std::string> chip_devices_;
  bool mpi_ = false;
  bool full_ = false;
};

}  // namespace

std::unique_ptr<Command> make_run() { return std::make_unique<Run>(); }

}  // namespace treefold::cli
