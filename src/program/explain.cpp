// What a program does, for people and tools: its kernels, its ops and its picture.
#include <map>

#include "program/checks.hpp"
#include "program/parallel/all_reduce.hpp"
#include "program/program_impl.hpp"
#include "program/steps.hpp"

namespace treefold {
namespace {

using program::ValueId;

std::string kind_of(const program::Module& module, const program::Step& step) {
  if (std::holds_alternative<program::AllReduceTask>(step.task)) return "all_reduce";
  if (step.statements.empty()) return "copy";
  const program::Statement& first = module.statements[step.statements[0]];
  if (first.is_fold) return "fold";
  return std::string(std::get<graph::Task>(step.task).info().kind);
}

ProgramKernel describe(const program::Module& module, const program::Step& step) {
  ProgramKernel kernel{.kind = kind_of(module, step)};
  if (const int chip = module.source_of(step.writes[0]).chip; chip != program::every_chip) {
    kernel.chip = chip;
  }
  for (const int index : step.statements) {
    for (const ValueId value : module.statements[index].results) {
      kernel.statements.push_back(module.values[value].name);
    }
  }
  for (const auto& [values, names] :
       {std::pair(&step.reads, &kernel.reads), std::pair(&step.writes, &kernel.writes)}) {
    for (const ValueId value : *values) {
      names->push_back(module.values[value].name);
      kernel.bytes = program::add_bytes(kernel.bytes, module.values[value].spec.bytes());
    }
  }
  return kernel;
}

program::ProgramSteps steps_for_dense_inputs(const Program& program, bool fuse) {
  std::vector<TensorView> inputs;
  for (const NamedSpec& input : program.inputs()) inputs.push_back(program::stand_in(input.spec));
  return program::plan_steps(program.impl().module, inputs, fuse);
}

/// `ir::ops_of` numbers the input 1, and the results from 2. This gives them the ids of the
/// statement's values instead.
ir::Op renumbered(const ir::Op& op, const program::Statement& statement) {
  const auto renumber = [&](ir::TensorIr& tensor) {
    const std::uint64_t id = tensor.id.value;
    tensor.id = program::tensor_id(id == 1 ? *statement.tensor("x") : statement.results[id - 2]);
  };
  ir::Op::Fields fields = op.fields();
  std::visit(
      [&](auto& each) {
        if constexpr (requires { each.input; }) renumber(each.input);
        if constexpr (requires { each.tensor; }) renumber(each.tensor);
        if constexpr (requires { each.out_indices; }) renumber(each.out_indices);
        renumber(each.out);
      },
      fields);
  return {op.kind(), fields, op.dtype()};
}

/// Draws a program's steps, with a box around each chip. Names are letters, digits and '_', so
/// nothing needs escaping.
class GraphvizWriter {
 public:
  explicit GraphvizWriter(const Program::Impl& program) : module_(program.module) {
    for (const ValueId input : module_.inputs) {
      add_node(input, tensor_node(input), "shape=ellipse", tensor_label(input));
    }
    for (const program::Collective& collective : program.collectives) {
      collective_ending_at_[collective.folds.back()] = &collective;
    }
  }

  void add(const program::Step& step) {
    const ProgramKernel kernel = describe(module_, step);
    const ValueId first = step.writes[0];
    const std::string node = fmt::format("k{}", count_++);
    if (kernel.kind != "fold") {
      for (const ValueId value : step.reads) add_edge(value, node);
      add_node(first, node, "shape=box",
               fmt::format("{}: {}\\n{} bytes", kernel.kind, summary(kernel), kernel.bytes));
    } else if (const auto end = collective_ending_at_.find(first);
               end != collective_ending_at_.end()) {
      for (const ValueId partial : end->second->partials) add_edge(partial, node);
      add_node(first, node, "shape=hexagon, style=filled",
               fmt::format("all-reduce: {}\\n{}", kernel.writes[0],
                           end->second->is_tree ? "tree" : "chain"));
    }
    for (const ValueId value : step.writes) writers_[value] = node;
  }

  std::string finish() {
    for (const ValueId output : module_.outputs) {
      const std::string node = fmt::format("o{}", output);
      add_edge(output, node);
      add_node(output, node, "shape=ellipse, peripheries=2", tensor_label(output));
    }
    std::string text = "digraph program {\n  node [fontname=Helvetica]\n";
    for (const auto& [chip, nodes] : nodes_) {
      text += chip == program::every_chip
                  ? nodes
                  : fmt::format("  subgraph cluster_{0} {{\n  label=\"chip {0}\"\n{1}  }}\n", chip,
                                nodes);
    }
    return text + edges_ + "}\n";
  }

 private:
  static std::string tensor_node(ValueId value) { return fmt::format("v{}", value); }

  std::string tensor_label(ValueId value) const {
    return module_.values[value].name + "\\n" + program::short_name(module_.values[value].spec);
  }

  static std::string summary(const ProgramKernel& kernel) {
    constexpr std::size_t names_per_line = 4;
    const auto& names = kernel.statements.empty() ? kernel.writes : kernel.statements;
    std::string text = names[0];
    for (std::size_t i = 1; i < names.size(); ++i) {
      text.append(i % names_per_line == 0 ? ",\\n" : ", ").append(names[i]);
    }
    return text;
  }

  void add_node(ValueId beside, const std::string& node, std::string_view style,
                const std::string& label) {
    nodes_[module_.source_of(beside).chip] +=
        fmt::format("  {} [{}, label=\"{}\"]\n", node, style, label);
  }

  /// A view has no kernel, so its edge starts at whatever wrote the tensor behind it.
  void add_edge(ValueId value, const std::string& to) {
    std::vector<ValueId> views{value};
    while (!writers_.contains(views.back())) {
      const auto behind = module_.source_of(views.back()).tensor("x");
      if (behind) views.push_back(*behind);
      if (!behind) writers_[views.back()] = tensor_node(views.back());
    }
    const std::string from = writers_[views.back()];
    for (const ValueId view : views) writers_[view] = from;
    edges_ += fmt::format("  {} -> {} [label=\"{}\"]\n", from, to, module_.values[value].name);
  }

  const program::Module& module_;
  std::map<ValueId, const program::Collective*> collective_ending_at_;
  std::map<ValueId, std::string> writers_;
  std::map<int, std::string> nodes_;  ///< By chip.
  std::string edges_;
  int count_ = 0;
};

}  // namespace

ProgramExplanation Program::explain(bool fuse) const {
  const program::ProgramSteps planned = steps_for_dense_inputs(*this, fuse);
  ProgramExplanation explanation{.intermediate_bytes = planned.workspace_bytes};
  for (const program::Step& step : planned.steps) {
    explanation.kernels.push_back(describe(impl_->module, step));
  }
  return explanation;
}

std::vector<ir::Op> Program::ops() const {
  const program::Module& module = impl_->module;
  const auto all_reduces = program::all_reduces_of(module);
  std::vector<ir::Op> ops;
  for (int index = 0; index < std::ssize(module.statements); ++index) {
    const program::Statement& statement = module.statements[index];
    if (all_reduces.contains(index))
      ops.emplace_back(ir::OpKind::AllReduce, all_reduces.at(index).op);
    if (statement.opcode() != program::Opcode::Reduce) continue;
    const TensorView x = program::stand_in(module.values[*statement.tensor("x")].spec);
    for (const ir::Op& op :
         ir::ops_of(statement.function->reduction, x, program::reduce_options(module, statement))) {
      ops.push_back(renumbered(op, statement));
    }
  }
  return ops;
}

std::string to_graphviz(const Program& program, bool fuse) {
  GraphvizWriter writer(program.impl());
  for (const program::Step& step : steps_for_dense_inputs(program, fuse).steps) writer.add(step);
  return writer.finish();
}

}  // namespace treefold
