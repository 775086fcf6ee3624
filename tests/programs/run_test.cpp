// Inputs, views, prepared plans and their errors.
#include <thread>

#include "drivers/cuda_capture.hpp"
#include "programs/random_programs.hpp"

namespace treefold::test {
namespace {

using enum DType;
using enum ErrorKind;

TEST(ProgramRun, ViewsGiveTheRightElementsFromAnyLayout) {
  const Program program = Program::parse(R"(
    input x: i16[2, 4]
    middle = slice(x, axis=1, start=1, length=2)
    flat = reshape(middle, [4])
    tail = slice(reshape(x * 10, [4, 2]), 0, 3, 1)
    doubled = x + x
    folded = reshape(doubled, [2, 2, 2])
    output x, middle, flat, tail, doubled, folded)");
  const Tensor x = from_numbers({Int16, {2, 4}}, {0, 1, 2, 3, 4, 5, 6, 7});
  const std::vector<Number> doubled{0, 2, 4, 6, 8, 10, 12, 14};
  const NamedTensors expected{{"x", x},
                              {"middle", from_numbers({Int16, {2, 2}}, {1, 2, 5, 6})},
                              {"flat", vector_of(Int16, {1, 2, 5, 6})},
                              {"tail", from_numbers({Int16, {1, 2}}, {60, 70})},
                              {"doubled", from_numbers({Int16, {2, 4}}, doubled)},
                              {"folded", from_numbers({Int16, {2, 2, 2}}, doubled)}};
  for (const Device device : test_devices()) {
    for (const Storage& storage :
         {Storage{},
          Storage{.order = {1, 0}, .steps = {-1, 2}, .offset = 1, .byte_swapped = true}}) {
      EXPECT_TRUE(same_outputs(expected, program.run({{"x", place(store(x, storage), device)}})))
          << to_string(device) << to_string(storage);
    }
  }
}

TEST(ProgramRun, NeedsNoInputAndNoElement) {
  EXPECT_TRUE(same_bits(from_numbers({Int8, {}}, {-3}),
                        Program::parse("y = cast(-1, i8) * 3\noutput y").run({}).at("y")));
  const Program empty = Program::parse(
      "input x: f32[2, 0]\ns = sum(x, 1, keepdims=true) + 1\ny = x / s\noutput s, y");
  EXPECT_TRUE(same_bits(from_numbers({Float32, {2, 1}}, {1, 1}),
                        empty.run(random_inputs(empty, 1)).at("s")));
}

TEST(ProgramRun, NamesTheInputThatIsWrong) {
  const Program program = Program::parse("input x: f32[2]\ny = x + 1\noutput y");
  const Tensor x = vector_of(Float32, {1, 2});
  EXPECT_TRUE(fails_with(InvalidArgument, "input 'x' is missing", [&] { program.run({}); }));
  EXPECT_TRUE(
      fails_with(InvalidArgument, "no input 'z'", [&] { program.run({{"x", x}, {"z", x}}); }));
  EXPECT_TRUE(fails_with(InvalidArgument, "`threads` must be at least 0, not -1",
                         [&] { program.run({{"x", x}}, {.threads = -1}); }));
  EXPECT_TRUE(fails_with(InvalidType, "input 'x' is f64[2], but the program declares f32[2]",
                         [&] { program.run({{"x", vector_of(Float64, {1, 2})}}); }));
  EXPECT_TRUE(fails_with(InvalidArgument, "input 'x' is f32[1]",
                         [&] { program.run({{"x", vector_of(Float32, {1})}}); }));
}

TEST(ProgramRun, APlanChecksItsPointers) {
  const Program program = Program::parse("input x: f32[8]\ny = x + x + x\noutput y");
  const Tensor x = random_tensor({Float32, {8}}, 1);
  const Tensor y = poisoned({Float32, {8}});
  const ProgramPlan plan = program.prepare({{"x", x}}, {.fuse = false});
  const std::array<const void*, 1> inputs{x.data()};
  const std::array<const void*, 1> shifted{x.data<float>() + 1};
  const std::array outputs{y.data()};
  EXPECT_TRUE(fails_with(InvalidArgument, "takes 1 inputs", [&] { plan.run({}, outputs); }));
  EXPECT_TRUE(fails_with(InvalidArgument, "input 0", [&] { plan.run(shifted, outputs); }));
  EXPECT_TRUE(fails_with(InvalidArgument, "workspace", [&] { plan.run(inputs, outputs); }));
  EXPECT_TRUE(same_bits(poisoned({Float32, {8}}), y));
}

TEST(ProgramRun, ManyThreadsMayShareAProgram) {
  const Program program = Program::parse(example("mlp_three_chips.fold"));
  const Inputs inputs = random_inputs(program, 1);
  const NamedTensors expected = Program::parse(to_string(program)).run(inputs);
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      for (int run = 0; run < 20; ++run) EXPECT_TRUE(same_outputs(expected, program.run(inputs)));
    });
  }
}

TEST(ProgramRun, APlanReplaysInACudaGraph) {
  const Device cuda{DeviceKind::Cuda, 0};
  if (std::ranges::count(test_devices(), cuda) == 0) GTEST_SKIP() << "there is no CUDA device";
  for (const char* name : {"rms_norm.fold", "mlp_three_chips.fold"}) {
    const Program program = Program::parse(example(name));
    const Inputs inputs = random_inputs(program, 1, cuda);
    const ProgramPlan plan = program.prepare(inputs);
    const Tensor workspace =
        poisoned({UInt8, {static_cast<std::int64_t>(plan.workspace_bytes())}}, cuda);
    NamedTensors outputs;
    std::vector<const void*> sources;
    std::vector<void*> targets;
    for (const auto& input : program.inputs())
      sources.push_back(inputs.tensors.at(input.name).data());
    for (const auto& [key, spec] : program.outputs()) {
      targets.push_back((outputs[key] = poisoned(spec, cuda)).data());
    }
    CudaCapture capture;
    capture.record([&] { plan.run(sources, targets, workspace.data(), capture.stream()); });
    for (const auto& [key, fresh] : random_inputs(program, 2).tensors)
      copy(fresh, inputs.tensors.at(key));
    synchronize(cuda);
    capture.replay();
    synchronize(cuda, capture.stream());
    EXPECT_TRUE(same_outputs(program.run(inputs), outputs)) << name;
  }
}

}  // namespace
}  // namespace treefold::test
