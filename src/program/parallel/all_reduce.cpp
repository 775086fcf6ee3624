#include "program/parallel/all_reduce.hpp"

namespace treefold::program {
namespace {

AllReduceStatement describe(const Module& module, const Statement& statement) {
  const ValueId partial = statement.tensor("x").value();
  const ValueId sum = statement.results[0];
  const auto& [type, shape] = module.values[partial].spec;
  std::vector<ir::DeviceIdIr> devices(statement.integer("chips").value());
  for (std::uint32_t chip = 0; chip < devices.size(); ++chip) devices[chip].index_id = chip;

  const DType accumulate = statement.type("accumulate").value();
  const Accumulator wider = accumulate == DType::Float64 ? Accumulator::Float64 : Accumulator::Wide;
  return {module.values[sum].name,
          ir::AllReduceOpIr::create(
              {tensor_id(partial), shape, ir::TensorStatus::ReadOnly, ir::to_ir(type)},
              ir::ReduceOperation::Sum, std::move(devices), [&] { return tensor_id(sum); }),
          parse_fold_order(statement.word("order").value()),
          accumulate == type ? Accumulator::Own : wider};
}

}  // namespace

std::map<int, AllReduceStatement> all_reduces_of(const Module& module) {
  std::map<int, AllReduceStatement> found;
  for (int index = 0; index < std::ssize(module.statements); ++index) {
    const Statement& statement = module.statements[index];
    if (statement.opcode() == Opcode::AllReduce) found.emplace(index, describe(module, statement));
  }
  return found;
}

void check_group(const AllReduceStatement& statement, const Group* group) {
  const auto chips = std::ssize(statement.op.device_ids);
  if (group != nullptr && group->size() == chips) return;
  fail(ErrorKind::InvalidArgument, "'{}' is an all-reduce over {} chips, but there is {}",
       statement.name, chips,
       group != nullptr ? fmt::format("a group of {}", group->size()) : "no group to run it on");
}

void all_reduce(const AllReduceStatement& statement, Group& group, const void* partial,
                void* result, Device device, Stream stream) {
  const auto view = [&](const ir::TensorIr& tensor, const void* data) {
    return TensorView::contiguous(data, storage_type(tensor.dtype), tensor.shape, device);
  };
  group.all_reduce(view(statement.op.tensor, partial), view(statement.op.out, result),
                   {.op = to_reduction(statement.op.op),
                    .order = statement.order,
                    .accumulator = statement.accumulator,
                    .stream = stream});
}

}  // namespace treefold::program
