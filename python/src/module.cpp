// The extension `treefold._core`: one submodule and binding file per topic. The build generates
// their stubs, so what these files say of a type is what editors and mypy see.
#include <nanobind/nanobind.h>

namespace nb = nanobind;

namespace treefold::python {

void bind_errors(nb::module_ module);
void bind_devices(nb::module_ module);
void bind_tables(nb::module_ module);
void bind_reductions(nb::module_ module);
void bind_segments(nb::module_ module);
void bind_ir(nb::module_ module);
void bind_programs(nb::module_ module);
void bind_launcher(nb::module_ module);
void bind_tuning(nb::module_ module);
void bind_partial(nb::module_ module);
void bind_subtrees(nb::module_ module);
void bind_group(nb::module_ module);
void bind_xla(nb::module_ module);

}  // namespace treefold::python

NB_MODULE(_core, core) {
  using namespace treefold::python;  // NOLINT(google-build-using-namespace)
  // Objects that outlive the interpreter, as in a daemon thread, are no concern of a user's.
  nb::set_leak_warnings(false);
  bind_errors(core.def_submodule("errors"));
  bind_devices(core.def_submodule("devices"));
  bind_tables(core.def_submodule("tables"));
  bind_reductions(core.def_submodule("reductions"));
  bind_segments(core.def_submodule("segments"));
  bind_ir(core.def_submodule("ir"));
  bind_programs(core.def_submodule("programs"));
  bind_launcher(core.def_submodule("launcher"));
  bind_tuning(core.def_submodule("tuning"));
  bind_partial(core.def_submodule("partial"));
  bind_subtrees(core.def_submodule("subtrees"));
  bind_group(core.def_submodule("group"));
  bind_xla(core.def_submodule("xla"));
}
