// The short way into the engine that treefold.torch takes: a program that is prepared once and then
// run on bare addresses. Nothing here can check an address, so it is not part of the public API.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <array>

#include "conversions.hpp"
#include "treefold/error.hpp"
#include "treefold/openmp.hpp"
#include "treefold/program.hpp"

namespace treefold::python {
namespace {

using nb::literals::operator""_a;

/// An address, of which only the alignment matters, and strides in elements.
using InputLayout = std::pair<std::uintptr_t, std::vector<std::int64_t>>;

void* as_pointer(std::uintptr_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

class Launcher {
 public:
  Launcher(const Program& program, const std::vector<InputLayout>& layouts, nb::handle device,
           int threads)
      : plan_(prepare(program, layouts, {.device = to_device(device), .threads = threads})),
        inputs_(layouts.size()) {}

  std::size_t workspace_bytes() const { return plan_.workspace_bytes(); }

  /// `addresses` are those of the inputs, and then of the outputs.
  void run(const nb::list& addresses, std::uintptr_t workspace, std::uintptr_t stream) const {
    std::array<void*, 16> pointers{};
    if (addresses.size() < inputs_ || addresses.size() > pointers.size()) {
      throw Error(ErrorKind::InvalidArgument,
                  "a launcher takes its inputs and outputs, 16 at most");
    }
    const std::span all = std::span(pointers).first(addresses.size());
    for (std::size_t i = 0; i < all.size(); ++i) all[i] = to_address(addresses[i]);
    without_gil([&] {
      plan_.run(all.first(inputs_), all.subspan(inputs_), as_pointer(workspace),
                {as_pointer(stream)});
    });
  }

 private:
  static ProgramPlan prepare(const Program& program, const std::vector<InputLayout>& layouts,
                             const ProgramOptions& options) {
    NamedViews views;
    for (const auto& [name, spec] : program.inputs()) {
      const auto& [address, strides] = layouts.at(views.size());
      TensorView view =
          TensorView::contiguous(as_pointer(address), spec.dtype, spec.shape, *options.device);
      for (int axis = 0; axis < view.rank(); ++axis) {
        view.byte_strides[axis] = strides.at(axis) * size_of(spec.dtype);
      }
      views.emplace(name, view);
    }
    return without_gil([&] { return program.prepare(views, options); });
  }

  ProgramPlan plan_;
  std::size_t inputs_;
};

}  // namespace

void bind_launcher(nb::module_ module) {
  nb::class_<Launcher>(module, "Launcher")
      .def(nb::init<const Program&, const std::vector<InputLayout>&, nb::handle, int>(),
           "program"_a, "layouts"_a, "device"_a, "threads"_a)
      .def_prop_ro("workspace_bytes", &Launcher::workspace_bytes)
      .def("run", &Launcher::run);
  module.def(
      "use_openmp_threads",
      [](std::uintptr_t parallel) {
        use_openmp_threads(reinterpret_cast<OpenMpParallel>(as_pointer(parallel)));
      },
      "parallel"_a, "Takes the address of `GOMP_parallel`, or 0.");
}

}  // namespace treefold::python
