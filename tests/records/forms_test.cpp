// The JSON and MessagePack forms of ops, and what reading them refuses.
#include <cctype>
#include <fstream>
#include <sstream>
#include <unordered_set>

#include "serial/value.hpp"
#include "support/compare.hpp"
#include "treefold/ir.hpp"

namespace treefold::ir {
namespace {

using test::fails_with;
using enum DTypeIr;

/// Sum, SumDim, ArgMax, TopK, MaxAbs, Any, MaxDimWithIndices and AllReduce.
std::vector<std::string> burn_forms() {
  std::vector<std::string> lines;
  std::ifstream file(BURN_FORMS);
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

NewId ids_from(std::uint64_t next) {
  return [next]() mutable { return TensorId{next++}; };
}

const TensorIr matrix{{1}, {2, 3}, TensorStatus::ReadOnly, F32};

TEST(Forms, ConstructorsGiveBurnsForms) {
  TensorIr integers = matrix;
  integers.dtype = I32;
  TensorIr last_use = matrix;
  last_use.status = TensorStatus::ReadWrite;
  const std::vector<Op> ops{
      {OpKind::Sum, ReduceOpIr::create(matrix, ids_from(2))},
      {OpKind::SumDim, ReduceDimOpIr::create(matrix, 1, 1, ids_from(2))},
      {OpKind::ArgMax, ReduceDimOpIr::create_arg(matrix, 1, 1, I32, ids_from(2))},
      {OpKind::TopK, ReduceDimOpIr::create(matrix, 1, 2, ids_from(2))},
      {OpKind::MaxAbs, ReduceOpIr::create(integers, ids_from(2))},
      {OpKind::Any, ReduceOpIr::create_bool(matrix, BoolU8, ids_from(2))},
      {OpKind::MaxDimWithIndices, ReduceDimWithIndicesOpIr::create(matrix, 1, I32, ids_from(2))},
      {OpKind::AllReduce,
       AllReduceOpIr::create(last_use, ReduceOperation::Sum, {{0, 0}, {0, 1}}, ids_from(2))}};
  const std::vector<std::string> forms = burn_forms();
  ASSERT_EQ(forms.size(), ops.size());
  for (std::size_t i = 0; i < ops.size(); ++i) {
    EXPECT_EQ(ops[i].to_json(), forms[i]);
    EXPECT_EQ(Op::from_json(forms[i]), ops[i]);
    EXPECT_EQ(from_msgpack<Op>(to_msgpack(ops[i])), ops[i]);
  }
  std::unordered_set<Op> distinct(ops.begin(), ops.end());
  distinct.insert(Op::from_json(forms[0]));
  EXPECT_EQ(distinct.size(), ops.size());
}

template <typename T>
void expect_form(const T& value, std::string_view json) {
  EXPECT_EQ(to_json(value), json);
  EXPECT_EQ(from_json<T>(json), value);
  EXPECT_EQ(from_msgpack<T>(to_msgpack(value)), value);
  EXPECT_EQ(std::hash<T>{}(from_json<T>(json)), std::hash<T>{}(value));
}

TEST(Forms, OtherTypesAreObjectsOfTheirFields) {
  expect_form(ReduceStrategy{true, false}, R"({"use_planes":true,"shared":false})");
  expect_form(DeviceIdIr{1, 70000}, R"({"type_id":1,"index_id":70000})");
  expect_form(ReduceOperation::Max, R"("Max")");
  expect_form(TpCollective{"y", {"a", "b"}, {"y"}},
              R"({"out":"y","partials":["a","b"],"folds":["y"]})");
  expect_form(TensorIr{{~std::uint64_t{0}}, {}, TensorStatus::ReadWrite, BoolU32},
              R"({"id":{"value":18446744073709551615},"shape":{"dims":[]},)"
              R"("status":"ReadWrite","dtype":{"Bool":"U32"}})");

  const ReduceOpIr whole = ReduceOpIr::create(matrix, ids_from(2));
  expect_form(UnaryOpIr(whole), to_json(whole));
  EXPECT_EQ(UnaryOpIr::create(matrix, ids_from(2)).out.shape, matrix.shape);
  EXPECT_EQ((std::ostringstream() << whole).str(), to_json(whole));
}

TEST(Forms, MessagePackIsAMapWithNames) {
  const std::vector<std::uint8_t> bytes = to_msgpack(ReduceStrategy{true, false});
  EXPECT_EQ(std::string(bytes.begin(), bytes.end()), "\x82\xaause_planes\xc3\xa6shared\xc2");
}

/// Turns each struct into an array of its members. The keys of structs are in lower case.
void drop_field_names(serial::Value& value) {
  if (auto* object = std::get_if<serial::Object>(&value)) {
    for (serial::Member& member : *object) drop_field_names(member.value);
    if (std::isupper(object->front().key[0]) != 0) return;
    serial::Array members;
    for (const serial::Member& member : *object) members.push_back(member.value);
    value = members;
  } else if (auto* array = std::get_if<serial::Array>(&value)) {
    for (serial::Value& item : *array) drop_field_names(item);
  }
}

TEST(Forms, AStructMayBeAnArrayOfItsMembers) {
  const std::string_view sum =
      "\x81\xac"
      "NumericFloat\x92\xa3"
      "F32\x81\xa3Sum\x92"
      "\x94\x91\x01\x91\x92\x02\x03\xa8ReadOnly\xa3"
      "F32"
      "\x94\x91\x02\x91\x91\x01\xa7NotInit\xa3"
      "F32";
  EXPECT_EQ(from_msgpack<Op>(std::vector<std::uint8_t>(sum.begin(), sum.end())).to_json(),
            burn_forms()[0]);
  for (const std::string& form : burn_forms()) {
    serial::Value value = serial::parse_json(form, {form.size(), form.size(), max_document_depth});
    drop_field_names(value);
    EXPECT_EQ(from_msgpack<Op>(serial::to_msgpack(value)).to_json(), form);
  }
}

TEST(Forms, AnOpKeepsTheTypeThatItWasFiledUnder) {
  ReduceOpIr widening = ReduceOpIr::create(matrix, ids_from(2));
  widening.out.dtype = F64;
  const std::string text = Op(OpKind::Sum, widening, F64).to_json();
  EXPECT_TRUE(text.starts_with(R"({"NumericFloat":["F64",)"));
  EXPECT_EQ(Op::from_json(text).to_json(), text);
}

TEST(Forms, MistakesAreNamed) {
  struct Case {
    int form;
    std::string_view before, after, words;
  };
  const std::vector<Case> cases{
      {0, R"("dtype":"F32")", R"("dtype":"Flex32")", R"(Sum.input.dtype: unknown type "Flex32")"},
      {0, R"("dtype":"F32")", R"("dtype":{"QFloat":{}})", "QFloat"},
      {0, R"("dtype":"F32")", R"("dtype":"Bool")", "needs its storage"},
      {0, R"(["F32")", R"(["F16")", "filed under F16"},
      {0, "NumericFloat", "NumericInt", "belongs under NumericFloat"},
      {0, "NumericFloat", "Module", "Module"},
      {0, "Sum", "CumSum", "CumSum"},
      {0, "[1]", "[2]", "the result has shape [1]"},
      {0, "[2,3]", "[2,-3]", "dims[1]: expected an integer"},
      {0, "[2,3]", "[2,3.0]", "floating-point"},
      {0, "[2,3]", "[4294967296,4294967296]", "4294967296"},
      {0, "[2,3]", "[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]", "17 axes"},
      {0, "ReadOnly", "NotInit", "the input is NotInit"},
      {0, "NotInit", "ReadWrite", "must be NotInit"},
      {0, R"("value":2)", R"("value":1)", "the id of the input"},
      {0, R"("value":1)", R"("value":1,"value":1)", "repeated"},
      {0, R"("value":1)", R"("value":1,"colour":1)", R"(unknown field "colour")"},
      {0, R"("status":"ReadOnly",)", "", R"("status" is missing)"},
      {0, "}]}", "}]} x", "bad JSON"},
      {1, R"("axis":1)", R"("axis":2)", "axis 2 is out of range"},
      {2, "I32", "F32", "holds indices"},
      {3, "TopK", "SumDim", "`accumulator_len` is 2"},
      {3, "[2,3]", "[2,1]", "at most the axis length"},
      {5, R"("U8")", R"("U16")", "U16"},
      {6, R"("value":3)", R"("value":2)", "the id of `out`"},
      {7, R"("index_id":1)", R"("index_id":0)", "twice"},
      {7, R"("type_id":0)", R"("type_id":65536)", "too large"},
      {7, R"("index_id":1)", R"("index_id":4294967296)", "too large"},
      {7, R"({"type_id":0,"index_id":1})", "[0,1,2]", "device_ids[1]: expected 2 items, found 3"},
      {7, R"("Sum")", R"("Xor")", "Xor"}};
  for (const auto& [form, before, after, words] : cases) {
    std::string text = burn_forms()[form];
    text.replace(text.find(before), before.size(), after);
    try {
      Op::from_json(text);
      ADD_FAILURE() << "accepted " << text;
    } catch (const Error& error) {
      EXPECT_NE(std::string_view(error.what()).find(words), words.npos) << error.what();
    }
  }
}

TEST(Forms, DepthAndSizeAreBounded) {
  const ErrorKind kind = ErrorKind::InvalidFormat;
  EXPECT_TRUE(fails_with(kind, "levels", [] { Op::from_json(std::string(500000, '[')); }));
  EXPECT_TRUE(fails_with(kind, "limit", [] { Op::from_json(std::string(2 << 20, ' ')); }));
  EXPECT_TRUE(fails_with(kind, "levels",
                         [] { from_msgpack<Op>(std::vector<std::uint8_t>(500000, 0x91)); }));
  const std::vector<std::uint8_t> huge_array{0xdd, 0xff, 0xff, 0xff, 0xff};
  EXPECT_TRUE(fails_with(kind, "MessagePack", [&] { from_msgpack<Op>(huge_array); }));
}

}  // namespace
}  // namespace treefold::ir
