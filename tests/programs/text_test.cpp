// Parsing, checking and printing.
#include <fmt/core.h>

#include "programs/random_programs.hpp"

namespace treefold::test {
namespace {

using enum ErrorKind;

std::string reprinted(std::string_view text) { return to_string(Program::parse(text)); }

std::string repeated(std::string_view text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

TEST(Text, TheExamplesPrintBackAsTheyAre) {
  for (const char* name : {"rms_norm.fold", "mlp_three_chips.fold"}) {
    EXPECT_EQ(reprinted(example(name)), example(name));
  }
}

TEST(Text, TakesWhatPeopleType) {
  const std::string tidy = "input x: f32[2, 3]\n\n# Note\ny = x + 1  # one\noutput y\n";
  for (const char* text : {
           "input x: f32[2, 3]\r\n\r\n# Note\r\ny = x + 1 # one\r\noutput y\r\n",
           "input x: f32[2, 3]\r\r# Note\ry = x + 1 # one\routput y\r",
           "\xEF\xBB\xBFinput x: f32[2, 3]\n\n# Note\ny = x + 1 # one\noutput y",
           "\tinput\tx :float32 [ 2 ,3, ]\n \t\n  # Note \ny=(x)+\xC2\xA0((1))# one\t\n output y ",
       }) {
    EXPECT_EQ(reprinted(text), tidy);
  }
  EXPECT_EQ(reprinted("input x: i8[]\noutput x\n# caf\xC3\xA9"),
            "input x: i8[]\noutput x\n# caf\xC3\xA9\n");
}

TEST(Text, KeywordsAndFunctionsCanBeNames) {
  const std::string text =
      "chips 1\ninput input: f32[2]\nsum = sum(input)\non = sum on 0\nchips, output = minmax(on)\n"
      "output output, chips\n";
  EXPECT_EQ(reprinted(text), text);
}

TEST(Text, KeepsOnlyTheParenthesesThatMatter) {
  const auto line = [](const std::string& right) {
    const std::string text = reprinted("input a: f32[]\ny = " + right + "\noutput y");
    return text.substr(19, text.rfind("\noutput") - 19);
  };
  EXPECT_EQ(line("(a - a) - (a - a)"), "a - a - (a - a)");
  EXPECT_EQ(line("(a * a) + (a / (a * a))"), "a * a + a / (a * a)");
  EXPECT_EQ(line("-(a + a) * (-a) - - -2 - -1E+3"), "-(a + a) * -a - 2 - -1E+3");
  EXPECT_EQ(line("((a < a) & (a > 0)) | ~(a == a)"), "a < a & a > 0 | ~(a == a)");
  EXPECT_EQ(line("where(a != nan,-inf,y=sum(a,axis=[ ]))"),
            "where(a != nan, -inf, y=sum(a, axis=[]))");
}

TEST(Text, InfersTypesAndShapes) {
  const Program program = Program::parse(R"(
    input x: bf16[4, 1, 6]
    input v: bf16[5, 1]
    input w: bf16[6, 2]
    wide = x * v
    total = sum(wide > 0, axis=[0, -1])
    best, place = topk(wide, 2, axis=1, index_dtype=i32)
    flat = reshape(slice(wide, -1, 1, 3), [-1, 5])
    product = matmul(x, w)
    half = cast(0.5, f16)
    output total)");
  using enum DType;
  EXPECT_EQ(program.spec("wide"), (TensorSpec{BFloat16, {4, 5, 6}}));
  EXPECT_EQ(program.spec("total"), (TensorSpec{Int64, {5}}));
  EXPECT_EQ(program.spec("place"), (TensorSpec{Int32, {4, 2, 6}}));
  EXPECT_EQ(program.spec("flat"), (TensorSpec{BFloat16, {12, 5}}));
  EXPECT_EQ(program.spec("product"), (TensorSpec{BFloat16, {4, 1, 2}}));
  EXPECT_EQ(program.spec("half"), (TensorSpec{Float16, {}}));
}

TEST(Text, ReportsEachMistakeAtItsLineAndColumn) {
  struct Case {
    const char* line;
    ErrorKind kind;
    int column;
    const char* words;
  };
  for (const auto& [line, kind, column, words] : std::vector<Case>{
           {"y = x + z", InvalidArgument, 9, "'z' is not defined"},
           {"y = y + 1", InvalidArgument, 5, "'y' is not defined"},
           {"x = x + 1", InvalidArgument, 1, "'x' is already defined on line 1"},
           {"y = x + n", InvalidType, 7, "'+' mixes f32 and u8; cast"},
           {"y = x * sum(x, 1)", InvalidArgument, 7, ""},
           {"y = n + 256", InvalidType, 9, "256 is not a value of u8"},
           {"y = n * -1", InvalidType, 9, "-1 is not a value of u8"},
           {"y = n * 0.5", InvalidType, 9, "0.5 is not a value of u8"},
           {"y = x * 1e39", InvalidType, 9, "1e39 is not a value of f32"},
           {"y = cast(x, f16) - 100000", InvalidType, 20, "100000 is not a value of f16"},
           {"y = cast(65520, f16)", InvalidType, 10, "65520 is not a value of f16"},
           {"y = x + true", InvalidType, 9, "true is not a value of f32"},
           {"y = 1 + 2", InvalidType, 7, "'+' has only literals"},
           {"y = 1", InvalidType, 5, "an assignment has only literals"},
           {"y = sqrt(n)", InvalidType, 5, "'sqrt' takes floats, not u8"},
           {"y = x & x", InvalidType, 7, "'&' takes bools"},
           {"y = (x < 0) + (x < 0)", InvalidType, 13, "'+' takes numbers"},
           {"y = where(x, x, x)", InvalidType, 5, "the condition of 'where' must be bool"},
           {"y = cast(x, f8e5m2)", InvalidType, 5, "f8e5m2 is for inputs only"},
           {"y = cast(x, float)", InvalidType, 13, "'float' is not a type"},
           {"y = sum(x, axis=2)", InvalidAxis, 5, "sum: axis 2 is out of range"},
           {"y = sum(x, axes=1)", InvalidArgument, 12, "'sum' has no parameter 'axes'"},
           {"y = sum(x, 1, axis=1)", InvalidArgument, 15, "'axis' is given twice"},
           {"y = sum(axis=1, x)", InvalidArgument, 17, "an argument without a name"},
           {"y = sum(x, keepdims=1)", InvalidArgument, 12, "'keepdims' must be true or false"},
           {"y = sum(3)", InvalidArgument, 9, "'x' must be a tensor"},
           {"y = abs(x, x)", InvalidArgument, 12, "'abs' has too many arguments"},
           {"y = dot(x)", InvalidArgument, 5, "'dot' needs the argument 'y'"},
           {"y = summ(x)", InvalidArgument, 5, "there is no function 'summ'"},
           {"y = minmax(x)", InvalidArgument, 1, "the right side gives two results"},
           {"y = -minmax(x)", InvalidArgument, 6, "'minmax' gives two results"},
           {"y = slice(x, 1, 2, 2)", InvalidArgument, 5, "a slice of length 2 from 2 does not fit"},
           {"y = reshape(x, [4, -1])", InvalidArgument, 5, "shape [2, 3] has 6 elements"},
           {"y = matmul(x, x)", InvalidArgument, 5, "matmul: shapes"},
           {"y = reshape(x, [-1, -1])", InvalidArgument, 5, "shape [-1, -1] has several negative"},
           {"y = x ** 2", InvalidFormat, 7, "there is no '**'; write x * x"},
           {"y = x @ x", InvalidFormat, 7, "there is no '@'; write matmul"},
           {"y = x.sum()", InvalidFormat, 6, "there are no methods"},
           {"y = sum(x, axis=(0, 1))", InvalidFormat, 17, "write a list as [a, b]"},
           {"y = x +", InvalidFormat, 8, "expected a name, a number or '(', found the end"},
           {"y = (x", InvalidFormat, 7, "expected ')'"},
           {"y = x x", InvalidFormat, 7, "expected the end of the line, found 'x'"},
           {"y = x * 1.5f", InvalidFormat, 9, "'1.5f' is not a number"},
           {"y = x * 1e999", InvalidFormat, 9, "'1e999' is not a number"},
           {"\ty = x ^ 2", InvalidFormat, 8, "unexpected character '^'"},
           {"y = x \xE2\x88\x92 1", InvalidFormat, 7, "unexpected byte 0xe2"},
           {"y = x on 0", InvalidArgument, 10, "'on' needs a 'chips N'"},
           {"chips 257", InvalidArgument, 1, "a program cannot have 257 chips"},
           {"input y: f32[-1]", InvalidArgument, 7, ""},
           {"input y: f32[4611686018427387904, 4]", InvalidArgument, 7, ""},
           {"output x, x", InvalidArgument, 11, "'x' is already an output"},
           {"y = x", InvalidArgument, 6, "the program has no output"},
       }) {
    const std::string text = std::string("input x: f32[2, 3]\r\ninput n: u8[3]\n") + line;
    EXPECT_TRUE(fails_with(kind, fmt::format("line 3, column {}: {}", column, words), [&] {
      Program::parse(text);
    })) << line;
  }
  EXPECT_TRUE(fails_with(InvalidArgument, "no output", [] { Program::parse(""); }));
  EXPECT_TRUE(fails_with(InvalidFormat, "UTF-16", [] { Program::parse("\xFF\xFEi"); }));
}

TEST(Text, KeepsItsLimits) {
  const auto parse = [](const std::string& right) {
    Program::parse("input x: f32[]\ny = " + right + "\noutput y");
  };
  parse(repeated("abs(", 100) + "x" + repeated(")", 100));
  for (const char* opening : {"(", "abs(", "-", "x + ("}) {
    EXPECT_TRUE(fails_with(InvalidFormat, "nests more than 100 deep",
                           [&] { parse(repeated(opening, 100'000) + "x"); }));
  }
  EXPECT_TRUE(fails_with(InvalidFormat, "the limit is 255", [&] { parse(repeated("x", 256)); }));
  EXPECT_TRUE(fails_with(InvalidArgument, "at most 16 axes",
                         [&] { parse("reshape(x, [" + repeated("1, ", 17) + "])"); }));
  EXPECT_TRUE(fails_with(InvalidFormat, "limit of 32 MiB",
                         [&] { parse(std::string(Program::max_text_bytes, ' ')); }));
}

// These would never end, or would overflow the stack, if any step took quadratic time or recursed
// once for each statement.
TEST(Text, TakesAHundredThousandStatements) {
  constexpr int count = 100'000;
  std::string chain = "input v0: i32[3]\n";
  for (int i = 1; i <= count; ++i) chain += fmt::format("v{} = v{} + 1\n", i, i - 1);
  chain += fmt::format("output v{}\n", count);
  const std::string line =
      fmt::format("input v0: i32[3]\nv{0} = v0{1}\noutput v{0}\n", count, repeated(" + 1", count));
  for (const std::string& text : {chain, line}) {
    const Program program = Program::parse(text);
    EXPECT_TRUE(to_string(program) == text);
    const NamedTensors outputs = program.run({{"v0", vector_of(DType::Int32, {0, 1, 2})}});
    EXPECT_TRUE(
        same_bits(vector_of(DType::Int32, {count, count + 1, count + 2}), outputs.begin()->second));
  }
}

TEST(Text, RandomProgramsPrintBack) {
  for (int seed = 0; seed < 100; ++seed) {
    for (const Program& program : {random_program(seed), random_chip_program(seed, 1 + seed % 8)}) {
      const Program again = Program::parse(to_string(program));
      ASSERT_EQ(to_string(again), to_string(program));
      ASSERT_TRUE(std::ranges::equal(again.outputs(), program.outputs()));
    }
  }
}

}  // namespace
}  // namespace treefold::test
