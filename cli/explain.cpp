// treefold explain OP FILE
#include "command.hpp"
#include "support/call_arguments.hpp"
#include "support/console.hpp"
#include "support/json_output.hpp"
#include "support/table.hpp"
#include "support/tensor_text.hpp"
#include "support/text.hpp"
#include "treefold/ir.hpp"
#include "treefold/plan.hpp"

namespace treefold::cli {
namespace {

class Explain final : public Command {
 public:
  void declare(CLI::App& app) override {
    call_.declare(app);
    input_.declare(app);
    app.add_flag_callback(
        "--no-source", [this] { with_source_ = false; }, "Leave out the kernel source");
  }

  Status run(bool json) override {
    const Tensor input = input_.load();
    const ReduceOptions options =
        with_stand_ins(call_.op(), input, call_.load_options(input_.read_options()));
    const Plan plan = prepare(call_.op(), input, options);
    const std::vector<ir::Op> ops = ir::ops_of(call_.op(), input, options);
    if (json) {
      print_json(describe(input, plan, ops));
    } else {
      print(input, plan, ops);
    }
    return Status::Done;
  }

 private:
  Json describe(const TensorView& input, const Plan& plan, const std::vector<ir::Op>& ops) const {
    const Explanation about = plan.explain();
    Json results = Json::array();
    for (const TensorSpec& result : plan.results()) results.push_back(spec_json(result));
    Json forms = Json::array();
    for (const ir::Op& op : ops) forms.push_back(Json::parse(op.to_json()));
    Json description = Json{{"op", to_string(call_.op())},
                            {"input", spec_json(input.spec())},
                            {"results", results},
                            {"device", to_string(plan.device())},
                            {"layout_class", about.layout_class},
                            {"layout", about.layout},
                            {"strategy", to_string(about.strategy)},
                            {"schedule", about.schedule},
                            {"origin", about.origin},
                            {"launches", about.launches},
                            {"workspace_bytes", about.workspace_bytes},
                            {"notes", about.notes},
                            {"ir", forms}};
    if (with_source_) description["source"] = about.source;
    return description;
  }

  void print(const TensorView& input, const Plan& plan, const std::vector<ir::Op>& ops) const {
    const Explanation about = plan.explain();
    Table table(std::vector<Column>(2));
    table.add_row({"op", std::string(to_string(call_.op()))});
    table.add_row({"input", spec_text(input.spec())});
    for (const TensorSpec& result : plan.results()) table.add_row({"result", spec_text(result)});
    table.add_row({"device", to_string(plan.device())});
    table.add_row({"layout class", about.layout_class});
    table.add_row({"layout", about.layout});
    table.add_row({"strategy", std::string(to_string(about.strategy))});
    table.add_row({"schedule", about.schedule + " (" + about.origin + ")"});
    table.add_row({"launches", std::to_string(about.launches)});
    table.add_row({"workspace", bytes_text(static_cast<std::int64_t>(about.workspace_bytes))});
    for (const std::string& note : about.notes) table.add_row({"note", note});
    for (const ir::Op& op : ops) table.add_row({"ir", op.to_json()});
    table.print();
    if (with_source_ && !about.source.empty()) print_line("\n" + about.source);
  }

  CallArguments call_;
  LayoutArguments input_;
  bool with_source_ = true;
};

}  // namespace

std::unique_ptr<Command> make_explain() { return std::make_unique<Explain>(); }

}  // namespace treefold::cli
