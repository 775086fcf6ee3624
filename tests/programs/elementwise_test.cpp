// Every map and cast against a scalar model that shares no code with the library.
#include <fmt/core.h>

#include <cmath>
#include <functional>
#include <numeric>

#include "programs/random_programs.hpp"
#include "reference/elementary.hpp"

namespace treefold::test {
namespace {

using reference::decode;
using reference::round_to;
using Model = std::function<Number(Number, Number)>;

struct MapCase {
  std::string expression;
  Model model;
};

/// The ends of every type, the points where casts round or saturate, and random values.
Tensor telling_inputs(DType type) {
  std::vector<Number> values{0,    -0.0,  1,      -1,       0.5,       -1.5, 2.5,
                             3,    -7,    0.1,    65520,    1e-40,     6e-8, 88.7,
                             -104, 1e300, -1e300, INFINITY, -INFINITY, NAN};
  for (const int bits : {7, 8, 11, 15, 16, 24, 31, 32, 53, 63, 64}) {
    const Number power = std::ldexp(1.0L, bits);
    values.insert(values.end(), {power, power - 1, power + 1, -power, -power - 1});
  }
  // Just above a tie of bfloat16 or float16, where rounding through float32 would go wrong.
  values.insert(values.end(), {0x1.01000001p40L, 0x1.01000004p30L, 0x1.00200001p0L});
  for (const Number value : read_numbers(random_tensor({type, {20}}, 1))) values.push_back(value);
  if (is_float(type) && size_of(type) == 1) {
    std::vector<std::uint64_t> every(256);
    std::iota(every.begin(), every.end(), 0);
    return from_bits({type, {256}}, every);
  }
  return vector_of(type, values);
}

Number wrapped(DType type, std::uint64_t bits) {
  return decode(type, bits & (~std::uint64_t{0} >> (64 - 8 * size_of(type))));
}

/// Applies `op` in double, or in float for any narrower type.
template <typename Op>
Model in_floats(DType type, Op op) {
  return [=](Number x, Number y) -> Number {
    if (type == DType::Float64) return op(static_cast<double>(x), static_cast<double>(y));
    return op(static_cast<float>(x), static_cast<float>(y));
  };
}

template <typename Op>
Model arithmetic(DType type, Op op) {
  if (is_float(type)) return in_floats(type, op);
  return
      [=](Number x, Number y) { return wrapped(type, op(reference::wrap(x), reference::wrap(y))); };
}

Number greater_of(Number x, Number y) {
  if (std::isnan(x) || std::isnan(y)) return NAN;
  return x > y || (x == y && !std::signbit(x)) ? x : y;
}

std::vector<MapCase> float_cases(DType type) {
  const auto gelu = []<typename T>(T x, T) {
    const T inner = T(0.7978845608028654) * (x + T(0.044715) * (x * x * x));
    return T(0.5) * x * (1 + reference::tanh(inner));
  };
  return {
      {"x / y", in_floats(type, std::divides())},
      {"-x", [](Number x, Number) { return -x; }},
      {"abs(x)", [](Number x, Number) { return std::fabs(x); }},
      {"x * 0.1", in_floats(type, [=]<typename T>(T x, T) { return x * T(round_to(type, 0.1)); })},
      {"sqrt(x)", in_floats(type, [](auto x, auto) { return std::sqrt(x); })},
      {"exp(x)", in_floats(type, [](auto x, auto) { return reference::exp(x); })},
      {"log(x)", in_floats(type, [](auto x, auto) { return reference::log(x); })},
      {"tanh(x)", in_floats(type, [](auto x, auto) { return reference::tanh(x); })},
      {"gelu_tanh(x)", in_floats(type, gelu)}};
}

std::vector<MapCase> integer_cases(DType type) {
  const auto exact = [=](auto op) -> Model {
    return [=](Number x, Number y) {
      return wrapped(
          type, static_cast<std::uint64_t>(op(static_cast<__int128>(x), static_cast<__int128>(y))));
    };
  };
  return {{"x / y", exact([](auto x, auto y) { return y == 0 ? 0 : x / y; })},
          {"-x", exact([](auto x, auto) { return -x; })},
          {"abs(x)", exact([](auto x, auto) { return x < 0 ? -x : x; })},
          {"100 - x", exact([](auto x, auto) { return 100 - x; })}};
}

std::vector<MapCase> cases_for(DType type) {
  if (type == DType::Bool) {
    return {{"x & y", std::logical_and()},
            {"x | y", std::logical_or()},
            {"x == y", std::equal_to()},
            {"x != y", std::not_equal_to()},
            {"~x & true", [](Number x, Number) { return x == 0; }}};
  }
  std::vector<MapCase> cases = is_float(type) ? float_cases(type) : integer_cases(type);
  const Model plus = arithmetic(type, std::plus());
  const Model minus = arithmetic(type, std::minus());
  const Model times = arithmetic(type, std::multiplies());
  cases.insert(
      cases.end(),
      {{"x + y", plus},
       {"x - y", minus},
       {"x * y", times},
       {"x * y + x", [=](Number x, Number y) { return plus(round_to(type, times(x, y)), x); }},
       {"maximum(x, y)", greater_of},
       {"minimum(x, y)", [](Number x, Number y) { return -greater_of(-x, -y); }},
       {"relu(x)", [](Number x, Number) { return greater_of(x, 0); }},
       {"where(x < y, x, 5)", [](Number x, Number y) { return x < y ? x : 5; }},
       {"x == y", std::equal_to()},
       {"x != y", std::not_equal_to()},
       {"x < y", std::less()},
       {"x <= y", std::less_equal()},
       {"x > y", std::greater()},
       {"x >= y", std::greater_equal()}});
  return cases;
}

/// Runs the cases on a column `x` and a row `y`, so that every pair of values meets.
void check(DType type, const std::vector<MapCase>& cases) {
  const Tensor values = telling_inputs(type);
  const std::vector<Number> numbers = read_numbers(values);
  const auto count = std::ssize(numbers);
  std::string text =
      fmt::format("input x: {0}[{1}, 1]\ninput y: {0}[{1}]\n", to_string(type), count);
  for (std::size_t i = 0; i < cases.size(); ++i) {
    text += fmt::format("r{0} = {1}\noutput r{0}\n", i, cases[i].expression);
  }
  const Program program = Program::parse(text);

  NamedTensors expected;
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const auto& [name, spec] = program.outputs()[i];
    std::vector<Number> results;
    for (const Number x : numbers) {
      for (int j = 0; j < spec.shape[1]; ++j) results.push_back(cases[i].model(x, numbers[j]));
    }
    expected[name] = from_numbers(spec, results);
  }
  const NamedViews inputs{{"x", values.view().reshape({count, 1})}, {"y", values}};
  for (const Device device : test_devices()) {
    // PoCL takes seconds to compile each of these kernels, so OpenCL gets a float and an integer.
    if (device.kind == DeviceKind::OpenCl && type != DType::BFloat16 && type != DType::Int64)
      continue;
    EXPECT_TRUE(same_outputs(expected, program.run(inputs, {.device = device})))
        << " on " << to_string(device) << " of\n"
        << text;
  }
}

bool is_float8(DType type) { return is_float(type) && size_of(type) == 1; }

TEST(Elementwise, MapsMatchTheModel) {
  for (const DType type : all_dtypes) {
    if (!is_float8(type)) check(type, cases_for(type));
  }
}

TEST(Elementwise, CastsMatchTheModel) {
  for (const DType from : all_dtypes) {
    std::vector<MapCase> cases;
    for (const DType to : all_dtypes) {
      if (is_float8(to)) continue;
      // Storing a number rounds or saturates it; only between integers does a cast wrap instead.
      const bool wraps = is_integer(from) && is_integer(to);
      cases.push_back({fmt::format("cast(x, {})", to_string(to)), [=](Number x, Number) {
                         return wraps ? wrapped(to, reference::wrap(x)) : x;
                       }});
    }
    check(from, cases);
  }
}

}  // namespace
}  // namespace treefold::test
